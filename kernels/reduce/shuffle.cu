// Each warp sums in its registers, so a block needs one barrier, and one word of shared memory for each warp.
#include "../common/warp.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__global__ void sum(const float* x, float* block_sums, size_t n) {
  __shared__ float partial[BLOCK / 32];
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  float value = i < n ? x[i] : 0.0f;

  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  value = warp_sum(threadIdx.x < BLOCK / 32 ? partial[threadIdx.x] : 0.0f);
  if (threadIdx.x == 0) block_sums[blockIdx.x] = value;
}
