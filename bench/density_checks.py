"""Checks of HDBSCAN and DBSCAN that need real data or other packages, and so run outside the test suite."""

import argparse
from pathlib import Path

import numpy as np
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import gpuclust
from bench.datasets import corpus, shapes


def against_scikit_learn(data: Path) -> None:
    sets = [shape.points for shape in shapes(data)] + [
        np.load(path)["X"] for path in sorted(data.glob("numeric/*.npz"))
    ]
    scores = []
    for rows in (rows[:: len(rows) // 3000 + 1, :64].astype(np.float64) for rows in sets):
        ours, theirs = gpuclust.HDBSCAN(15).fit(rows), cluster.HDBSCAN(15, copy=True).fit(rows)
        np.testing.assert_allclose(ours.tree_.weights, theirs._single_linkage_tree_["value"], rtol=1e-9)
        scores.append(adjusted_rand_score(ours.labels_, theirs.labels_))
        eps = 1.0001 * np.median(ours.core_distances_[ours.core_distances_ > 0])
        np.testing.assert_array_equal(
            *(kind(eps, min_samples=15).fit_predict(rows) for kind in (gpuclust.DBSCAN, cluster.DBSCAN))
        )
    print(f"{len(sets)} sets: equal tree weights, and equal DBSCAN labels")
    print(f"HDBSCAN's ARI: median {np.median(scores):.4f}, least {min(scores):.3f}")


def in_bertopic(data: Path) -> None:
    from bertopic import BERTopic

    news = corpus(data, "bbc")
    texts, truth = [text[:400] for text in news.texts[::3]], news.labels[::3]
    model = BERTopic(embedding_model="sentence-transformers/all-MiniLM-L6-v2", hdbscan_model=gpuclust.HDBSCAN(15))
    topics, probabilities = model.fit_transform(texts[::2])
    assert np.shape(probabilities) == np.shape(topics)
    print(model.get_topic_info()[["Count", "Name"]])
    for name, found, labels in (("fit", topics, truth[::2]), ("new", model.transform(texts[1::2])[0], truth[1::2])):
        print(f"{name} texts: ARI {adjusted_rand_score(labels, found):.2f}, {np.mean(np.equal(found, -1)):.0%} noise")


if __name__ == "__main__":
    checks = {"scikit-learn": against_scikit_learn, "bertopic": in_bertopic}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--data", type=Path, required=True, help="a folder with shapes/, numeric/ and text/")
    options = parser.parse_args()
    checks[options.check](options.data)
