// One warp for each vector, so neighbouring threads read neighbouring floats.
#include "../common/warp.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__global__ void dot_products(const float* query, const float* vectors, float* dots, int n, int d) {
  const size_t row = (size_t(blockIdx.x) * BLOCK + threadIdx.x) / 32;
  if (row >= n) return;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < d; i += 32) sum += query[i] * vectors[row * d + i];
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) dots[row] = sum;
}

__global__ void squared_norms(const float* vectors, float* norms, int n, int d) {
  const size_t row = (size_t(blockIdx.x) * BLOCK + threadIdx.x) / 32;
  if (row >= n) return;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < d; i += 32) sum += vectors[row * d + i] * vectors[row * d + i];
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) norms[row] = sum;
}
