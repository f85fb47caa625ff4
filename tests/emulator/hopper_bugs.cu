// Right kernels, into each of which a bug can be switched. Never run those on a GPU: some hang.
// "@name kind: text" is at the line that the fault names, and the text is a part of its message.
#include "../support/hopper.cuh"

#define IS(name) (bug == number(#name))
__device__ constexpr u32 number(const char* name) { return *name ? number(name + 1) * 33 + *name : 0; }
#define CHOOSE(name) template <u32 bug> __global__ void name(const u32* in, u32* out)
#define MMA(d, a, b, keep)                                                                                 \
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, " #keep ";" \
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "l"(a), "l"(b) : "memory")
#define PIN_ALL(d) for (u32& x : d) PIN(x)

constexpr int TILE = 2048, STEPS = 6;
FN u64 describe(u32 tile) { return (tile & 0x3FFFF) >> 4 | 8 << 16 | 16ull << 32; }

// A warp loads tiles into two stages, and two warpgroups multiply them.
CHOOSE(pipeline) {
    __shared__ __align__(128) char tiles[2][TILE];
    __shared__ u64 full[2], empty[2];
    for (int s = 0; s < 2 && t == 0; ++s) {
        INIT(at(full + s), IS(count_too_high) ? 2 : 1);
        INIT(at(empty + s), IS(count_of_threads) ? 256 : 2);
    }
    if (!IS(no_barrier_after_init)) __syncthreads();
    if (t == 256) {
        for (int i = 0; i < STEPS; ++i) {
            const u32 s = i % 2, tile = at(tiles[s]), bar = at(full + s), parity = i / 2 % 2 ^ !IS(first_parity);
            if (!IS(no_wait_for_empty)) {
                // @count_of_threads deadlock: for arrivals: the mbarrier at byte 0 of empty needs 256, and gets 2
                // @one_reader_never_arrives deadlock: for arrivals: the mbarrier at byte 0 of empty needs 2, and gets 1
                // @first_parity deadlock: for a phase: the mbarrier at byte 0 of empty has completed 0
                WAIT(at(empty + s), parity);
            }
            const u32 bytes = IS(too_many_bytes) ? 2 * TILE : IS(too_few_bytes) || IS(half_counted) ? TILE / 2 : TILE;
            if (IS(no_expect_tx)) ARRIVE(bar); else EXPECT(bar, bytes);
            // @no_wait_for_empty race: a tile is overwritten before its readers are done
            // @freed_before_wait race: a tile is overwritten before its readers are done
            LOAD(tile, in + i * TILE / 4, IS(half_counted) ? TILE / 2 : TILE, bar);
            if (IS(half_counted)) LOAD(tile + TILE / 2, in, TILE / 2, bar);
        }
    } else if (t < 256) {
        u32 d[4] = {};
        for (int i = 0; i < STEPS; ++i) {
            const u32 s = i % 2, tile = at(tiles[s]);
            // @too_many_bytes deadlock: for bytes: the mbarrier at byte 0 of full expects 4,096 bytes
            // @too_few_bytes deadlock: and copies bring 2,048 (the last at hopper_bugs.cu:
            // @wrong_parity deadlock: for a phase: the mbarrier at byte 0 of full has completed 1, the last unseen
            // @count_too_high deadlock: for arrivals: the mbarrier at byte 0 of full needs 2, and gets 1
            // @no_barrier_after_init bad_mbarrier: with no barrier after its mbarrier.init at
            if (!IS(no_wait_for_full)) WAIT(at(full + s), IS(parity_never_flips) ? 0 : i / 2 % 2 ^ IS(wrong_parity));
            PIN_ALL(d);
            MMA_FENCE;
            // @no_wait_for_full race: a tile is read before it has landed
            // @no_expect_tx race: a tile is read before it has landed
            // @half_counted race: a tile is read before it has landed
            MMA(d, describe(tile), describe(tile), 1);
            if (!IS(no_commit)) MMA_COMMIT;
            if (IS(freed_before_wait)) {
                MMA_WAIT(1);
            } else {
                PIN_ALL(d);
                // @sum_before_wait busy_register: an accumulator is touched before wgmma.wait_group
                if (IS(sum_before_wait)) out[t] = d[1];
                MMA_WAIT(0);
            }
            // @block_barrier_in_one_role deadlock: for threads that never come to its bar.sync
            if (IS(block_barrier_in_one_role)) __syncthreads();
            if (t % 128 == 0 && !(IS(one_reader_never_arrives) && t)) ARRIVE(at(empty + s));
        }
        MMA_WAIT(0);
        PIN_ALL(d);
        // @no_commit busy_register: which no wgmma.commit_group has followed
        out[t] = d[0] + d[3];
    }
}

// Threads fill a tile, multiply it, and store the product in bulk, twice.
CHOOSE(staged) {
    __shared__ __align__(128) u32 tile[TILE / 4], result[128];
    if (t >= 128) return;
    for (int round = 0; round < 2; ++round) {
        if (IS(fence_before_write)) PROXY_FENCE;
        for (int i = t; i < TILE / 4; i += 128) tile[i] = in[round * TILE / 4 + i];
        if (!IS(no_fence_for_wgmma) && !IS(fence_before_write) && !(IS(one_thread_fences) && t)) PROXY_FENCE;
        if (IS(no_fence_after_cp_async))
            RUN("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;", "r"(at(tile + t)), "l"(in + t + 9));
        if (!IS(no_barrier_for_wgmma)) __syncthreads();
        u32 d[4] = {}, a[4] = {in[t], in[t + 1], 3, 4};
        MMA_FENCE;
        // @no_fence_for_wgmma proxy_fence: missing proxy fence: wgmma at byte
        // @fence_before_write proxy_fence: the writer needs fence.proxy.async after that
        // @one_thread_fences proxy_fence: which thread (32, 0, 0) wrote
        MMA(d, describe(at(tile)), describe(at(tile)), 0);
        MMA_COMMIT;
        // @tile_written_during_wgmma race: may read until its wgmma.wait_group
        if (IS(tile_written_during_wgmma) && t == 0) tile[0] = 7;
        MMA_WAIT(0);
        for (int i = 0; i < in[0] % 2 + 2; ++i) {
            // @fragment_written_during_wgmma busy_register: a register of A is overwritten
            asm volatile("add.u32 %0, %0, 5;" : "+r"(a[0]));
            MMA_FENCE;
            asm volatile("wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, 1;"
                         : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                         : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(describe(at(tile))) : "memory");
            MMA_COMMIT;
            if (!IS(fragment_written_during_wgmma) && !IS(wait_leaves_one)) MMA_WAIT(0);
            if (IS(wait_leaves_one)) break;
        }
        if (IS(wait_leaves_one)) MMA_WAIT(1); else MMA_WAIT(0);
        PIN_ALL(d);
        // @wait_leaves_one busy_register: no wait so far covers its group
        // @result_written_during_store race: may read until its cp.async.bulk.wait_group
        result[t] = d[0];
        if (!IS(no_fence_for_store)) PROXY_FENCE;
        __syncthreads();
        if (t == 0) {
            // @no_fence_for_store proxy_fence: missing proxy fence: bulk store at byte 0 of result
            // @misaligned_store misaligned: it must be at a multiple of 16 bytes
            // @odd_size bad_operand: a bulk copy of 500 bytes
            STORE(out + 128 * round + IS(misaligned_store), at(result), IS(odd_size) ? 500 : 512);
            STORES_COMMIT;
            if (!IS(result_written_during_store) && !(IS(store_never_waited_for) && round)) STORES_READ(0);
            if (!IS(stored_data_read_early) && !IS(result_written_during_store) && !round) STORES_DONE;
            // @stored_data_read_early race: only cp.async.bulk.wait_group without .read
            if (!IS(result_written_during_store) && !round) out[300] = out[0];
        }
        __syncthreads();
    }
}

// One block stores two tiles in bulk, and signals each to another block.
CHOOSE(relay) {
    __shared__ __align__(128) u32 tile[2][128];
    volatile u32* flags = out + 512;
    if (blockIdx.x == 1) {
        while (!flags[1]) {}
        // @signal_before_landing race: global-memory race: read at byte
        out[256 + t] = out[t] + out[128 + t];
        return;
    }
    tile[0][t] = tile[1][t] = in[t];
    PROXY_FENCE;
    __syncthreads();
    for (int i = 0; i < 2 && t == 0; ++i) {
        STORE(out + 128 * i, at(tile[i]), 512);
        STORES_COMMIT;
        if (i && !IS(signal_before_landing)) RUN("cp.async.bulk.wait_group 0;");
        else RUN("cp.async.bulk.wait_group 1;");
        __threadfence();
        flags[i] = 1;
    }
    STORES_READ(0);
}

// Two blocks share each tile, half from each, and then read each other's sums.
template <u32 bug>
__global__ void __cluster_dims__(2) pair(const u32* in, u32* out) {
    __shared__ __align__(128) u32 tile[512], sums[288];
    __shared__ u64 full, empty;
    const u32 rank = own_rank(), peer = rank ^ 1;
    if (t == 0) INIT(at(&full), 1);
    if (t == 0) INIT(at(&empty), IS(only_own_readers) ? 1 : 2);
    if (IS(peer_not_started)) __syncthreads(); else CLUSTER_SYNC;
    u32 sum = 0;
    for (int i = 0; i < 3; ++i) {
        if (t == 0) {
            WAIT(at(&empty), i % 2 ^ 1);
            EXPECT(at(&full), IS(only_own_bytes) ? 1024 : 2048);
            // @peer_not_started early_exit: the block of rank 1 may not have started
            // @rank_beyond_cluster bad_operand: the cluster has no block of rank 2
            // @only_own_readers race: a tile is overwritten before its readers are done
            MULTICAST(at(tile + 256 * rank), in + 512 * i + 256 * rank, 1024, at(&full), IS(rank_beyond_cluster) ? 7 : 3);
        }
        WAIT(at(&full), i % 2);
        // @only_own_bytes race: a tile is read before it has landed
        sum += tile[t] + tile[511 - t];
        __syncthreads();
        if (t == 0) ARRIVE(at(&empty));
        // @exit_before_last_arrival early_exit: its cluster still uses its memory
        if (t == 0 && !IS(only_own_readers)) ARRIVE(in_block(at(&empty), peer));
    }
    if (IS(exit_before_last_arrival)) return;
    // @wait_with_no_arrival bad_operand: each barrier.cluster.arrive needs one
    if (IS(wait_with_no_arrival)) RUN("barrier.cluster.wait;");
    sums[t] = sum + rank;
    if (IS(block_barrier_for_cluster)) __syncthreads(); else CLUSTER_SYNC;
    // @exit_while_peer_reads early_exit: its cluster still uses its memory
    // @block_barrier_for_cluster race: sums in the block of rank
    asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(sum) : "r"(in_block(at(sums + t), peer)) : "memory");
    out[288 * rank + t] = sum;
    if (!IS(exit_while_peer_reads)) CLUSTER_SYNC;
}

template <u32 bug>
__global__ void registers(const u32* in, u32* out) {
    if (t < 128) RUN("setmaxnreg.dec.sync.aligned.u32 40;");
    // @too_many_registers deadlock: for registers: setmaxnreg asks for more than other warps give up
    else if (IS(too_many_registers)) RUN("setmaxnreg.inc.sync.aligned.u32 256;");
    else RUN("setmaxnreg.inc.sync.aligned.u32 232;");
    out[t] = in[t];
}
