// All the averages first, then one product of all the means with the matrix, which is no longer read for each set.
#include "../common/warp.cuh"
#include "multiply.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

// A warp for each row of each set.
__global__ void average(const float* x, float* means, int n, int l, int m) {
  const size_t row = (size_t(blockIdx.x) * BLOCK + threadIdx.x) / 32;
  const int lane = threadIdx.x % 32;
  if (row >= size_t(n) * l) return;
  float sum = 0;
  for (int i = lane; i < m; i += 32) sum += x[row * m + i];
  sum = warp_sum(sum);
  if (lane == 0) means[row] = sum / m;
}

__global__ void multiply(const float* means, const float* matrix, float* y, int n, int l) {
  multiply_tile(means, matrix, y, n, l, blockIdx.x, blockIdx.y, 0, l);
}
