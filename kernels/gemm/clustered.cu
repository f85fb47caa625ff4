// The blocks of a cluster take tiles one above the other, which need the same tile of b. Each loads a part of it for
// all, by multicast, so a pair reads a third less from L2. A stage is empty once every block has read its copy.
#include "../common/wgmma.cuh"
#include "finish.cuh"
#include "order.cuh"

#ifndef STAGES
#define STAGES 4
#endif
static_assert(STAGES >= 2, "one stage is filled while another is read");

constexpr int ROWS = 128, COLS = 256, STEP = 64;  // a block's tile of c, and how much of k a stage holds
constexpr int CLUSTER = 2;                        // blocks
constexpr int CONSUMERS = ROWS / 64;              // warpgroups
constexpr int THREADS = CONSUMERS * WARPGROUP + 32;

struct Stage {
  Panel<half, ROWS> a;
  Panel<half, STEP> b[COLS / 64];
};

struct Shared {
  Stage stages[STAGES];  // used as a ring
  Barrier full[STAGES], empty[STAGES];
};

__global__ void __launch_bounds__(THREADS) __cluster_dims__(CLUSTER)
    gemm(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, const float* bias, float* c, int m,
         int n, int k) {
  extern __shared__ Shared shared[];
  auto& stages = shared->stages;
  auto &full = shared->full, &empty = shared->empty;
  const Order<CLUSTER * ROWS, COLS> order(m, n);
  const int steps = (k + STEP - 1) / STEP;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, group = warpgroup_index(), rank = cluster_rank();

  if (threadIdx.x == 0) {
    for (Barrier& barrier : full) barrier.init(1);
    for (Barrier& barrier : empty) barrier.init(CLUSTER * CONSUMERS * 4);  // one arrival for each warp
    fence_barrier_init();
  }
  cluster_sync();

  unsigned turn = 0;  // steps so far, over all tiles
  if (group == CONSUMERS) {
    if (!elect_one()) return;
    for (int tile = blockIdx.x / CLUSTER; tile < order.tiles(); tile += gridDim.x / CLUSTER) {
      const auto [top, left] = order[tile];
      for (int step = 0; step < steps; ++step, ++turn) {
        const unsigned slot = turn % STAGES;
        empty[slot].wait(turn / STAGES - 1);
        full[slot].arrive_expecting(sizeof(Stage));
        tma_load(&stages[slot].a, a, full[slot], step * STEP, top + rank * ROWS);
        for (int j = rank; j < COLS / 64; j += CLUSTER)
          tma_multicast(&stages[slot].b[j], b, full[slot], (1 << CLUSTER) - 1, left + 64 * j, step * STEP);
      }
    }
    // The block must stay until the others have made their last arrivals at its barriers.
    for (int i = 0; i < STAGES; ++i, ++turn) empty[turn % STAGES].wait(turn / STAGES - 1);
  } else {
    const auto release = [&](unsigned turn) {
      if (lane < CLUSTER) empty[turn % STAGES].arrive_in_block(lane);
    };
    float sum[COLS / 8][4];
    for (int tile = blockIdx.x / CLUSTER; tile < order.tiles(); tile += gridDim.x / CLUSTER) {
      const auto [top, left] = order[tile];
      for (int step = 0; step < steps; ++step, ++turn) {
        full[turn % STAGES].wait(turn / STAGES);
        Stage& stage = stages[turn % STAGES];
        wgmma_begin(sum);
#pragma unroll
        for (int d = 0; d < STEP; d += 16)
          wgmma_fp16<K_BY_N>(sum, operand(stage.a, 64 * group, d), operand(stage.b[0], d, 0), step > 0 || d > 0);
        wgmma_commit();
        wgmma_wait<1>();  // for the step before this one
        if (step > 0) release(turn - 1);
      }
      wgmma_wait<0>(sum);
      release(turn - 1);
      finish(sum, bias, c, top + rank * ROWS + 16 * warp, left, m, n);
    }
  }
}
