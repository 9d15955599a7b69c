"""From rows to centres: seeds, a fuzzifier, and the iteration."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from gpuclust import progress
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.fuzzy.fuzzifier import closest_pairs, has_collapsed, safe_fuzzifier, without_collapse
from gpuclust.fuzzy.iteration import State, iterate, under_metric
from gpuclust.fuzzy.network import Network
from gpuclust.fuzzy.rows import Rows
from gpuclust.fuzzy.sample import Sample
from gpuclust.fuzzy.seeding import Goal, immune_seeds, plain_sample, plain_seeds

_REACH = 10  # times the furthest that a row of the sample lies from its seed
_TRIAL_TOL = 1e-3
_TRIAL_ITERATIONS = 50
_HARMLESS_GAP = 0.01  # in RMS radii. Centres from poor seeds may well draw together, but not this far.


@dataclass(frozen=True)
class Settings:
    goal: Goal
    init: str | np.ndarray  # centres are in the rows' frame
    m: float | None
    tol: float
    max_iter: int


@dataclass(frozen=True)
class _Start:
    model: Model
    sample: Sample
    radius: float
    harmless_gap: float


def fit_centers(
    data: Rows, settings: Settings, random: np.random.Generator, checkpoint: Checkpoint
) -> tuple[State, Network | None]:
    """The last state of the iteration, and the immune network if one was grown."""
    with progress.task("Seeding"):
        start, network = _start(data, settings, random)
        first = State(start.model)
        if saved := checkpoint.load("iteration"):
            model = replace(start.model, centers=saved["centers"], m=float(saved["m"]))
            first = State(model, int(saved["iterations"]), bool(saved["converged"]))
        elif settings.m is None and data.weighted_rows > 2 * len(start.sample):
            trial = _trial(start, data)
            first = State(trial if math.isinf(start.harmless_gap) else replace(start.model, m=trial.m))

    with progress.task("Fuzzy c-means") as advance:

        def record(state: State) -> None:
            stored = {"iterations": state.iterations, "converged": state.converged}
            checkpoint.save("iteration", centers=state.model.centers, m=state.model.m, **stored)
            advance(1)

        def run(state: State) -> State:
            tolerance = settings.tol * start.radius
            return iterate(data.center_sums, state, tolerance, settings.max_iter, data.frame.metric, record)

        if settings.m is None:
            return without_collapse(run, start.model, start.harmless_gap, first), network
        last = run(first)
    if has_collapsed(last.model.centers, start.model.centers, _HARMLESS_GAP * start.radius):
        _warn_of_collapse(start, data)
    return last, network


def _start(data: Rows, settings: Settings, random: np.random.Generator) -> tuple[_Start, Network | None]:
    init, network, reach = settings.init, None, math.inf
    is_immune = isinstance(init, str) and init == "immune"
    if is_immune or not settings.goal.clusters:
        seeds, network = immune_seeds(data, settings.goal, random)
        sample, bulk, clusters = network.antigens.sample, network.antigens.mainland, len(seeds)
    else:
        clusters = settings.goal.clusters
        sample = bulk = plain_sample(data, clusters, random)[1]
    radius = math.sqrt(np.average(bulk.squared_radii(), weights=bulk.mass))
    if is_immune:
        reach = _reach(under_metric(seeds, data.frame.metric), sample, data)
    else:
        seeds = plain_seeds(sample, init, clusters, random) if isinstance(init, str) else init
    model = Model(under_metric(seeds, data.frame.metric), settings.m or safe_fuzzifier(bulk), reach)
    return _Start(model, sample, radius, math.inf if is_immune else _HARMLESS_GAP * radius), network


def _reach(seeds: np.ndarray, sample: Sample, data: Rows) -> float:
    """Rows far beyond any that seeding kept would belong to all centres alike, and drag them together."""
    furthest = math.sqrt(sample.on(data.backend, sketched=False).nearest(seeds)[1].max())
    gap = closest_pairs(seeds)[1].min() if len(seeds) > 1 else 0
    return (_REACH * max(furthest, float(gap) / 2)) ** 2 or math.inf


def _trial(start: _Start, data: Rows) -> Model:
    """Where the centres settle on the sample, with m lowered until they stay apart."""
    center_sums = start.sample.on(data.backend, sketched=False).center_sums

    def run(state: State) -> State:
        return iterate(center_sums, state, _TRIAL_TOL * start.radius, _TRIAL_ITERATIONS, data.frame.metric)

    return without_collapse(run, start.model, start.harmless_gap, State(start.model)).model


def _warn_of_collapse(start: _Start, data: Rows) -> None:
    lower = replace(start.model, m=min(safe_fuzzifier(start.sample), (1 + start.model.m) / 2))
    working = _trial(replace(start, model=lower), data).m
    warnings.warn(
        f"With m={start.model.m:g}, centres collapsed onto each other. Use m={working:g}, or m='auto'.", stacklevel=4
    )
