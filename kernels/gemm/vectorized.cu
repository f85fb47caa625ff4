// Every load and store moves 16 bytes. For each k, four loads from shared memory feed a thread's 8 x 8 sums.
#include "float_tile.cuh"

constexpr int THREADS_DOWN = ROWS / THREAD_ROWS, THREADS_ACROSS = COLS / THREAD_COLS;

__global__ void __launch_bounds__(THREADS, RESIDENT)
    gemm(const float* a, const float* b, const float* bias, float* c, int m, int n, int k) {
  __shared__ Tiles tiles;
  const int tiles_across = (n + COLS - 1) / COLS;
  const int top = blockIdx.x / tiles_across * ROWS, left = blockIdx.x % tiles_across * COLS;
  const int y = threadIdx.x / THREADS_ACROSS, x = threadIdx.x % THREADS_ACROSS;
  Sums<4 * THREADS_DOWN, 4 * THREADS_ACROSS> sums{4 * y, 4 * x};
  Loader loader(a, b, top, left, m, n, k);

  for (int remaining = k; remaining > 0; remaining -= DEPTH) {
    if (remaining < k) loader.fetch_next(n);
    loader.store(tiles);
    __syncthreads();
#pragma unroll
    for (int d = 0; d < DEPTH; ++d) sums.add(sums.read(tiles, d));
    __syncthreads();
  }
  sums.finish(bias, c, top, left, m, n);
}
