"""Writes a small model file of each kind: python -m tests.io.model_files.make

The files of a released format version are a promise to users. Never write those again.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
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
    return np.asarray(model.predict(new_input) if hasattr(model, "predict") else model.transform(new_input))


def main(scratch):
    models = fitted_models()
    for kind in samples.WRITERS:
        assert run([kind, str(samples.write_input(kind, scratch, count=45)), "-o", str(scratch / kind)]) == 0
        new = samples.write_input(kind, scratch, seed=1, count=6)
        models[f"{kind}-run"] = (gpuclust.load(scratch / kind), {"name": new.name, "text": new.read_text()})
    folder = HOME / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, (model, new_input) in models.items():
        gpuclust.save(model, folder / f"{name}.gpuclust")
        case = {"input": new_input, "answer": answer(model, new_input, scratch).tolist()}
        (folder / f"{name}.json").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
