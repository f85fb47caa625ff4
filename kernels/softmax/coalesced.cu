// A block for each row, which it reads three times: for the maximum, for the sum, and to write the result.
#include "row.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__global__ void softmax(const bf16* x, bf16* y, int n) {
  x += size_t(blockIdx.x) * n, y += size_t(blockIdx.x) * n;

  float most = LOWEST;
  for (int i = threadIdx.x; i < n; i += BLOCK) most = fmaxf(most, float(x[i]));
  most = block_max(most);

  float sum = 0;
  for (int i = threadIdx.x; i < n; i += BLOCK) sum += fast_exp(float(x[i]) - most);
  const float scale = 1 / block_sum(sum);

  for (int i = threadIdx.x; i < n; i += BLOCK) y[i] = bf16(fast_exp(float(x[i]) - most) * scale);
}
