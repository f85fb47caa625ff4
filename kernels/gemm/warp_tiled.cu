// A warp's threads form a compact tile of 4 x 8, not two long rows, so they share more of what they read.
#ifndef THREAD_ROWS
#define THREAD_ROWS 16
#endif
#ifndef DEPTH
#define DEPTH 8  // at 16, the unrolled loop is 36 KB of code, and slower
#endif
#include "float_tile.cuh"

constexpr int WARP_ROWS = 4 * THREAD_ROWS, WARP_COLS = 8 * THREAD_COLS, WARPS_ACROSS = COLS / WARP_COLS;
static_assert(ROWS % WARP_ROWS == 0 && COLS % WARP_COLS == 0, "the warps' tiles make up the block's");

__global__ void __launch_bounds__(THREADS, RESIDENT)
    gemm(const float* a, const float* b, const float* bias, float* c, int m, int n, int k) {
  __shared__ Tiles tiles[2];
  const int tiles_across = (n + COLS - 1) / COLS;
  const int top = blockIdx.x / tiles_across * ROWS, left = blockIdx.x % tiles_across * COLS;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  // Each four lanes make a square. Shared memory serves 16-byte loads in half the passes where such pairs read the
  // same.
  const int y = lane / 16 * 2 + lane % 2, x = lane / 2 % 8;
  Sums<4 * 4, 4 * 8> sums{warp / WARPS_ACROSS * WARP_ROWS + 4 * y, warp % WARPS_ACROSS * WARP_COLS + 4 * x};
  Loader loader(a, b, top, left, m, n, k);

  loader.store(tiles[0]);
  if (k > DEPTH) loader.fetch_next(n);
  __syncthreads();
  Operands operands = sums.read(tiles[0], 0);
  for (int remaining = k, now = 0; remaining > 0; remaining -= DEPTH, now ^= 1) {
#pragma unroll
    for (int d = 1; d <= DEPTH; ++d) {
      if (d == DEPTH) {
        loader.store(tiles[now ^ 1]);
        // Before the barrier, or the compiler would put these loads off until just before their use.
        if (remaining > 2 * DEPTH) loader.fetch_next(n);
        __syncthreads();
      }
      const Operands next = sums.read(tiles[d < DEPTH ? now : now ^ 1], d % DEPTH);
      sums.add(operands);
      operands = next;
    }
  }
  sums.finish(bias, c, top, left, m, n);
}
