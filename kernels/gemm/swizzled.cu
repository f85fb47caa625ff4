// Tiles of 128 x 128 halve the traffic from L2, and a warp's 64 x 64 sums halve that from shared memory. They are
// swizzled, not padded, so that three stages fit in the 99 KB of the smaller GPUs. n and k are multiples of 8.
#include <cuda_fp16.h>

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

// Zeros stand in for whatever lies outside the matrix.
template <int HEIGHT>
__device__ void load(Panel<half, HEIGHT>& panel, const half* matrix, int top, int left, int rows, int cols) {
  const int y = threadIdx.x / 8, x = threadIdx.x % 8 * 8;
  const half* from = &matrix[size_t(top + y) * cols + left + x];
#pragma unroll
  for (int i = 0; i < HEIGHT; i += THREADS / 8)
    copy_async(panel.at(y, x) + i * 64, from + size_t(i) * cols, top + y + i < rows && left + x < cols);
}

__global__ void __launch_bounds__(THREADS)
    gemm(const half* a, const half* b, const float* bias, float* c, int m, int n, int k) {
  extern __shared__ Stage stages[];  // STAGES of them, used as a ring
  const int tiles_across = (n + COLS - 1) / COLS, steps = (k + STEP - 1) / STEP;
  const int top = blockIdx.x / tiles_across * ROWS, left = blockIdx.x % tiles_across * COLS;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;

  // Past the end, an empty group keeps the count of groups in flight the same.
  const auto start_loading = [&](unsigned step) {
    if (step < steps) {
      Stage& stage = stages[step % STAGES];
      load(stage.a, a, top, step * STEP, m, k);
      for (int j = 0; j < COLS / 64; ++j) load(stage.b[j], b, step * STEP, left + 64 * j, k, n);
    }
    commit_copies();
  };
  for (unsigned step = 0; step < STAGES - 1; ++step) start_loading(step);

  float sum[4][8][4] = {};
  for (unsigned step = 0; step < steps; ++step) {
    wait_for_copies<STAGES - 2>();
    // Every thread's copies for this step have landed, and none still reads the stage that is filled next.
    __syncthreads();
    start_loading(step + STAGES - 1);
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
