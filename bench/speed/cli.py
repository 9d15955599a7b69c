"""Time gpuclust beside its peers. Exits with 1 if one of gpuclust's results is wrong."""

import argparse
import json
import re
import shlex
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench import datasets
from bench.speed import inputs, machine, tables
from bench.speed.measure import contenders
from bench.speed.model import Case, Settings
from bench.speed.presets import PRESETS
from bench.speed.runner import Workers, run_cases
from bench.speed.targets import Relative
from gpuclust.backends import select_backend
from gpuclust.errors import GpuclustError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    option = parser.add_argument
    option("preset", nargs="?", default="quick", choices=PRESETS)
    option("-o", "--output", type=Path, default=Path("out/bench"), metavar="DIR", help="results go to DIR/PRESET/")
    option("-k", "--only", type=re.compile, default="", metavar="REGEX", help="cases whose group or name matches")
    option("--peers", type=re.compile, default="", metavar="REGEX", help="peers whose name matches; 'none' for none")
    option("--backend", choices=("cpu", "cuda"), help="by default the preset's, or else the GPU if there is one")
    option("--scale", type=float, default=1, metavar="X", help="multiply the numbers of rows, and judge no target")
    option("--cap", type=float, metavar="SECONDS", help="stop any longer run")
    option("--repeat", type=float, metavar="SECONDS", help="repeat runs, up to 9, until they add up to this")
    option("--data", type=Path, metavar="DIR", help="folder with text/ and spatial/, for the cases that use them")
    option("--embeddings", type=Path, metavar="FILE", help="a .npy or .npz file, in place of generated embeddings")
    option("--list", action="store_true", help="print the names of the cases")
    option("--markdown", type=Path, metavar="JSON", help="print an earlier results.json as Markdown")
    return parser


def _adjusted(case: Case, options: argparse.Namespace, backend: str) -> Case:
    if options.peers.pattern:
        names = [peer.name for peer in contenders(case, backend)[1:]]
        case = replace(case, peers=tuple(filter(options.peers.search, names)))
    return case if options.scale == 1 else replace(case, n=round(case.n * options.scale), targets=())


def _on_real_rows(cases: list[Case], n: int, d: int) -> list[Case]:
    """The file's rows replace generated ones where there are enough. Else they add a case, which has no target."""
    changed = {}
    for case in cases:
        is_reduced = case.d < min(d, inputs.USUAL_WIDTH)
        real = replace(case, kind=inputs.REAL, n=min(case.n, n), d=case.d if is_reduced else d)
        if case.kind != inputs.GENERATED or (real.n, real.d) != (case.n, case.d):
            changed[case.name] = case
            real = replace(real, targets=())
        if case.kind == inputs.GENERATED and (real.targets or real.name not in changed):
            changed[real.name] = replace(real, targets=tuple(map(_about_real_rows, real.targets)))
    return list(changed.values())


def _about_real_rows(target: Any) -> Any:
    return replace(target, case=replace(target.case, kind=inputs.REAL)) if isinstance(target, Relative) else target


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.markdown:
        print(tables.markdown(json.loads(options.markdown.read_text())), end="")
        return 0
    preset = PRESETS[options.preset]
    if not (cases := [case for case in preset.cases if any(map(options.only.search, (case.name, case.group)))]):
        parser.error(f"no case of {options.preset} matches {options.only.pattern!r}; see --list")
    if options.embeddings:
        try:
            cases = _on_real_rows(cases, *datasets.stored_rows(options.embeddings).shape)
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{options.embeddings} must hold one matrix, named X in a .npz file: {error}")
    if options.list:
        print(*(f"{case.group:9}{case.name}" for case in cases), sep="\n")
        return 0
    try:
        backend = select_backend(options.backend or preset.backend or "auto").name
    except GpuclustError as error:
        parser.error(str(error))
    repeat = preset.repeat_seconds if options.repeat is None else options.repeat
    settings = Settings(backend, options.cap or preset.cap_seconds, repeat, options.data, options.embeddings)
    results = {"command": shlex.join(["python", "-m", "bench", *arguments]), **machine.describe(backend), "cases": []}
    print(*tables.machine_lines(results), sep="\n", flush=True)
    (folder := options.output / options.preset).mkdir(parents=True, exist_ok=True)
    with closing(Workers()) as workers:
        for record in run_cases([_adjusted(case, options, backend) for case in cases], settings, workers.measure):
            results["cases"].append(record)
            (folder / "results.json").write_text(json.dumps(results, indent=1))
            (folder / "results.md").write_text(tables.markdown(results), encoding="utf-8")
            print(*tables.case_lines(record), sep="\n", flush=True)
    _conclude(results, folder)
    return int(any(map(tables.is_wrong, results["cases"])))


def _conclude(results: dict, folder: Path) -> None:
    from bench.speed.plots import write_plots

    write_plots(results, folder)
    if verdicts := [target["met"] for case in results["cases"] for target in case["targets"]]:
        print("Targets: {} met, {} missed, {} undecided.".format(*map(verdicts.count, (True, False, None))))
    for case, peer, ratio in tables.worst_ratios(results, 1):
        print(f"Worst ratio: {ratio} {peer}, on {case}.")
    print(f"Results are in {folder}.", file=sys.stderr)
