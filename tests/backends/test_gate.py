"""New kernels wait for a check on the device."""

from dataclasses import replace

import pytest

from gpuclust.backends.memory import limit_in_force, limited_to


@pytest.fixture
def make_gate(cuda, monkeypatch, tmp_path):
    """A new gate stands for a new process: it knows only what is on disk."""
    from gpuclust.backends.cuda.gate import Gate
    from gpuclust.backends.cuda.launch import Kernel

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    return lambda check, file="common/rows.cu", needs=75: Gate(
        "a kernel", [Kernel(file, "any", min_capability=needs)], check
    )


def test_a_pass_is_remembered_for_one_card_and_source(make_gate, monkeypatch):
    from gpuclust.backends.cuda import launch

    runs = []

    def check():
        runs.append(1)
        return True

    assert make_gate(check).is_open() and make_gate(check).is_open()
    assert len(runs) == 1
    assert make_gate(check, "common/scatter.cu").is_open()
    other = replace(launch.current_device(), name="another card")
    monkeypatch.setattr(launch, "current_device", lambda: other)
    assert make_gate(check).is_open()
    assert len(runs) == 3


@pytest.mark.parametrize(("check", "cause"), [(lambda: False, "answer differs"), (lambda: 1 / 0, "ZeroDivisionError")])
def test_a_failure_falls_back_with_a_warning_until_it_is_forgotten(make_gate, check, cause):
    for gate in (make_gate(check), make_gate(lambda: True)):
        with pytest.warns(UserWarning, match=cause):
            assert not gate.is_open()
        assert not gate.is_open()
    gate.forget()
    assert gate.is_open()


def test_a_check_sees_the_old_path_and_no_memory_limit(make_gate):
    gate = make_gate(lambda: not gate.is_open() and limit_in_force() is None)
    with limited_to(1000):
        assert gate.is_open()


def test_a_full_card_is_no_verdict(make_gate):
    outcomes = [True, MemoryError()]

    def check():
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    gate = make_gate(check)
    assert [gate.is_open(), gate.is_open()] == [False, True]


def test_an_old_card_and_the_switch_keep_it_shut(make_gate, monkeypatch):
    assert not make_gate(lambda: True, needs=10_000).is_open()
    monkeypatch.setenv("GPUCLUST_NEW_KERNELS", "0")
    assert not make_gate(lambda: True).is_open()


def test_a_cache_that_cannot_be_written_is_no_obstacle(make_gate, tmp_path):
    (tmp_path / "gpuclust").write_text("a file in the folder's place")
    assert make_gate(lambda: True).is_open()
