"""Results as text: lines for the terminal, and Markdown tables."""

from collections.abc import Iterable, Iterator
from typing import Any

from bench.speed.model import OURS
from gpuclust.backends.memory import format_size

Record = dict[str, Any]
_VERDICTS = {True: "met", False: "MISSED", None: "undecided"}
_LEAST_SHARE_OF_TIME = 0.03


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def format_seconds(seconds: float) -> str:
    return f"{_three_digits(seconds)} s" if seconds >= 0.1 else f"{_three_digits(1000 * seconds)} ms"


def speedup(ours: Record, peer: Record) -> tuple[float, str] | None:
    """How many times as fast gpuclust was; a lower bound if the peer was stopped."""
    seconds = peer.get("seconds") or peer.get("cap_seconds")
    if not seconds or "seconds" not in ours:
        return None
    ratio = seconds / ours["seconds"]
    return ratio, f"{'over ' * ('seconds' not in peer)}{_three_digits(ratio)}×"


def is_wrong(case: Record) -> bool:
    ours = case["outcomes"][OURS]
    return ours["status"].startswith("failed") or ours.get("passed") is False


def _timing_rows(case: Record) -> Iterator[list[str]]:
    for name, outcome in case["outcomes"].items():
        ratio = speedup(case["outcomes"][OURS], outcome) if name != OURS else None
        yield [
            name,
            format_seconds(outcome["seconds"]) if "seconds" in outcome else outcome["status"].partition(":")[0],
            ratio[1] if ratio else "",
            format_size(outcome["peak_bytes"]) if outcome.get("peak_bytes") else "",
            "WRONG: " * (name == OURS and is_wrong(case))
            + " ".join(outcome.get("check", outcome["status"].partition(": ")[2]).split()),
        ]


def _kernel_rows(case: Record) -> Iterator[list[str]]:
    ours = case["outcomes"][OURS]
    for rank, kernel in enumerate(ours.get("kernels", [])):
        if rank == 0 or kernel["seconds"] >= _LEAST_SHARE_OF_TIME * ours["seconds"]:
            share = f"{kernel['share']:.0%} of {kernel['ceiling']}" if "share" in kernel else ""
            pairs = f"{kernel['pairs']:.3g} pairs, {kernel['rechecks']:.3g} re-checks" if "pairs" in kernel else ""
            yield [kernel["name"], format_seconds(kernel["seconds"]), str(kernel["launches"]), share, pairs]


def _target_rows(case: Record) -> Iterator[list[str]]:
    return ([target["goal"], target["measured"], _VERDICTS[target["met"]]] for target in case["targets"])


def case_lines(case: Record) -> Iterator[str]:
    yield case["name"]
    for row in _timing_rows(case):
        yield "  {:22}{:>16}{:>12}{:>10}  {}".format(*row).rstrip()
    for row in _kernel_rows(case):
        yield "    {:20}{:>16}{:>6} launches  {}  {}".format(*row).rstrip()
    for row in _target_rows(case):
        yield "  target {}: {}, {}".format(*row)


def machine_lines(results: Record) -> Iterator[str]:
    for group in "hardware", "versions":
        yield f"{group.capitalize()}: " + "; ".join(f"{name} {value}" for name, value in results[group].items()) + "."
    if ceilings := results.get("ceilings"):
        rates = (f"{ceilings[kind] / 1e12:.0f} TFLOP/s in {kind}" for kind in ("float16", "float32"))
        yield f"Measured ceilings: {ceilings['bandwidth'] / 1e12:.2f} TB/s, {', '.join(rates)}."


def worst_ratios(results: Record, count: int = 5) -> list[list[str]]:
    ratios = [
        (*ratio, case["name"], name)
        for case in results["cases"]
        for name, outcome in case["outcomes"].items()
        if not name.startswith(OURS) and (ratio := speedup(case["outcomes"][OURS], outcome))
    ]
    return [[case, peer, text] for _, text, case, peer in sorted(ratios)[:count]]


def _table(title: str, header: list[str], rows: Iterable[list[str]]) -> str:
    body = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    lines = (f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])
    return f"## {title}\n\n{''.join(lines)}" if body else ""


def markdown(results: Record) -> str:
    def by_case(rows_of: Any) -> Iterator[list[str]]:
        for case in results["cases"]:
            yield from ([case["name"] if place == 0 else "", *row] for place, row in enumerate(rows_of(case)))

    parts = [
        f"`{results['command']}` on {results['date']}, backend {results['backend']}.\n",
        *(f"{line}\n" for line in machine_lines(results)),
        _table("Targets", ["case", "target", "measured", "verdict"], by_case(_target_rows)),
        _table("Times", ["case", "library", "median", "speed-up", "peak memory", "check"], by_case(_timing_rows)),
        _table("Kernels", ["case", "kernel", "time", "launches", "share of ceiling", "work"], by_case(_kernel_rows)),
        _table("Worst ratios", ["case", "peer", "speed-up"], worst_ratios(results)),
    ]
    return "\n".join(filter(None, parts))
