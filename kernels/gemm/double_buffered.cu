// Every load starts a step before its use: the next tiles while these are multiplied, and the operands for the next k
// while these are. With two sets of tiles, one barrier for each step is enough. Half as many warps now keep the SM
// busy, so each thread has registers for 16 x 8 sums.
#ifndef THREAD_ROWS
#define THREAD_ROWS 16
#endif
#ifndef DEPTH
#define DEPTH 8  // at 16, the unrolled loop is 36 KB of code, and slower
#endif
#include "float_tile.cuh"

constexpr int THREADS_DOWN = ROWS / THREAD_ROWS, THREADS_ACROSS = COLS / THREAD_COLS;

__global__ void __launch_bounds__(THREADS, RESIDENT)
    gemm(const float* a, const float* b, const float* bias, float* c, int m, int n, int k) {
  __shared__ Tiles tiles[2];
  const int tiles_across = (n + COLS - 1) / COLS;
  const int top = blockIdx.x / tiles_across * ROWS, left = blockIdx.x % tiles_across * COLS;
  const int y = threadIdx.x / THREADS_ACROSS, x = threadIdx.x % THREADS_ACROSS;
  Sums<4 * THREADS_DOWN, 4 * THREADS_ACROSS> sums{4 * y, 4 * x};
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
