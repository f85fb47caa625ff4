// A block for each row, which it reads once and holds in registers, PER_THREAD values to a thread.
// The block has as many warps as that takes. n is a multiple of 8.
#include "row.cuh"

#ifndef PER_THREAD
#define PER_THREAD 32
#endif
static_assert(PER_THREAD % 8 == 0, "a thread holds whole packs");

__global__ void __launch_bounds__(1024) softmax(const Pack* x, Pack* y, int n) {
  const int packs = n / 8;
  x += size_t(blockIdx.x) * packs, y += size_t(blockIdx.x) * packs;
  Held<PER_THREAD / 8> held(threadIdx.x, packs);
  const Total row = block_total(held.load(x));
  held.store(y, row);
}
