// A thread for each row, which it reads three times: for the maximum, for the sum, and to write the result.
#include "row.cuh"

#ifndef BLOCK
#define BLOCK 64
#endif
static_assert(BLOCK <= 1024, "the most threads of a block");

__global__ void softmax(const bf16* x, bf16* y, int m, int n) {
  const size_t row = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (row >= m) return;
  x += row * n, y += row * n;

  float most = LOWEST;
  for (int i = 0; i < n; ++i) most = fmaxf(most, float(x[i]));

  float sum = 0;
  for (int i = 0; i < n; ++i) sum += fast_exp(float(x[i]) - most);
  const float scale = 1 / sum;

  for (int i = 0; i < n; ++i) y[i] = bf16(fast_exp(float(x[i]) - most) * scale);
}
