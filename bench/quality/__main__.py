"""Mean adjusted Rand index (ARI) of each contender on each family of labelled data, with default settings.

Rows that a contender calls noise join the cluster of their nearest clustered row. Rows that the reference calls noise
are left out, and a set with several references counts its best.
"""

import argparse
import json
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from bench.quality.contenders import CONTENDERS, USUAL, Contender
from bench.quality.sets import FAMILIES, LabelledSet


def measure(contender: Contender, labelled: LabelledSet) -> dict[str, float]:
    rows, references = labelled.content
    # Documents without a known term have no vector. Together they count as one more cluster.
    is_placed = rows.any(axis=1) if labelled.metric == "cosine" else np.ones(len(rows), bool)
    labels = np.full(len(rows), -1)
    results: list[dict[str, float]] = []
    for reference in references:
        classes, is_scored = int(reference.max()) + 1, reference >= 0
        if contender.is_told or not results:
            placed = rows[is_placed]
            labels[is_placed] = _without_noise(placed, contender.cluster(placed, labelled.metric, classes))
        ari = adjusted_rand_score(reference[is_scored], labels[is_scored])
        results.append({"ari": ari, "clusters": len(np.unique(labels[is_placed])), "classes": classes})
    return max(results, key=lambda result: result["ari"])


def _without_noise(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    labels = np.array(labels)
    if (is_noise := labels < 0).any() and not is_noise.all():
        labels[is_noise] = labels[~is_noise][pairwise_distances_argmin(rows[is_noise], rows[~is_noise])]
    return labels


def result_of(name: str, labelled: LabelledSet, folder: Path, again: bool) -> dict[str, float] | None:
    """None if the contender is not installed."""
    path = folder / labelled.name / f"{name}.json"
    if again or not path.exists():
        try:
            result = measure(CONTENDERS[name], labelled)
        except ModuleNotFoundError as error:
            print(f"{name}: {error.name} is not installed", file=sys.stderr)
            return None
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with text/, numeric/, tables/ and shapes/")
    parser.add_argument("--cache", type=Path, default=Path(".quality_cache"), help="keeps results and embeddings")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES)[:5])
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=USUAL)
    parser.add_argument("--again", action="store_true", help="replace these contenders' kept results")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")  # the peers' notes on threads and seeds
    means = []
    for family in options.families:
        print(f"\n{family}: ARI (clusters)\n")
        _print_row("set (classes)", *options.contenders)
        _print_row(*["---"] * (len(options.contenders) + 1))
        scores = []
        for labelled in FAMILIES[family](options.data, options.cache):
            results = [result_of(name, labelled, options.cache / family, options.again) for name in options.contenders]
            classes = next((result["classes"] for result in results if result), "?")
            cells = (f"{result['ari']:.2f} ({result['clusters']})" if result else "" for result in results)
            _print_row(f"{labelled.name} ({classes})", *cells)
            scores.append([result["ari"] if result else np.nan for result in results])
        means.append(np.mean(scores, axis=0))
    print()
    _print_row("mean ARI", *options.families)
    _print_row(*["---"] * (len(means) + 1))
    for name, row in zip(options.contenders, np.transpose(means), strict=True):
        _print_row(CONTENDERS[name].title, *("" if np.isnan(mean) else f"{mean:.3f}" for mean in row))


if __name__ == "__main__":
    main()
