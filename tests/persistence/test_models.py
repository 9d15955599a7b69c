import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import gpuclust
from gpuclust.backends import dispatch, select_backend, to_host
from gpuclust.errors import InputError
from gpuclust.persistence.kinds import KINDS
from gpuclust.persistence.values import decode, encode
from tests.cli import samples
from tests.io.model_files import make

ESTIMATORS = ["MSTClustering", "FuzzyCMeans", "AntClustering"]
MANIFEST = "gpuclust-model.json"
KEPT_FILES = sorted(make.HOME.glob("v*/*.gpuclust"))


def reloaded(model, folder):
    gpuclust.save(model, folder / "model")
    return gpuclust.load(folder / "model")


@pytest.mark.parametrize("path", KEPT_FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_released_file_still_gives_its_answer(path, tmp_path):
    case = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(make.answer(gpuclust.load(path), case["input"], tmp_path), case["answer"], atol=1e-5)


def test_every_kind_of_ours_has_a_kept_file():
    manifests = "".join(zipfile.ZipFile(path).read(MANIFEST).decode() for path in KEPT_FILES)
    ours = [name for name, kind in KINDS.items() if kind.type().__module__.startswith("gpuclust")]
    assert [name for name in ours if f'"object": "{name}"' not in manifests] == []
    assert "gpuclust." not in manifests  # no module path


def test_loading_and_saving_again_keeps_every_byte_and_answer(tmp_path):
    for model, new_input in make.fitted_models().values():
        loaded = reloaded(model, tmp_path)
        gpuclust.save(loaded, tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
        np.testing.assert_array_equal(*(make.answer(each, new_input, tmp_path) for each in (model, loaded)))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_model_fitted_on_a_gpu_predicts_without_one(name, cuda, tmp_path, monkeypatch):
    rows = samples.blobs(60).astype(np.float32)
    on_device = select_backend(cuda).arrays.asarray(rows)
    model = getattr(gpuclust, name)(backend=cuda).fit(on_device)
    expected = to_host(model.predict(on_device))
    gpuclust.save(model, tmp_path / "model")
    monkeypatch.setattr(dispatch, "cuda_problem", lambda: "no NVIDIA GPU was found")
    loaded = gpuclust.load(tmp_path / "model")
    assert type(loaded.labels_) is np.ndarray and loaded.backend_ == "cuda"
    np.testing.assert_array_equal(loaded.predict(rows), expected)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_column_names_last_and_local_settings_do_not(name, tmp_path):
    frame = pd.DataFrame(samples.blobs(60), columns=list("abcd"))
    model = getattr(gpuclust, name)(memory_limit="1GB", checkpoint=tmp_path / "state").fit(frame)
    loaded = reloaded(model, tmp_path)
    assert (loaded.checkpoint, loaded.memory_limit) == (None, None)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame[list("bacd")])


@pytest.mark.parametrize(
    "step", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer", "PCA"]
)
def test_pipelines_keep_their_preprocessing(step, tmp_path):
    rows, new = samples.blobs(60), samples.blobs(9, seed=1)
    model = make_pipeline(getattr(preprocessing, step, PCA)(), gpuclust.FuzzyCMeans(3)).fit(rows)
    np.testing.assert_array_equal(reloaded(model, tmp_path)[:-1].transform(new), model[:-1].transform(new))


def test_values_keep_their_types():
    value = {"a": [1, 2.0, True, None, "é"], "b": (np.float32(0.1), np.int64(3), -np.inf), "object": frozenset("xy")}
    again = decode(json.loads(json.dumps(encode(value, None), allow_nan=False)), None)
    assert again == value
    assert list(map(type, [*again["a"], *again["b"]])) == list(map(type, [*value["a"], *value["b"]]))


@pytest.fixture(scope="module")
def model():
    return gpuclust.FuzzyCMeans(3).fit(samples.blobs(60))


@pytest.fixture
def saved(model, tmp_path):
    gpuclust.save(model, tmp_path / "model")
    return tmp_path / "model"


def test_what_cannot_be_saved_leaves_the_old_file(saved, model):
    before = saved.read_bytes()
    foreign = make_pipeline(preprocessing.FunctionTransformer(np.abs), model)
    for bad, cause in ((gpuclust.MSTClustering(), "not fitted"), (foreign, "FunctionTransformer"), ([1], "list")):
        with pytest.raises(InputError, match=cause):
            gpuclust.save(bad, saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_save_replaces_only_a_model(model, tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n")
    with pytest.raises(InputError, match="not a gpuclust model"):
        gpuclust.save(model, tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "a,b\n"


def test_a_cut_off_file_is_called_that(saved):
    whole = saved.read_bytes()
    for length in (60, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cut off|damaged"):
            gpuclust.load(saved)


def test_foreign_files_are_called_that(model, saved):
    archive = io.BytesIO()
    np.savez(archive, a=np.zeros(3))
    for foreign in (b"", b"id,a\n1,2\n", pickle.dumps(model), archive.getvalue()):
        saved.write_bytes(foreign)
        with pytest.raises(InputError, match="is not a gpuclust model"):
            gpuclust.load(saved)


def test_a_flipped_byte_is_refused_or_harmless(model, saved):
    whole, refused = saved.read_bytes(), 0
    for position in np.random.default_rng(0).integers(len(whole), size=200):
        saved.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            np.testing.assert_array_equal(gpuclust.load(saved).cluster_centers_, model.cluster_centers_)
        except gpuclust.errors.GpuclustError:
            refused += 1
    assert refused > 100


def test_a_run_with_another_runs_recipe_is_refused(tmp_path):
    table, logs = (gpuclust.load(make.HOME / f"v1/{kind}-run.gpuclust") for kind in ("table", "logs"))
    for changes in ({"recipe": logs.recipe}, {"recipe": None}, {"estimator": logs.estimator}):
        with pytest.raises(InputError, match="damaged"):
            reloaded(replace(table, **changes), tmp_path)


def npy_bytes(array):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version=(2, 0))
    return file.getvalue()


def shrink_the_centres(manifest, state, members):
    state["cluster_centers_"] = {"array": "less.npy", "dtype": "<f8", "shape": [2, 4]}
    members["less.npy"] = npy_bytes(np.zeros((2, 4)))


EDITS = {
    "newer gpuclust": lambda manifest, state, members: manifest.update(format_version=3),
    "not a kind of object": lambda manifest, state, members: manifest["model"].update(object="subprocess:Popen"),
    "no attribute 'predict'": lambda manifest, state, members: state.update(predict=1),
    "no attribute '__class__'": lambda manifest, state, members: state.update(__class__=1),
    "cluster_centers_": lambda manifest, state, members: state.pop("cluster_centers_"),
    "cluster_centers_ has 2 clusters": shrink_the_centres,
    "do not belong together": lambda manifest, state, members: members.update(
        {state["labels_"]["array"]: npy_bytes(np.full(60, 3, np.int32))}
    ),
    "holds no model": lambda manifest, state, members: manifest.update(model={"tuple": []}),
    "no item named": lambda manifest, state, members: members.pop("arrays/0.npy"),
    "arrays/0.npy is": lambda manifest, state, members: members.update({"arrays/0.npy": npy_bytes(np.zeros(1))}),
    "not as long": lambda manifest, state, members: members.update({"arrays/0.npy": npy_bytes(np.array([{}]))}),
}


@pytest.mark.parametrize("cause", EDITS)
def test_an_edited_file_gets_its_cause(saved, cause):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members[MANIFEST])
    EDITS[cause](manifest, manifest["model"]["state"], members)
    with zipfile.ZipFile(saved, "w") as archive:
        for name, content in (members | {MANIFEST: json.dumps(manifest)}).items():
            archive.writestr(name, content)
    with pytest.raises(InputError, match=cause):
        gpuclust.load(saved)
