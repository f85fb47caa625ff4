// A block for each row, which it reads three times, eight values to a load. n is a multiple of 8.
#include "row.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__global__ void softmax(const Pack* x, Pack* y, int n) {
  const int packs = n / 8;
  x += size_t(blockIdx.x) * packs, y += size_t(blockIdx.x) * packs;
  float values[8];

  float most = LOWEST;
  for (int i = threadIdx.x; i < packs; i += BLOCK) {
    unpack(x[i], values);
    for (float value : values) most = fmaxf(most, value);
  }
  most = block_max(most);

  float sum = 0;
  for (int i = threadIdx.x; i < packs; i += BLOCK) {
    unpack(x[i], values);
    for (float value : values) sum += fast_exp(value - most);
  }
  const float scale = 1 / block_sum(sum);

  for (int i = threadIdx.x; i < packs; i += BLOCK) {
    unpack(x[i], values);
    for (float& value : values) value = fast_exp(value - most) * scale;
    y[i] = pack(values);
  }
}
