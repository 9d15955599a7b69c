"""From rows to centres: seeds, a fuzzifier, and the iteration."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from gpuclust import progress
from gpuclust.backends import CPU
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.errors import option
from gpuclust.fuzzy.density import REACH
from gpuclust.fuzzy.fuzzifier import has_collapsed, least_gap, must_restart, safe_fuzzifier, without_collapse
from gpuclust.fuzzy.iteration import State, iterate, under_metric
from gpuclust.fuzzy.points import WeightedPoints
from gpuclust.fuzzy.sample import Sampler, SeedSample, dense
from gpuclust.fuzzy.seeding import Goal, Seeding, immune_seeds, plain_seeds

_HARMLESS_GAP = 0.01  # in RMS radii. Centres from poor seeds may well draw together, but not this far.
_PASSES_BETWEEN_LOOKS = 3


@dataclass(frozen=True)
class FitSettings:
    goal: Goal
    init: str | np.ndarray  # centres are in the rows' space
    m: float | None
    tol: float
    max_iter: int
    seed: int


@dataclass(frozen=True)
class _Start:
    model: Model
    sample: SeedSample
    radius: float
    harmless_gap: float


def fit_centers(sampler: Sampler, settings: FitSettings, checkpoint: Checkpoint) -> tuple[State, Seeding | None]:
    """The last state of the iteration, and the immune seeding if there was one."""
    data = sampler.data
    with progress.task("Seeding"):
        start, seeding = _start(sampler, settings)
        first, is_large = State(start.model), len(sampler.rows) > 2 * max(len(start.sample), sampler.size)
        if (saved := checkpoint.load("iteration")) and "step" in saved:
            model = replace(start.model, centers=saved["centers"], m=float(saved["m"]))
            first = State(model, int(saved["iterations"]), bool(saved["converged"]), float(saved["step"]))
        elif settings.m is None and is_large:
            trial = _trial(start, data, settings)
            first = State(trial if math.isinf(start.harmless_gap) else replace(start.model, m=trial.m))

    with progress.task("Fuzzy c-means") as advance:

        def record(state: State) -> None:
            stored = {"iterations": state.iterations, "converged": state.converged, "step": state.step}
            checkpoint.save("iteration", centers=state.model.centers, m=state.model.m, **stored)
            advance(1)

        def is_futile(state: State) -> bool:
            """Many rows show a collapse that their sample did not, and mostly long before the last pass."""
            is_due = settings.m is None and is_large and state.iterations % _PASSES_BETWEEN_LOOKS == 1
            return is_due and must_restart(state.model, start.model, start.harmless_gap, data.backend)

        def run(state: State) -> State:
            tolerance, rounds = settings.tol * start.radius, is_large and data.dtype == np.float64
            return iterate(
                data.center_sums,
                _densely(state),
                tolerance,
                settings.max_iter,
                data.space.metric,
                record,
                rounds,
                is_futile,
            )

        if settings.m is None:
            return without_collapse(run, start.model, start.harmless_gap, first, data.backend), seeding
        last = run(first)
    if has_collapsed(last.model.centers, start.model.centers, _HARMLESS_GAP * start.radius, data.backend):
        lower = replace(start.model, m=min(safe_fuzzifier(start.sample), round((1 + settings.m) / 2, 9)))
        advice = f"Use {option('m', _trial(replace(start, model=lower), data, settings).m)}, or {option('m', 'auto')}."
        warnings.warn(f"With m={settings.m:g}, centres collapsed onto each other. {advice}", stacklevel=3)
    return last, seeding


def _densely(state: State) -> State:
    """Sparse seeds become dense only for the first iteration, which spares a third array of all the centres."""
    return replace(state, model=replace(state.model, centers=dense(state.model.centers)))


def _start(sampler: Sampler, settings: FitSettings) -> tuple[_Start, Seeding | None]:
    init, clusters, seeding = settings.init, settings.goal.clusters, None
    is_immune = isinstance(init, str) and init == "immune"
    if is_immune or not clusters:
        seeding = immune_seeds(sampler, settings.goal)
        sample, bulk, clusters = seeding.sample, seeding.network.sample, seeding.seeds.shape[0]
    else:
        sample = bulk = sampler.with_distinct_rows(sampler.size, clusters, CPU)
    radius, m = math.sqrt(np.average(bulk.squared_radii, weights=bulk.mass)), settings.m or safe_fuzzifier(bulk)
    if is_immune and seeding:
        # Rows far beyond any that seeding kept would belong to all centres alike, and drag them together.
        reach = REACH**2 * max(
            seeding.farthest, least_gap(dense(seeding.seeds), sample.backend) ** 2 / 4 if clusters > 1 else 0
        )
        return _Start(Model(seeding.seeds, m, reach or math.inf), sample, radius, math.inf), seeding
    seeds = plain_seeds(sample, init, clusters, settings.seed) if isinstance(init, str) else init
    model = Model(under_metric(seeds, sampler.data.space.metric), m)
    return _Start(model, sample, radius, _HARMLESS_GAP * radius), seeding and replace(seeding, islands=0)


def _trial(start: _Start, data: WeightedPoints, settings: FitSettings) -> Model:
    """Where the centres settle on the sample, with m lowered until they stay apart."""
    center_sums = WeightedPoints.of(start.sample.rows, start.sample.mass, data.backend).center_sums

    def run(state: State) -> State:
        return iterate(center_sums, _densely(state), settings.tol * start.radius, settings.max_iter, data.space.metric)

    return without_collapse(run, start.model, start.harmless_gap, State(start.model), data.backend).model
