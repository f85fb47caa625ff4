// Valid kernels that a careless checker would report. Each runs as two blocks of 64 threads, with `in`
// holding 0 to 63; test_cooperation.py has what they leave in `out`.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_pipeline.h>

#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;
#define VALID(name) extern "C" __global__ void name(int* in, int* out)
#define t int(threadIdx.x)

VALID(lock_that_every_lane_wants) {
    __shared__ int lock, total;
    if (t == 0) lock = total = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) {}
    total += in[t];
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    out[t] = total;
}

VALID(spin_wait_for_a_later_warp_and_lane) {
    __shared__ volatile int ready;
    __shared__ int message;
    if (t == 0) ready = 0;
    __syncthreads();
    if (t == 63) {
        message = in[5];
        __threadfence_block();
        ready = 1;
    }
    while (!ready) {}
    out[t] = message;
}

VALID(named_barriers) {
    __shared__ int s[32];
    int sum = 0;
    for (int i = 0; i < 3; ++i) {
        if (t >= 32) {
            s[t - 32] = in[i];
            asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            sum += s[31 - t];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
    out[t] = sum;
}

VALID(whole_warps_in_two_branches) {
    __shared__ int s[32];
    if (t < 32) {
        s[t] = in[t];
        __syncthreads();
    } else {
        if (blockIdx.x == 0) in[t] = 1;
        __syncthreads();
        out[t] = s[t - 32];
    }
}

VALID(early_return_that_stores) {
    __shared__ int s[40];
    if (t >= 40) {
        out[t] = -1;
        return;
    }
    s[t] = in[t];
    __syncthreads();
    out[t] = s[39 - t];
}

VALID(volatile_warp_reduction) {
    __shared__ int s[64];
    s[t] = in[t];
    __syncthreads();
    volatile int* v = s;
    if (t < 32)
        for (int step = 32; step; step /= 2) v[t] += v[t + step];
    if (t == 0) out[t] = s[0];
}

VALID(same_value_and_neighbouring_bytes) {
    __shared__ int same[2];
    __shared__ char bytes[64];
    same[in[0]] = in[7];
    bytes[t] = same[in[1] - 1];
    __syncthreads();
    out[t] = bytes[63 - t];
}

VALID(peek_before_compare_and_swap) {
    __shared__ int best;
    if (t == 0) best = 0;
    __syncthreads();
    for (int old = best, seen = -1; old != seen;) {
        seen = old;
        old = atomicCAS(&best, seen, max(seen, in[t]));
    }
    __syncthreads();
    out[t] = best;
}

VALID(unwritten_data_that_is_dropped) {
    __shared__ int s[64], copy[64];
    if (t < 40) s[t] = in[t];
    __syncthreads();
    copy[63 - t] = __shfl_xor_sync(~0u, s[t] * 2, 1);
    __syncthreads();
    int value = ((volatile int*)copy)[t];
    out[t] = t >= 24 && value > 10 ? value : 0;
}

VALID(tiles_of_a_group) {
    __shared__ int s[64];
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    s[t] = cg::reduce(tile, in[t], cg::plus<int>()) + cg::inclusive_scan(tile, 1);
    if (t % 16 < 8) {
        tile.sync();
        out[t] = s[t ^ 1];
    } else if (t & 1) {
        out[t] = cg::reduce(cg::coalesced_threads(), 1, cg::plus<int>());
    }
}

VALID(tile_wider_than_a_warp) {
    __shared__ cg::block_tile_memory<64> memory;
    out[t] = cg::reduce(cg::tiled_partition<64>(cg::this_thread_block(memory)), in[t], cg::plus<int>());
}

VALID(block_wide_pipeline) {
    __shared__ int s[2][16];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    int sum = 0;
    for (int used = 0, fetched = 0; used < 4; ++used) {
        for (; fetched < min(4, used + 2); ++fetched) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, s[fetched % 2], in + 16 * fetched, 64, pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        sum += s[used % 2][t % 16];
        pipeline.consumer_release();
    }
    out[t] = sum;
}

VALID(grid_barrier) {
    if (blockIdx.x == 1) in[t] *= 2;
    cg::this_grid().sync();
    if (blockIdx.x == 0) out[t] = in[63 - t];
}

VALID(pipeline_with_short_copies) {
    __shared__ __align__(16) int s[2][64];
    __pipeline_memcpy_async(&s[0][t], in + t, 4);
    __pipeline_commit();
    if (t < 16) __pipeline_memcpy_async(&s[1][4 * t], in + 4 * t, 16, 8);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    int first = s[0][63 - t];
    __pipeline_wait_prior(0);
    __syncthreads();
    out[t] = first + s[1][t];
}

VALID(barrier_in_shared_memory) {
    __shared__ int s[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (t == 0) init(&barrier, 64);
    __syncthreads();
    cuda::memcpy_async(s + t, in + t, cuda::aligned_size_t<4>(4), barrier);
    barrier.arrive_and_wait();
    int value = s[63 - t];
    barrier.arrive_and_wait();
    s[t] = 0;
    out[t] = value;
}

VALID(cub_sorts_and_scan) {
    using Scan = cub::BlockScan<int, 64>;
    using Radix = cub::BlockRadixSort<int, 64, 1>;
    using Merge = cub::BlockMergeSort<int, 64, 1>;
    __shared__ union {
        Scan::TempStorage scan;
        Radix::TempStorage radix;
    } s;
    __shared__ Merge::TempStorage merge;
    int keys[1] = {in[t] * 5 % 64};
    Radix(s.radix).SortDescending(keys);
    Merge(merge).Sort(keys, cuda::std::less<int>());
    __syncthreads();
    Scan(s.scan).InclusiveSum(keys[0], out[t]);
}

VALID(last_block_adds_up) {
    __shared__ bool last;
    in[32 * blockIdx.x + t % 32] = 1 + blockIdx.x;
    __threadfence();
    __syncthreads();
    if (t == 0) last = atomicInc((unsigned*)out, 9) == 1;
    __syncthreads();
    if (last) out[t] = in[63 - t];
}

VALID(flag_for_an_earlier_block) {
    if (blockIdx.x == 1) in[t] += 3;
    __syncthreads();
    if (t == 0 && blockIdx.x == 1) {
        __threadfence();
        *(volatile int*)out = 1;
    }
    if (blockIdx.x == 1) return;
    for (int seen = *(volatile int*)out; t == 0 && !seen;) seen = *(volatile int*)out;
    __syncthreads();
    out[t] = in[63 - t];
}

VALID(release_and_acquire) {
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(in[t]);
    if (blockIdx.x == 0) {
        out[t] = t;
        flag.store(-1, cuda::memory_order_release);
    } else {
        while (flag.load(cuda::memory_order_acquire) >= 0) {}
        out[t] *= 2;
    }
}

VALID(lock_in_global_memory) {
    while (atomicCAS(in, 0, 1)) {}
    out[t % 2] += 1;
    __threadfence();
    atomicExch(in, 0);
}

VALID(peek_before_a_global_maximum) {
    int value = in[t] + 64 * blockIdx.x;
    if (value > *out) atomicMax(out, value);
}

VALID(neighbouring_bytes_of_two_blocks) {
    char* own = (char*)out + 2 * t + blockIdx.x;
    *own = 1;
    __syncthreads();
    *own += in[1];
}

VALID(shuffle_whose_absent_lanes_are_dropped) {
    if (t >= 20) return;
    int sum = in[t];
    for (int step = 16; step; step /= 2) {
        int other = __shfl_down_sync(0xfffff, sum, step);
        if (t + step < 20) sum += other;
    }
    if (t == 0) *out = sum;
}
