"""The emulator catches planted faults, and computes what a GPU computes."""

import numpy as np
import pytest

from tests import emulator
from tests.emulator import KernelError

cp = pytest.importorskip("cupy")

pytestmark = pytest.mark.cuda
emulated = pytest.mark.emulated


def kernel(body, parameters="const float* in, float* out", qualifiers=""):
    from gpuclust.backends.cuda.compiling import source_text
    from gpuclust.backends.cuda.launch import OPTIONS

    code = f"""{source_text("common/ptx.cuh")}
        __global__ void {qualifiers} planted({parameters}) {{ const int i = threadIdx.x; {body} }}"""
    return cp.RawModule(code=code, options=OPTIONS, name_expressions=["planted"]).get_function("planted")


def run(body, shared_bytes=0):
    """The output of one block of 64 threads whose input counts from 0."""
    out = cp.empty(64, np.float32)
    kernel(body)((1,), (64,), (cp.arange(64, dtype=np.float32), out), shared_mem=shared_bytes)
    return out.get()


REVERSE = "__shared__ float tile[64]; tile[i] = in[i]; BARRIER; out[i] = tile[i ^ FLIP];"


@pytest.mark.parametrize(("barrier", "flip"), [("__syncthreads()", 63), ("__syncwarp()", 31)])
def test_a_barrier_orders_shared_memory(barrier, flip):
    out = run(REVERSE.replace("BARRIER", barrier).replace("FLIP", str(flip)))
    np.testing.assert_array_equal(out, np.arange(64) ^ flip)


@emulated
@pytest.mark.parametrize(("barrier", "flip"), [("", 63), ("__syncwarp()", 63), ("", 1)])
def test_a_missing_barrier_reads_poison(barrier, flip):
    assert np.isnan(run(REVERSE.replace("BARRIER", barrier).replace("FLIP", str(flip)))).sum() == 32


@emulated
def test_a_missing_barrier_before_reuse_reads_the_next_value():
    body = REVERSE.replace("BARRIER", "__syncthreads()").replace("FLIP", "63") + "tile[i] = -1;"
    assert (run(body) == -1).sum() == 32


@emulated
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[i + 1] = 0;", "out of bounds of argument 1"),
        ("out[i - 1] = 0;", "out of bounds of argument 1"),
        ("out[1LL << 55] = 0;", "illegal address"),
        ("__shared__ float tile[63]; tile[i] = 0; out[i] = tile[0];", "out of bounds of a shared"),
        ("DYNAMIC_SHARED(bytes); bytes[i + 1] = 0;", "out of bounds of the 64 bytes"),
        ("if (i < 40) __syncthreads();", "only 40 of 64 threads reach the barrier"),
        ("if (i < 40) __syncthreads();\nelse __syncthreads();", "different barriers"),
        ("if (i < 16) __syncwarp();\n__syncthreads();", "only 0000ffff reach the warp operation"),
        ("__syncwarp(1);", "not in its own mask"),
        ("*(float4*)(out + 1) = make_float4(0, 0, 0, 0);", "misaligned address"),
        ("out[i] = 1u << i;", "shift by"),
        ("atomicAdd(out, in[i]);", "does not compile"),
    ],
)
def test_a_planted_fault_is_caught(body, message):
    with pytest.raises(KernelError, match=message):
        run(body, shared_bytes=64)
    assert run("out[i] = in[i];")[5] == 5


@emulated
@pytest.mark.parametrize("body", ["", "out[i] = in[i + 64];", "DYNAMIC_SHARED(s); out[i] = *(float*)s;"])
def test_memory_that_was_never_written_is_poison(body):
    assert np.isnan(run(body, shared_bytes=4)).all()


@emulated
def test_launches_are_checked_against_the_signature_and_the_card():
    launch = kernel("", "const float* values, int count", "__launch_bounds__(64)")
    values, count = cp.zeros(4, np.float32), np.int32(4)
    for grid, threads, arguments, shared_bytes, message in [
        ((1,), 64, (values,), 0, "takes 2 arguments"),
        ((1,), 64, (values, 4), 0, "argument 1 must be a 4-byte integer"),
        ((1,), 64, (values.astype(float), count), 0, "argument 0 must be a pointer to 4-byte float"),
        ((1,), 64, (values.get(), count), 0, "argument 0"),
        ((1,), 64, (values[::2], count), 0, "argument 0"),
        ((1, 65536), 64, (values, count), 0, "launch limits"),
        ((1,), 1025, (values, count), 0, "launch limits"),
        ((1,), 128, (values, count), 0, "__launch_bounds__"),
        ((1,), 64, (values, count), 50_000, "max_dynamic_shared_size_bytes"),
    ]:
        with pytest.raises(KernelError, match=message):
            launch(grid, (threads,), arguments, shared_mem=shared_bytes)
    launch.max_dynamic_shared_size_bytes = 100_000
    launch((1,), (64,), (None, count), shared_mem=100_000)
    with emulator.capability(75), pytest.raises(KernelError, match="sm_75 has no room"):
        kernel("").max_dynamic_shared_size_bytes = 100_000
    with pytest.raises(KernelError, match="static shared memory"):
        kernel("__shared__ float tile[13000]; tile[i] = 1; __syncthreads(); out[i] = tile[0];")


@emulated
def test_blocks_and_threads_run_in_shuffled_order_and_are_tallied():
    order = cp.zeros(1 + 8 * 32, np.int32)
    with emulator.tally() as counts:
        body = "order[1 + atomicAdd(order, 1)] = thread_number();"
        kernel(body, "int* order")((8,), (32,), (order,))
    order = order.get()[1:]
    assert sorted(order) == list(range(256))
    assert (np.diff(order[::32] // 32) < 0).any()
    assert (np.diff(order[:32]) < 0).any()
    assert (counts["launches"], counts["planted"], counts["downloads"]) == (1, 1, 0)


def test_a_struct_travels_by_value():
    out = cp.zeros(4)
    layout = np.dtype([("count", "i4"), ("out", "u8"), ("value", "f8")], align=True)
    from gpuclust.backends.cuda.launch import OPTIONS

    code = """struct Job { int count; double* out; double value; };
        extern "C" __global__ void fill(Job job) {
            if (threadIdx.x < job.count) job.out[threadIdx.x] = job.value;
        }"""
    job = np.array([(3, out.data.ptr, 2.5)], layout)
    cp.RawModule(code=code, options=OPTIONS).get_function("fill")((1,), (32,), (job,))
    assert out.tolist() == [2.5, 2.5, 2.5, 0]


def test_collectives():
    i = np.arange(64)
    lane, warp = i % 32, i // 32 * 32
    expected = {
        "__shfl_sync(ALL_LANES, i, 3, 8)": i // 8 * 8 + 3,
        "__shfl_up_sync(ALL_LANES, i, 2, 16)": np.where(i % 16 < 2, i, i - 2),
        "__shfl_down_sync(ALL_LANES, (double)i, 5)": np.where(lane < 27, i + 5, i),
        "__shfl_xor_sync(i & 16 ? 0xffff0000u : 0xffffu, (i64)i, 9)": i ^ 9,
        "__ballot_sync(ALL_LANES, i % 8 == 0 && i < 50)": np.where(warp, 0x010101, 0x01010101),
        "__any_sync(ALL_LANES, i == 40) + 2 * __all_sync(ALL_LANES, i != 40)": np.where(warp, 1, 2),
        "__match_any_sync(ALL_LANES, i / 4)": 15 << (lane // 4 * 4),
        "__syncthreads_count(i < 10) + 100 * __syncthreads_or(i == 9) + __syncthreads_and(i)": 110,
    }
    out = cp.empty((len(expected), 64), np.int64)
    body = "".join(f"out[{row} * 64 + i] = {text};\n" for row, text in enumerate(expected))
    kernel(body, "i64* out")((1,), (64,), (out,))
    for row, (text, values) in zip(out.get(), expected.items(), strict=True):
        np.testing.assert_array_equal(row, values, text)


def test_rounding_and_bit_intrinsics():
    ulp = 2.0**-23
    expected = {
        "__double2float_ru(1 + 0x1p-40)": 1 + ulp,
        "__double2float_rd(1 + 0x1p-23 - 0x1p-40)": 1,
        "__double2float_rd(1e300)": np.finfo(np.float32).max,
        "__fadd_ru(1, 0x1p-100f)": 1 + ulp,
        "__fsub_rz(1, 0x1p-100f)": 1 - ulp / 2,
        "__fmul_ru(1 + 0x1p-23f, 1 + 0x1p-23f)": 1 + 3 * ulp,
        "__fmaf_rd(0x1p-50f, -0x1p-50f, 1)": 1 - ulp / 2,
        "__fsqrt_ru(2) - __fsqrt_rd(2)": ulp,
        "__fdiv_ru(1, -3) - __fdiv_rd(1, -3)": ulp / 4,
        "__dmul_ru(1 + 0x1p-52, 1 + 0x1p-52)": 1 + 3 * 2.0**-52,
        "__float2int_rn(2.5f) + __float2int_rd(-0.5f)": 1,
        "__float2int_rz(1e20f)": 2**31 - 1,
        "__brev(6) + __clz(0) + __ffs(8) + __fns(0x16, 0, 3)": 0x60000000 + 32 + 4 + 4,
        "__byte_perm(0x33221100, 0x77665544, 0x0527)": 0x00552277,
    }
    out = cp.empty(len(expected))
    body = "".join(f"out[{row}] = {text};\n" for row, text in enumerate(expected))
    kernel(body, "double* out")((1,), (1,), (out,))
    assert dict(zip(expected, out.tolist(), strict=True)) == expected


def test_packing_rounds_as_numpy_does():
    random = np.random.default_rng(0)
    values = (random.normal(size=512) * 2.0 ** random.integers(-28, 18, 512)).astype(np.float32)
    values[:6] = 0, 65519, 65520, 2.0**-25, 1 + 2.0**-11, 1 + 3 * 2.0**-11
    out = cp.empty(512, np.float16)
    launch = kernel("out[i] = pack_halves(in[2 * i], in[2 * i + 1]);", "const float* in, u32* out")
    launch((1,), (256,), (cp.asarray(values), out))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(out.get(), values.astype(np.float16))


def test_mma_multiplies_matrices():
    if int(cp.cuda.Device().compute_capability) < 80:
        pytest.skip("needs sm_80")
    a, b = (np.random.default_rng(rows).normal(size=(rows, 16)).astype(np.float16) for rows in (16, 8))
    body = """const int at = i / 4 * 8 + i % 4;
        const u32 fragment[4] = {a[at], a[at + 64], a[at + 4], a[at + 68]};
        float sums[4] = {1, 1, 1, 1};
        mma_16x8x16(sums, fragment, b[at], b[at + 4], sums);
        for (int j = 0; j < 4; j++) out[2 * i + j % 2 + j / 2 * 64] = sums[j];"""
    out = cp.empty((16, 8), np.float32)
    kernel(body, "const u32* a, const u32* b, float* out")((1,), (32,), (cp.asarray(a), cp.asarray(b), out))
    np.testing.assert_allclose(out.get(), 1 + a.astype(float) @ b.astype(float).T, atol=2e-5)


def test_ldmatrix_feeds_an_int8_mma():
    if int(cp.cuda.Device().compute_capability) < 80:
        pytest.skip("needs sm_80")
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 16, 32), np.int8)
    body = """__shared__ uint4 left[32], right[32];
        left[i] = a[i], right[i] = b[i];
        __syncwarp();
        u32 rows[4], columns[4];
        load_matrices(rows, left + i % 16 * 2 + i / 16);
        load_matrices(columns, right + i / 16 * 16 + i % 8 * 2 + i / 8 % 2);
        int sums[4] = {1, 1, 1, 1};
        mma_16x8x32(sums, rows, columns[2], columns[3]);
        for (int j = 0; j < 4; j++) out[2 * i + j % 2 + j / 2 * 64] = sums[j];"""
    out = cp.empty((16, 8), np.int32)
    kernel(body, "const uint4* a, const uint4* b, int* out")((1,), (32,), (cp.asarray(a), cp.asarray(b), out))
    np.testing.assert_array_equal(out.get(), 1 + a.astype(int) @ b[8:].astype(int).T)


def test_ldmatrix_transposes_each_matrix():
    matrices = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    body = """__shared__ uint4 rows[32];
        rows[i] = in[i];
        __syncwarp();
        u32 words[4];
        load_matrices<true>(words, rows + i);
        for (int j = 0; j < 4; j++) out[32 * j + i] = words[j];"""
    out = cp.empty(128, np.uint32)
    kernel(body, "const uint4* in, u32* out")((1,), (32,), (cp.asarray(matrices), out))
    np.testing.assert_array_equal(out.get().view(np.uint16).reshape(4, 8, 8), matrices.transpose(0, 2, 1))


@emulated
def test_asynchronous_copies_land_at_their_wait():
    body = """__shared__ __align__(16) float tile[64];
        for (int part = 0; part < 2 && i < 8; part++) {
            copy_async_16(tile + 32 * part + 4 * i, in + 32 * part + 4 * i);
            commit_copies();
        }
        wait_copies<1>();
        __syncthreads();
        out[i] = tile[i];"""
    np.testing.assert_array_equal(run(body), np.where(np.arange(64) < 32, np.arange(64), np.nan))
    with emulator.capability(75):
        np.testing.assert_array_equal(run(body), np.arange(64))
