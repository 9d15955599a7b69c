import csv
import errno
import itertools
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from gpuclust.errors import InputError
from gpuclust.io.dataset import Dataset
from gpuclust.persistence import labels, output
from gpuclust.persistence.output import ResultFolder

NAMES = ("labels.csv", "report.html")


def write_result(folder, text, meanwhile=lambda: None):
    with ResultFolder(folder, NAMES).replacing({"gpuclust_version": "1", "text": text}) as partial:
        for name in NAMES:
            (partial / name).write_text(text)
            meanwhile()


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def everything(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_a_result_replaces_the_last_one_and_leaves_nothing_behind(tmp_path):
    for text in ("old", "new"):
        write_result(tmp_path / "a/out", text)
    assert everything(tmp_path / "a") == ["out", "out/labels.csv", "out/report.html", "out/summary.json"]
    assert contents(tmp_path / "a/out")["labels.csv"] == "new"


def test_the_users_own_files_stay(tmp_path):
    (tmp_path / "drafts").mkdir()
    (tmp_path / "drafts/notes.txt").write_text("mine")
    for text in ("old", "new"):
        write_result(tmp_path, text)
    assert everything(tmp_path) == ["drafts", "drafts/notes.txt", *NAMES, "summary.json"]


def test_the_current_folder_stays_current(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_result(Path(), "new")
    assert Path("labels.csv").read_text() == "new"


@pytest.mark.parametrize("earlier_result", [False, True])
@pytest.mark.parametrize("name", [*NAMES, "summary.json"])
def test_a_foreign_or_edited_file_is_refused_at_once(tmp_path, name, earlier_result):
    if earlier_result:
        write_result(tmp_path, "old")
    (tmp_path / name).write_text('{"files": {}}')
    with pytest.raises(InputError, match="not written by gpuclust"):
        ResultFolder(tmp_path, NAMES)


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError, match=r"labels\.csv"):
        write_result(tmp_path, "new", lambda: (tmp_path / "labels.csv").write_text("mine"))
    assert contents(tmp_path) == {"labels.csv": "mine"}


def test_the_input_is_never_replaced(tmp_path):
    write_result(tmp_path, "old")
    with pytest.raises(InputError, match="replace the input"):
        ResultFolder(tmp_path, NAMES, [tmp_path / "labels.csv"])
    with pytest.raises(InputError, match="part of the input"):
        ResultFolder(tmp_path, NAMES, [tmp_path])


@pytest.mark.parametrize("earlier_result", [False, True])
def test_a_full_disk_changes_nothing(tmp_path, earlier_result):
    def fill_up():
        raise OSError(errno.ENOSPC, "No space left on device")

    if earlier_result:
        write_result(tmp_path / "out", "old")
    before = everything(tmp_path)
    with pytest.raises(InputError, match="out: No space"):
        write_result(tmp_path / "out", "new", fill_up)
    assert everything(tmp_path) == before
    assert not earlier_result or contents(tmp_path / "out")["labels.csv"] == "old"


def killed_at_step(step, number, folder):
    """Write in a child that gets a signal at its `step`-th change to the disk. False if it took fewer steps."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def guarded(change):
            def call(*arguments, **options):
                if next(steps) == step:
                    os.kill(os.getpid(), number)
                return change(*arguments, **options)

            return call

        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for name in ("fsync", "rename", "replace", "unlink", "rmdir"):
                setattr(os, name, guarded(getattr(os, name)))
            write_result(folder, "new")
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="swaps folders")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("shared_folder", [False, True])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_at_any_step_leaves_one_whole_result(tmp_path, number, shared_folder):
    folder = tmp_path / "out"
    write_result(folder, "old")
    if shared_folder:
        (folder / "mine").mkdir()
    clean = everything(tmp_path)
    for step in itertools.count():
        if not killed_at_step(step, number, folder):
            break
        ages = {"new" in text for text in contents(folder).values()}
        assert len(contents(folder)) == 3
        assert len(ages) == 1 or (shared_folder and number == signal.SIGKILL)  # there, files move one by one
        write_result(folder, "old")
        assert everything(tmp_path) == clean
    assert step > 4


def test_a_failed_file_leaves_the_old_one(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), output.whole_file(tmp_path / "file") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"file": "old"}


def written_rows(path, ids, usable, clusters, extras):
    dataset = Dataset("table", ids, np.array(usable), None, "euclidean", None, [], None)
    labels.write_labels(path, dataset, np.array(clusters), extras, ["first", "=second"])
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("batch", [1, 2, 100])
def test_labels_keep_input_order_across_batches(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(labels, "_BATCH", batch)
    shares = {"membership": np.array([0.5, 0.123456, 1], np.float32)}
    assert written_rows(tmp_path / "l.csv", list("abcde"), [False, True, True, False, True], [1, -1, 0], shares) == [
        ["id", "cluster", "membership", "cluster_name"],
        *(["a", "-1", "", ""], ["b", "1", "0.5", "'=second"], ["c", "-1", "0.1235", ""]),
        *(["d", "-1", "", ""], ["e", "0", "1.0", "first"]),
    ]


@pytest.mark.parametrize(
    "text", ["007", "", "a,b", 'say "hi"', "two\nlines", "a;=1", "张三", "-5", "+4420", " x", "a=b"]
)
def test_ids_keep_their_spelling(tmp_path, text):
    assert written_rows(tmp_path / "l.csv", ["first", text], [True, True], [0, 1], {})[2][:2] == [text, "1"]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", '=T("a,b")', "-E1", "＝1"])
def test_an_id_that_a_spreadsheet_would_run_becomes_text(tmp_path, text):
    assert written_rows(tmp_path / "l.csv", ["first", text], [True, True], [0, 1], {})[2][:2] == ["'" + text, "1"]
