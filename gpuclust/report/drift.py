"""Whether new items are spread as those of the fit were."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtrc

from gpuclust.report.variables import Variable
from gpuclust.report.words import Nouns, counted, percent, shortened

# A change counts if it is large enough to matter, and too large for chance.
_MOVED_SHARE, _MORE_OUTLIERS = 0.1, 0.05
_CHANCE = 1e-3
_FEWEST_ITEMS = 30  # to say that nothing has changed
_MOST_COLUMNS = 3
_POOLED_ROWS = 10


@dataclass(frozen=True)
class Drift:
    has_drifted: bool
    sentence: str
    moved_share: float  # of the items, which would have to change cluster to restore the shares of the fit
    columns: tuple[str, ...]  # whose medians have moved far


def find_drift(
    sizes: np.ndarray,
    total: int,
    fitted_shares: np.ndarray,
    variables: list[Variable],
    quartiles: np.ndarray | None,
    nouns: Nouns,
) -> Drift:
    """`sizes` and `fitted_shares` end with the outliers', and lack the skipped. `quartiles` are those at the fit."""
    sizes = np.append(sizes, total - sizes.sum())
    shares, fitted_shares = sizes / max(total, 1), np.append(fitted_shares, max(round(1 - fitted_shares.sum(), 9), 0))
    change = shares - fitted_shares
    is_real = _is_beyond_chance(sizes, total, fitted_shares, sizes.size)
    signs = [
        f"{percent(shares[j])} of the {nouns.item}s {fate}, against {percent(fitted_shares[j])}"
        for j, fate in ((-2, "are outliers"), (-1, "could not be used"))
        if is_real[j] and change[j] >= _MORE_OUTLIERS
    ]
    if not signs and sizes.size > 2 and min(abs(change[is_real]).sum(), abs(change).sum() / 2) >= _MOVED_SHARE:
        j = int(np.argmax((abs(change) * (1 + is_real))[:-2]))
        signs.append(
            f"{nouns.cluster} {j} holds {percent(shares[j])} of the {nouns.item}s, against {percent(fitted_shares[j])}"
        )
    moved = [] if quartiles is None or len(quartiles) != len(variables) else _moved_columns(variables, quartiles)
    for variable, before in moved[:_MOST_COLUMNS]:
        now = variable.spell(variable.quartiles[1])
        signs.append(f"the median of {shortened(variable.name)} is {now}, against about {variable.spell(before)}")
    if signs:
        sentence = f"The data has drifted since the fit: {'; '.join(signs)}. Check the input, or fit again."
    elif total < _FEWEST_ITEMS:
        sentence = f"With {counted(total, nouns.item)}, it is too early to say whether the data has drifted."
    else:
        sentence = f"No sign of drift: the {nouns.cluster}s' shares are in line with those at the fit."
    return Drift(bool(signs), sentence, float(abs(change).sum() / 2), tuple(variable.name for variable, _ in moved))


def pooled_quartiles(variable: Variable) -> np.ndarray:
    """Each is the mean of the rows around it. Exact ones, in columns that rise together, would be one row's values."""
    values = np.sort(variable.values[np.isfinite(variable.values)])
    if values.size < _POOLED_ROWS:
        return np.full(3, np.nan)
    ends = [np.searchsorted(values, variable.quartiles, side) for side in ("left", "right")]
    starts = ((ends[0] + ends[1] - _POOLED_ROWS) // 2).clip(0, values.size - _POOLED_ROWS)
    pools = values[starts[:, None] + np.arange(_POOLED_ROWS)]
    return pools.mean(axis=1).clip(pools[:, 0], pools[:, -1])  # equal values stay exact


def _is_beyond_chance(counts: np.ndarray, total: int, shares: np.ndarray, tests: int) -> np.ndarray:
    """Binomial tails. A share of 0 at the fit still allows an odd item."""
    shares = np.clip(shares, 0.005, 0.995)
    return np.minimum(bdtr(counts, total, shares), bdtrc(counts - 1, total, shares)) < _CHANCE / tests


def _moved_columns(variables: list[Variable], quartiles: np.ndarray) -> list[tuple[Variable, float]]:
    """The amounts whose median has left the middle half of the fit, the furthest first, with their old medians."""
    moved = []
    for variable, (low, middle, high) in zip(variables, quartiles, strict=True):
        values = variable.values[np.isfinite(variable.values)]
        if variable.kind == "number" and values.size and low < high:
            outside = np.array(max((values < low).sum(), (values > high).sum()))
            if 2 * outside > values.size and _is_beyond_chance(outside, values.size, np.array(0.25), len(variables)):
                moved.append((abs(variable.quartiles[1] - middle) / (high - low), variable, float(middle)))
    return [(variable, middle) for _, variable, middle in sorted(moved, key=lambda each: -each[0])]
