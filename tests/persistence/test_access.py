"""A result is no more readable than its input, nor than the result that it replaces."""

import os
import shutil
import stat
from pathlib import Path

import pytest

import gpuclust as library
from gpuclust.errors import InputError
from gpuclust.persistence.output import ResultFolder, whole_file
from tests.cli import samples
from tests.cli.conftest import gpuclust  # noqa: F401

NAMES = ("labels.csv", "model.gpuclust")


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


def write(folder, *inputs, names=NAMES):
    with ResultFolder(folder, names, inputs).replacing({"gpuclust_version": "1"}) as partial:
        while_writing = modes(partial)
        for name in names:
            with whole_file(partial / name) as file:
                file.write(b"rows")
    assert modes(folder) == while_writing
    return while_writing


def make_file(path, mode):
    path.parent.mkdir(exist_ok=True)
    path.write_text("rows")
    path.chmod(mode)
    return path


@pytest.mark.parametrize("mode, expected", [(0o644, 0o644), (0o666, 0o644), (0o640, 0o640), (0o400, 0o600)])
def test_files_follow_the_most_private_input(tmp_path, mode, expected):
    inputs = make_file(tmp_path / "open", 0o644), make_file(tmp_path / "other", mode)
    assert set(write(tmp_path / "out", *inputs).values()) == {expected}


def test_a_closed_folder_protects_its_files(tmp_path):
    table = make_file(tmp_path / "vault/table", 0o644)
    table.parent.chmod(0o700)
    assert set(write(tmp_path / "out", table).values()) == {0o600}
    assert modes(tmp_path)["out"] == 0o700
    assert set(write(tmp_path / "vault/out", table).values()) == {0o644}  # as closed as the input


def test_one_private_document_and_standard_input_count(tmp_path):
    make_file(tmp_path / "pages/a", 0o644), make_file(tmp_path / "pages/b", 0o600)
    assert set(write(tmp_path / "out", tmp_path / "pages").values()) == {0o600}
    assert set(write(tmp_path / "piped", Path("-")).values()) == {0o600}


def test_another_group_gains_nothing(tmp_path, monkeypatch):
    table, real_stat = make_file(tmp_path / "table", 0o640), Path.stat

    def stat_with_other_group(path, **options):
        status = real_stat(path, **options)
        return os.stat_result((*status[:5], status.st_gid + (path == table), *status[6:]))

    monkeypatch.setattr(Path, "stat", stat_with_other_group)
    assert set(write(tmp_path / "out", table).values()) == {0o600}


def test_a_rerun_keeps_what_the_user_closed(tmp_path):
    write(folder := tmp_path / "out")
    (folder / "model.gpuclust").chmod(0o600)
    folder.chmod(0o750)
    assert write(folder, names=(*NAMES, "clusters.csv")) == {
        "labels.csv": 0o644,
        "summary.json": 0o644,
        "model.gpuclust": 0o600,
        "clusters.csv": 0o600,
    }
    assert modes(tmp_path)["out"] == 0o750


def test_commands_and_python_both_keep_a_private_table_private(gpuclust, tmp_path):  # noqa: F811
    table = samples.write_input("table", tmp_path)
    table.chmod(0o600)
    gpuclust("table", table, "-o", "run")
    gpuclust("predict", "run", samples.write_input("table", tmp_path, seed=1), "-o", "new")
    library.cluster(table).save("saved")
    assert {mode for name in ("run", "new", "saved") for mode in modes(tmp_path / name).values()} == {0o600}


def test_a_mix_of_two_results_is_noticed(gpuclust, tmp_path):  # noqa: F811
    table = samples.write_input("table", tmp_path)
    for folder, count in (("old", 3), ("new", 2)):
        gpuclust("table", table, "--method", "fuzzy", "-k", count, "-o", folder)
    shutil.copy("new/labels.csv", "old")
    assert "labels.csv does not match the checksum" in gpuclust("predict", "old", table).err
    shutil.copy("new/model.gpuclust", "old")
    assert gpuclust("predict", "old", table).status == 1
    with pytest.raises(InputError, match="mixes two results"):
        library.load("old")
    assert library.load("old/model.gpuclust").estimator.n_clusters_ == 2
