// A block for each row, which it reads twice: the sum is rescaled whenever the maximum grows. n is a multiple of 8.
#include "row.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__global__ void softmax(const Pack* x, Pack* y, int n) {
  const int packs = n / 8;
  x += size_t(blockIdx.x) * packs, y += size_t(blockIdx.x) * packs;
  float values[8];

  Total own = {LOWEST, 0};
  for (int i = threadIdx.x; i < packs; i += BLOCK) {
    unpack(x[i], values);
    float most = own.most;
    for (float value : values) most = fmaxf(most, value);
    own = {most, own.sum_from(most)};
    for (float value : values) own.sum += fast_exp(value - most);
  }
  const Total row = block_total(own);
  const float scale = 1 / row.sum;

  for (int i = threadIdx.x; i < packs; i += BLOCK) {
    unpack(x[i], values);
    for (float& value : values) value = fast_exp(value - row.most) * scale;
    y[i] = pack(values);
  }
}
