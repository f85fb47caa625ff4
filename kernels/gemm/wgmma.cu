// Each of two warpgroups multiplies 64 x 256 of c with wgmma, which reads the tiles straight from shared memory.
// No operand passes through registers, so those hold a tile that is twice as wide.
#include "../common/wgmma.cuh"
#include "finish.cuh"

#ifndef STAGES
#define STAGES 4
#endif
static_assert(STAGES >= 2, "one stage is filled while another is read");

constexpr int ROWS = 128, COLS = 256, STEP = 64;  // a block's tile of c, and how much of k a stage holds
constexpr int THREADS = ROWS / 64 * WARPGROUP;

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
  const int warp = threadIdx.x / 32, group = warpgroup_index();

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

  float sum[COLS / 8][4];
  for (unsigned step = 0; step < steps; ++step) {
    __syncthreads();  // no warp still reads the stage that is filled next
    start_loading(step + STAGES - 1);
    full[step % STAGES].wait(step / STAGES);
    Stage& stage = stages[step % STAGES];
    wgmma_begin(sum);
#pragma unroll
    for (int d = 0; d < STEP; d += 16)
      wgmma_fp16<K_BY_N>(sum, operand(stage.a, 64 * group, d), operand(stage.b[0], d, 0), step > 0 || d > 0);
    wgmma_commit();
    wgmma_wait<0>(sum);
  }
  finish(sum, bias, c, top + 16 * warp, left, m, n);
}
