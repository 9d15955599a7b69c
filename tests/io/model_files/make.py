"""Writes a small model file of each kind: python -m tests.io.model_files.make

The files of a released format version are a promise to users. Never write those again.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust.cli import run
from gpuclust.persistence.models import FORMAT_VERSION
from tests.cli import samples

HOME = Path(__file__).parent


def fitted_models():
    """Each model with new input for it."""
    rows, texts = samples.blobs(60), samples.texts(45)
    new_rows, new_texts = samples.blobs(9, seed=1).tolist(), samples.texts(9, seed=1)
    return {
        "mst": (gpuclust.MSTClustering().fit(rows), new_rows),
        "fuzzy": (gpuclust.FuzzyCMeans().fit(rows), new_rows),
        "ants": (gpuclust.AntClustering().fit(rows), new_rows),
        "hdbscan": (gpuclust.HDBSCAN().fit(rows), new_rows),
        "dbscan": (gpuclust.DBSCAN(eps=3).fit(rows), new_rows),
        "nearest-neighbors": (gpuclust.NearestNeighbors(n_neighbors=3).fit(rows), new_rows),
        "k-neighbors-transformer": (gpuclust.KNeighborsTransformer(n_neighbors=2).fit(rows[:9]), new_rows),
        "table-vectorizer": (gpuclust.TableVectorizer().fit(rows * [1, 10, 100, 1000]), new_rows),
        "vectorizer": (gpuclust.DocumentVectorizer(4).fit(texts), new_texts),
        "scaled-pipeline": (make_pipeline(StandardScaler(), gpuclust.FuzzyCMeans(3)).fit(rows), new_rows),
        "text-pipeline": (
            make_pipeline(gpuclust.DocumentVectorizer(4), gpuclust.AntClustering()).fit(texts),
            new_texts,
        ),
    }


def answer(model, new_input, scratch):
    """What the model makes of rows, of texts, or of a file given by its name and contents."""
    if isinstance(new_input, dict):
        (scratch / new_input["name"]).write_text(new_input["text"], encoding="utf-8")
        new_input = scratch / new_input["name"]
    if isinstance(model, gpuclust.NearestNeighbors):
        return model.kneighbors(new_input)[1]
    given = model.predict(new_input) if hasattr(model, "predict") else model.transform(new_input)
    return given.toarray() if sparse.issparse(given) else np.asarray(given)


def orders(seed, count):
    """Three dated orders of each customer, with a category, a heavy tail and gaps."""
    random, lines = np.random.default_rng(seed), ["customer,day,amount,items,plan"]
    for order, customer in enumerate(np.repeat(range(count), 3)):
        group = customer % 3
        amount, items = (
            np.exp(random.normal(3 + 2.5 * group, 0.3)),
            "" if order % 11 == 0 else 2 + 9 * group + order % 3,
        )
        lines.append(f"c{customer},2024-0{1 + 3 * group}-1{order % 9},{amount:.2f},{items},{'abc'[group]}")
    return "\n".join(lines) + "\n"


def main(scratch):
    models = fitted_models()
    for kind in samples.WRITERS:
        assert run([kind, str(samples.write_input(kind, scratch, count=45)), "-o", str(scratch / kind)]) == 0
        new = samples.write_input(kind, scratch, seed=1, count=6)
        models[f"{kind}-run"] = (gpuclust.load(scratch / kind), {"name": new.name, "text": new.read_text()})
    for name, options in {"grouped-run": ["--group-by", "customer"], "described-run": ["--describe", "plan"]}.items():
        (scratch / "orders.csv").write_text(orders(seed=0, count=60))
        assert (
            run(["table", str(scratch / "orders.csv"), *options, "--method", "fuzzy", "-o", str(scratch / name)]) == 0
        )
        models[name] = (gpuclust.load(scratch / name), {"name": "orders.csv", "text": orders(seed=1, count=6)})
    folder = HOME / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, (model, new_input) in models.items():
        gpuclust.save(model, folder / f"{name}.gpuclust")
        case = {"input": new_input, "answer": answer(model, new_input, scratch).tolist()}
        (folder / f"{name}.json").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
