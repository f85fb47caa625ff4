// One thread asks TMA for whole tiles. It works out the addresses, swizzles, and fills in zeros beyond the edges, so
// the warps are left with ldmatrix and mma. A barrier for each stage counts the bytes as they land.
#include <cuda_fp16.h>

#include "../common/hopper.cuh"
#include "../common/mma.cuh"
#include "../common/panel.cuh"
#include "finish.cuh"

#ifndef STAGES
#define STAGES 3
#endif
static_assert(STAGES >= 2, "one stage is filled while another is read");

constexpr int ROWS = 128, COLS = 128, STEP = 64;  // a block's tile of c, and how much of k a stage holds
constexpr int THREADS = 128;                      // 2 x 2 warps

struct Stage {
  Panel<half, ROWS> a;
  Panel<half, STEP> b[COLS / 64];
};

struct Shared {
  Stage stages[STAGES];  // used as a ring
  Barrier full[STAGES];
};

__global__ void __launch_bounds__(THREADS)
    gemm(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, const float* bias, float* c, int m,
         int n, int k) {
  extern __shared__ Shared shared[];
  auto& stages = shared->stages;
  auto& full = shared->full;
  const int tiles_across = (n + COLS - 1) / COLS, steps = (k + STEP - 1) / STEP;
  const int top = blockIdx.x / tiles_across * ROWS, left = blockIdx.x % tiles_across * COLS;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;

  if (threadIdx.x == 0) {
    for (Barrier& barrier : full) barrier.init(1);
    fence_barrier_init();
  }
  __syncthreads();

  const auto start_loading = [&](unsigned step) {
    if (step < steps && warp == 0 && elect_one()) {
      const unsigned slot = step % STAGES;
      full[slot].arrive_expecting(sizeof(Stage));
      tma_load(&stages[slot].a, a, full[slot], step * STEP, top);
      for (int j = 0; j < COLS / 64; ++j) tma_load(&stages[slot].b[j], b, full[slot], left + 64 * j, step * STEP);
    }
  };
  for (unsigned step = 0; step < STAGES - 1; ++step) start_loading(step);

  float sum[4][8][4] = {};
  for (unsigned step = 0; step < steps; ++step) {
    __syncthreads();  // no warp still reads the stage that is filled next
    start_loading(step + STAGES - 1);
    full[step % STAGES].wait(step / STAGES);
    Stage& stage = stages[step % STAGES];
#pragma unroll
    for (int d = 0; d < STEP; d += 16) {
      unsigned a_part[4][4], b_part[4][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        load_matrices(a_part[i], stage.a.at(warp / 2 * 64 + 16 * i + lane % 16, d + lane / 16 * 8));
        load_matrices_transposed(b_part[i], stage.b[warp % 2].at(d + lane % 16, 16 * i + lane / 16 * 8));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j) mma_fp16(sum[i][j], a_part[i], &b_part[j / 2][j % 2 * 2]);
    }
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) finish(sum[i], bias, c, top + warp / 2 * 64 + 16 * i, left + warp % 2 * 64, m, n);
}
