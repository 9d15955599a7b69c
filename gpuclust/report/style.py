"""Colours, shared by the page, the plots and the terminal."""

PALETTE = (
    *("#3b6fd4", "#ee8422", "#22a06b", "#dc4150", "#8a5cd0", "#17a5bd", "#d45aa8", "#96682f", "#86a316"),
    *("#27397e", "#c9a00a", "#0b6b63", "#9c2450", "#6f9be8", "#ee7f6d", "#56317f", "#5fb98a", "#5d7186"),
)
NO_CLUSTER = "#b4bac4"


def color(cluster: int) -> str:
    return NO_CLUSTER if cluster < 0 else PALETTE[cluster % len(PALETTE)]
