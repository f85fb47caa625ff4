// cp.async fills the next tiles while the tensor cores work on this one. ldmatrix and mma replace the wmma
// calls: their layout is documented, so the sums go straight from registers to c.
#include "../common/mma.cuh"
#include "half_tile.cuh"

#ifndef STAGES
#define STAGES 3
#endif
static_assert(STAGES >= 2, "one stage is filled while another is read");

constexpr int FRAGMENTS = TILE / 2 / 16;  // along each side of a warp's quarter

struct Copy {
  __device__ void operator()(half* to, const half* from) const { copy_async(to, from); }
};

// Bias, relu and one store for two neighbours in a row of c.
__device__ void finish_pair(const float* sum, const float* bias, float* c, int row, int col, int m, int n) {
  if (row >= m || col >= n) return;
  float* to = &c[size_t(row) * n + col];
  if (n % 2 == 0) {
    const float2 shift = *reinterpret_cast<const float2*>(&bias[col]);
    *reinterpret_cast<float2*>(to) = {fmaxf(sum[0] + shift.x, 0.0f), fmaxf(sum[1] + shift.y, 0.0f)};
  } else {
    to[0] = fmaxf(sum[0] + bias[col], 0.0f);
    if (col + 1 < n) to[1] = fmaxf(sum[1] + bias[col + 1], 0.0f);
  }
}

struct Stage {
  Tile<TILE, DEPTH> a_tile;
  Tile<DEPTH, TILE> b_tile;
};

__global__ void __launch_bounds__(THREADS)
    gemm(const half* a, const half* b, const float* bias, float* c, int m, int n, int k) {
  extern __shared__ Stage stages[];  // STAGES of them, used as a ring
  const int tiles_across = (n + TILE - 1) / TILE;
  const int top = blockIdx.x / tiles_across * TILE, left = blockIdx.x % tiles_across * TILE;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int y = warp / 2 * (TILE / 2), x = warp % 2 * (TILE / 2);

  // Past the end, an empty group keeps the count of groups in flight the same.
  const auto start_loading = [&](unsigned step) {
    if (step * DEPTH < k) {
      load_tile(stages[step % STAGES].a_tile, a, top, step * DEPTH, m, k, Copy());
      load_tile(stages[step % STAGES].b_tile, b, step * DEPTH, left, k, n, Copy());
    }
    commit_copies();
  };
  for (unsigned step = 0; step < STAGES - 1; ++step) start_loading(step);

  float sum[FRAGMENTS][2 * FRAGMENTS][4] = {};
  for (unsigned step = 0; step * DEPTH < k; ++step) {
    wait_for_copies<STAGES - 2>();
    // Every thread's copies for this step have landed, and none still reads the stage that is filled next.
    __syncthreads();
    start_loading(step + STAGES - 1);
    const Stage& stage = stages[step % STAGES];
#pragma unroll
    for (int d = 0; d < DEPTH; d += 16) {
      unsigned a_part[FRAGMENTS][4], b_part[FRAGMENTS][4];
#pragma unroll
      for (int i = 0; i < FRAGMENTS; ++i) {
        load_matrices(a_part[i], &stage.a_tile.at[y + 16 * i + lane % 16][d + lane / 16 * 8]);
        load_matrices_transposed(b_part[i], &stage.b_tile.at[d + lane % 16][x + 16 * i + lane / 16 * 8]);
      }
#pragma unroll
      for (int i = 0; i < FRAGMENTS; ++i)
#pragma unroll
        for (int j = 0; j < 2 * FRAGMENTS; ++j) mma_fp16(sum[i][j], a_part[i], &b_part[j / 2][j % 2 * 2]);
    }
  }

#pragma unroll
  for (int i = 0; i < FRAGMENTS; ++i)
#pragma unroll
    for (int j = 0; j < 2 * FRAGMENTS; ++j) {
      const int row = top + y + 16 * i + lane / 4, col = left + x + 8 * j + lane % 4 * 2;
      finish_pair(&sum[i][j][0], bias, c, row, col, m, n);
      finish_pair(&sum[i][j][2], bias, c, row + 8, col, m, n);
    }
}
