"""Threads that work together. Every kernel here is valid, so none may be reported."""

from pathlib import Path

import numpy as np
import pytest
from support.emulation import compile_file, launch, run

T = np.arange(64)


def test_shuffles_votes_matches_and_reductions():
    code = """__global__ void k(unsigned (*out)[64]) {
        unsigned t = threadIdx.x, all = ~0u; int same;
        out[0][t] = __shfl_up_sync(all, t, 3, 16);
        out[1][t] = __shfl_down_sync(all, t, 5, 8);
        out[2][t] = __shfl_xor_sync(all, (double)t, 9);
        out[3][t] = __shfl_sync(all, t, t * 3, 4);
        out[4][t] = __ballot_sync(all, t % 4 == 0);
        out[5][t] = __any_sync(all, t == 40) + 2 * __all_sync(all, t < 40);
        out[6][t] = __match_any_sync(all, t / 8);
        out[7][t] = __match_all_sync(all, t / 40, &same) & same;
        out[8][t] = __reduce_add_sync(t % 32 < 16 ? 0xffff : 0xffff0000, t);
        out[9][t] = __reduce_min_sync(all, 5 - (int)t);
        out[10][t] = __syncthreads_count(t % 3 == 0) + 100 * __syncthreads_or(t == 9);
        out[10][t] += 1000 * __syncthreads_and(t);
    }"""
    out = np.zeros((11, 64), np.uint32)
    run(code, 1, 64, out)
    expected = [
        np.where(T % 16 >= 3, T - 3, T),
        np.where(T % 8 < 3, T + 5, T),
        T ^ 9,
        T // 4 * 4 + T * 3 % 4,
        0x11111111,
        np.where(T < 32, 2, 1),
        0xFF << (T % 32 // 8 * 8),
        T < 32,
        T // 16 * 256 + 120,
        2**32 + 5 - (T | 31),
        122,
    ]
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected))


def test_lanes_meet_from_different_branches_and_do_not_wait_for_those_that_exited():
    code = """__global__ void k(int* out) {
        __shared__ int s[64];
        int t = threadIdx.x;
        if (t >= 60) return;
        if (t & 1) { s[t] = t; __syncwarp(); out[t] = s[t - 1]; out[t] += __shfl_xor_sync(~0u, 3 * t, 1); }
        else { s[t] = -t; __syncwarp(); out[t] = __shfl_xor_sync(~0u, t, 1) * s[t + 1]; }
        __syncthreads();
    }"""
    out, t = np.zeros(60, np.int32), T[:60]
    run(code, 1, 64, out)
    np.testing.assert_array_equal(out, np.where(t % 2, 0, 3 * (t + 1) ** 2))


def test_atomics_of_every_type():
    code = """#include <cuda_fp16.h>
    #include <cuda_bf16.h>
    __global__ void k(int* i, unsigned long long* l, float* f, double* d, half* h,
                      __nv_bfloat162* b, int* order) {
        int t = threadIdx.x;
        order[t] = atomicAdd(i, 1); atomicMin(i + 1, 7 - t); atomicMax((unsigned*)i + 2, 7 - t);
        atomicInc((unsigned*)i + 3, 9); atomicDec((unsigned*)i + 4, 9); atomicOr(i + 5, 1 << t % 8);
        atomicXor(i + 6, t + 1); atomicCAS((unsigned short*)(i + 7) + 1, 0, 9);
        atomicAdd(l, 1ull << 33); atomicAdd(f, 0.5f); atomicAdd(d, 0.25);
        atomicAdd(h + 1, __float2half(1.5f)); atomicAdd((half2*)h + 1, __floats2half2_rn(1, -2));
        atomicAdd(b, __floats2bfloat162_rn(1, 2));
    }"""
    sizes = {"i4": 8, "u8": 1, "f4": 1, "f8": 1, "f2": 4, "u2": 2}
    arrays, order = [np.zeros(size, dtype) for dtype, size in sizes.items()], np.zeros(64, np.int32)
    run(code, 1, 64, *arrays, order)
    expected = [
        [64, -56, -1, 4, 6, 255, 64, 9 << 16],
        [2**39],
        [32],
        [16],
        [0, 96, 64, -128],
        [0x4280, 0x4300],
    ]
    assert [array.tolist() for array in arrays] == expected
    assert sorted(order) == list(range(64))


VALID = Path(__file__).with_name("valid.cu")
EXPECTED = {
    "lock_that_every_lane_wants": 2016,
    "spin_wait_for_a_later_warp_and_lane": 5,
    "named_barriers": 3 * (T < 32),
    "whole_warps_in_two_branches": (T - 32).clip(0),
    "early_return_that_stores": (39 - T).clip(-1),
    "volatile_warp_reduction": 2016 * (T == 0),
    "same_value_and_neighbouring_bytes": 7,
    "peek_before_compare_and_swap": 63,
    "unwritten_data_that_is_dropped": np.where((T >= 24) & (T < 58), 2 * ((63 - T) ^ 1), 0),
    "tiles_of_a_group": np.where(T % 16 < 8, T // 8 * 64 + 28 + (T ^ 1) % 8 + 1, 8 * (T % 2)),
    "tile_wider_than_a_warp": 2016,
    "block_wide_pipeline": 96 + 4 * (T % 16),
    "grid_barrier": 2 * (63 - T),
    "pipeline_with_short_copies": 63 - T + T * (T % 4 < 2),
    "barrier_in_shared_memory": 63 - T,
    "cub_sorts_and_scan": T.cumsum(),
    "last_block_adds_up": 1 + (T < 32),
    "flag_for_an_earlier_block": 66 - T,
    "release_and_acquire": 2 * T,
    "lock_in_global_memory": 64 * (T < 2),
    "peek_before_a_global_maximum": 127 * (T == 0),
    "neighbouring_bytes_of_two_blocks": 0x02020202 * (T < 32),
    "shuffle_whose_absent_lanes_are_dropped": 190 * (T == 0),
}


@pytest.mark.parametrize("arch", ["sm_70", "sm_90"])
@pytest.mark.parametrize("name", EXPECTED)
def test_valid_kernels_are_right_and_not_reported(name, arch):
    out = np.zeros(64, np.int32)
    result = launch(compile_file(VALID, arch), name, 2, 64, T.astype(np.int32), out)
    assert result.complete, str(result.fault)
    np.testing.assert_array_equal(out, EXPECTED[name])
    assert bool(result.warnings) == (name == "volatile_warp_reduction")


def test_a_sampled_grid_that_waits_for_missing_blocks_is_incomplete_but_not_a_bug():
    arrays = T.astype(np.int32), np.zeros(64, np.int32)
    result = launch(compile_file(VALID, "sm_90"), "grid_barrier", 4, 64, *arrays, blocks=[0, 2])
    assert (result.fault, result.complete) == (None, False)
