// Every thread adds its element to the total, so all of them queue at one address.
#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK <= 1024, "the most threads of a block");

__global__ void sum(const float* x, float* total, size_t n) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i < n) atomicAdd(total, x[i]);
}
