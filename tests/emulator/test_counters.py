"""Counters, against figures worked out by hand."""

import numpy as np
import pytest
from support.emulation import compile_cuda, marked_line, run

from ado.emulator import Counters, Footprint, L2Cache, Memory, Module, Options

STRIDED = """__global__ void k(const float* in, float* out, int stride, int offset) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = in[i * stride + offset];  // here
    out[i] = x * x + 1;
}"""


def floats(count):
    return np.zeros(count, np.float32)


@pytest.mark.parametrize(
    ("stride", "offset", "sectors", "ideal", "lines"),
    [
        (1, 0, 4, 4, 1),
        (1, 1, 5, 4, 2),
        (2, 0, 8, 4, 2),
        (32, 0, 32, 4, 32),
        (0, 0, 1, 1, 1),
        (-1, 31, 4, 4, 1),
    ],
)
def test_sectors_of_one_request(stride, offset, sectors, ideal, lines):
    result = run(STRIDED, 1, 32, floats(1024), floats(32), stride, offset)
    (load,) = (counters for line, counters in result.lines.items() if line.line == marked_line(STRIDED))
    assert (load.global_load_requests, load.global_load_sectors) == (1, sectors)
    assert (load.global_load_sectors_ideal, load.l1_lines, load.global_store_requests) == (ideal, lines, 0)
    assert result.footprints == {"a": Footprint(32 * sectors, 0, 32 * sectors), "b": Footprint(0, 128, 128)}


def test_lines_and_pipes_add_up_to_the_totals():
    result = run(STRIDED, 3, 40, floats(120), floats(120), 1, 0)
    total, pipes = result.total, ("fp32", "fp64", "fp16", "alu", "sfu", "lsu", "tensor", "control")
    assert sum(result.lines.values(), Counters()) == total
    assert sum(getattr(total, f"warp_{pipe}") for pipe in pipes) == total.warp_instructions
    assert sum(result.opcodes.values()) == total.warp_instructions == total.thread_instructions / 20
    assert (total.flops_fp32, total.warp_fp32, total.warp_lsu, result.opcodes["fma.rn.f32"]) == (
        240,
        6,
        12,
        6,
    )


@pytest.mark.parametrize(
    ("element", "index", "wavefronts", "ideal"),
    [
        ("float", "t", 1, 1),
        ("float", "t * 2", 2, 1),
        ("float", "t * 32", 32, 1),
        ("float", "t * 33", 1, 1),
        ("float", "t / 8 * 32", 4, 1),
        ("char", "t", 1, 1),
        ("double", "t", 2, 2),
        ("double", "t / 2", 1, 1),
        ("double", "t * 2", 4, 2),
        ("float4", "t", 4, 4),
        ("float4", "0", 2, 2),
        ("float4", "t * 2", 8, 4),
    ],
)
def test_wavefronts_of_one_load(element, index, wavefronts, ideal):
    code = f"""__global__ void k({element}* out) {{
        extern __shared__ {element} s[]; int t = threadIdx.x; out[t] = s[{index}]; }}"""
    total = run(code, 1, 32, floats(128), shared=8192, check_races=False).total
    assert (total.shared_load_requests, total.shared_wavefronts, total.shared_wavefronts_ideal) == (
        1,
        wavefronts,
        ideal,
    )


def test_a_tiled_sgemm_has_the_wavefronts_measured_on_an_rtx_4090():
    """A public report has 419,430,400 at 2048³: 2 stores, 32 loads and 8 wide loads a warp and tile."""
    code = """__global__ void k(const float* a, const float* b, float* c, int n) {
        __shared__ float left[32][32], right[32][32];
        int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 32 + y, column = blockIdx.x * 32 + x;
        float sum = 0;
        for (int start = 0; start < n; start += 32) {
            left[y][x] = a[row * n + start + x];
            right[y][x] = b[(start + y) * n + column];
            __syncthreads();
            for (int i = 0; i < 32; ++i) sum += left[y][i] * right[i][x];
            __syncthreads();
        }
        c[row * n + column] = sum;
    }"""
    arrays = (floats(2048**2) for _ in range(3))
    total = run(code, (64, 64), (32, 32), *arrays, 2048, arch="sm_89", blocks=[77, 4095]).total.scaled(2048)
    assert total.shared_wavefronts == total.shared_wavefronts_ideal == 419_430_400
    assert total.flops_fp32 == 2 * 2048**3


def test_divergence_barriers_and_local_memory():
    code = """__global__ void k(int* out) {
        int t = threadIdx.x, own[16];
        for (int i = 0; i < 16; ++i) own[i] = i * t;
        __syncthreads();
        if (t % 4 == 0)
            out[t] = own[out[t] + t % 8];  // here
    }"""
    result = run(code, 1, 64, np.zeros(64, np.int32))
    (inner,) = (counters for line, counters in result.lines.items() if line.line == marked_line(code))
    assert inner.active_lanes == 8 * inner.warp_instructions
    assert (inner.local_load_requests, inner.local_load_sectors) == (2, 16)
    assert (result.total.barriers, result.total.divergent_branches) == (2, 2)
    assert result.total.local_store_sectors == 64 * 16 * 4 // 32


def test_atomics_to_the_same_address():
    code = """__global__ void k(float* out) {
        __shared__ int bins[64]; int t = threadIdx.x;
        bins[t] = 0; __syncthreads();
        atomicAdd(bins + t % 8, t); __syncthreads();
        atomicAdd(out + (t < 3 ? 0 : t + 64 * blockIdx.x), bins[t]);
    }"""
    result = run(code, 10, 64, floats(640))
    total = result.total
    assert (total.shared_atomic_requests, total.shared_atomics, total.shared_atomic_conflicts) == (
        20,
        640,
        480,
    )
    assert (total.global_atomic_requests, total.global_atomics, total.global_atomic_conflicts) == (
        20,
        640,
        20,
    )
    assert (result.hottest_atomic_requests, result.hottest_atomics) == (10, 30)


def test_l2_keeps_what_fits_from_one_launch_to_the_next():
    ptx, symbol = compile_cuda(STRIDED)
    memory, size = Memory(), 1 << 18
    kernel = Module(ptx, memory).kernel(symbol)
    arguments = [*(np.uint64(memory.map(floats(size // 4))) for _ in range(2)), np.int32(1), np.int32(0)]
    for capacity, second_read in ((4 * size, 0), (size // 4, size)):
        cache = L2Cache(capacity)
        first, second = (
            kernel.launch(256, 256, arguments, options=Options(l2=cache)).total for _ in range(2)
        )
        assert (first.dram_read_bytes, second.dram_read_bytes) == (size, second_read)
        assert second.l2_read_bytes == second.l2_write_bytes == size
        dirty_bytes = 32 * int(np.bitwise_count(cache.entries & 0xF0).sum())  # not yet written back
        assert first.dram_write_bytes + second.dram_write_bytes + dirty_bytes == size + second_read


def test_each_sm_fetches_shared_data_through_its_own_l1():
    total = run(STRIDED, 10, 64, floats(1), floats(640), 0, 0, l2=L2Cache(1 << 20), sm_count=4).total
    assert (total.l1_hits, total.l1_misses, total.l2_read_bytes, total.dram_read_bytes) == (16, 4, 128, 32)
