"""Does AntClustering find the topics and their count with its defaults? Whole corpora, parts of them, and mixtures."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from bench.ants_corpora import read_options, vectors
from bench.datasets import Corpus, blobs
from gpuclust import AntClustering


def part(documents: Corpus, classes: np.ndarray) -> Corpus:
    kept = np.flatnonzero(np.isin(documents.labels, classes))
    name = f"{documents.name}[{','.join(map(str, sorted(classes)))}]"
    return Corpus(name, [documents.texts[row] for row in kept], documents.labels[kept])


def poured(corpora: list[Corpus]) -> Corpus:
    labels = np.concatenate([documents.labels * len(corpora) + place for place, documents in enumerate(corpora)])
    texts = [text for documents in corpora for text in documents.texts]
    return Corpus(" + ".join(documents.name for documents in corpora), texts, labels)


def random_parts(corpora: list[Corpus]) -> Iterator[Corpus]:
    """Four or more classes of each corpus, alone and poured together with those of each other corpus."""
    random = np.random.default_rng(2024)

    def draw(documents: Corpus) -> Corpus:
        classes = np.unique(documents.labels)
        return part(documents, random.permutation(classes)[: random.integers(4, max(len(classes), 5))])

    yield from (draw(documents) for documents in corpora for _ in range(2))
    yield from (poured([draw(first), draw(second)]) for first, second in combinations(corpora, 2))


def report(name: str, rows: np.ndarray, truth: np.ndarray, seeds: int) -> tuple[float, float]:
    """Print one line, and return the mean ARI without and with the true count."""
    classes = len(np.unique(truth))
    models = [AntClustering(random_state=seed).fit(rows) for seed in range(seeds)]
    free = float(np.mean([adjusted_rand_score(truth, model.labels_) for model in models]))
    given = adjusted_rand_score(truth, AntClustering(classes).fit_predict(rows))
    on_map = [NearestNeighbors(n_neighbors=10).fit(model.positions_).kneighbors()[1] for model in models]
    purity = np.mean([truth[neighbours] == truth[:, None] for neighbours in on_map])
    counts = ", ".join(str(model.n_clusters_) for model in models)
    print(f"| {name} | {len(rows):,} | {classes} | {counts} | {free:.3f} | {given:.3f} | {purity:.3f} |", flush=True)
    return free, given


def main() -> None:
    corpora, options = read_options(__doc__)
    smallest = min(corpora, key=lambda documents: len(documents.texts))
    pairs = [part(smallest, np.array(pair)) for pair in combinations(np.unique(smallest.labels), 2)]
    print("| input | rows | classes | clusters found | ARI | ARI, count given | map neighbours in class |")
    print("| --- " * 7 + "|")
    for group in (corpora, pairs, random_parts(corpora)):
        free, given = np.mean([report(each.name, *vectors(each), options.seeds) for each in group], axis=0)
        print(f"| mean | | | | {free:.3f} | {given:.3f} | |")
    report("all corpora", *vectors(poured(corpora)), options.seeds)
    report("30 blobs", *blobs(3000, 32, 30), options.seeds)


if __name__ == "__main__":
    main()
