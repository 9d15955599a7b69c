"""Every kernel compiles under NVRTC: each instance for sm_90, and one for each other architecture."""

import re
from pathlib import Path

import pytest

pytest.importorskip("cupy")

from gpuclust.backends.cuda.launch import Instance
from tests.backends import compiler

KERNELS = compiler.all_kernels()
INSTANCES = [instance for kernel in KERNELS for instance in kernel.instances.values()]
ONE_OF_EACH = [
    (compiler.first_instance(kernel), capability)
    for kernel in KERNELS
    for capability in (75, 80, 100, 120)
    if capability >= kernel.min_capability
]


@pytest.mark.parametrize("instance", INSTANCES, ids=lambda instance: instance.expression)
def test_each_instance_compiles_for_sm_90_without_spills(instance):
    used = compiler.compile_instance(instance, 90)
    assert used.registers > 0
    assert used.spilled_bytes == 0, used


@pytest.mark.parametrize(
    ("instance", "capability"),
    ONE_OF_EACH,
    ids=lambda value: getattr(value, "expression", f"sm_{value}"),
)
def test_each_kernel_compiles_for_other_cards(instance, capability):
    """Unoptimized, which still shows an instruction or a function that the card lacks."""
    assert compiler.compile_instance(instance, capability, optimize=False).registers > 0


def test_each_global_function_has_a_launcher():
    declaration = re.compile(r"__global__(?:\s+void|\s+__\w+__\((?:[^()]|\([^()]*\))*\))+\s+(\w+)")
    sources = (Path(__file__).parents[2] / "kernels").glob("*/*.cu*")
    written = {name for path in sources for name in declaration.findall(path.read_text())}
    assert written == {compiler.function_name(instance) for instance in INSTANCES}


def test_a_planted_spill_is_seen(monkeypatch):
    source = """__global__ void __maxnreg__(24) crowded(float* x, int rounds) {
        float held[64];
        x += 64 * threadIdx.x;
        for (int i = 0; i < 64; i++) held[i] = x[i];
        while (rounds--) for (int i = 0; i < 64; i++) held[i] *= held[63 - i];
        for (int i = 0; i < 64; i++) x[i] = held[i];
    }"""
    monkeypatch.setattr(compiler, "source_text", lambda file: source)
    assert compiler.compile_instance(Instance("planted.cu", "crowded"), 90).spilled_bytes > 0
