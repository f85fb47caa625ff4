// A block sums its elements in pairs, and stores one number. A second launch, of tree.cu, adds those up.
#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK <= 1024 && (BLOCK & (BLOCK - 1)) == 0, "the tree halves the block");

__global__ void sum(const float* x, float* block_sums, size_t n) {
  __shared__ float partial[BLOCK];
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  partial[threadIdx.x] = i < n ? x[i] : 0.0f;
  // The threads that still work are spread over all the warps.
  for (int distance = 1; distance < BLOCK; distance *= 2) {
    __syncthreads();
    if (threadIdx.x % (2 * distance) == 0) partial[threadIdx.x] += partial[threadIdx.x + distance];
  }
  if (threadIdx.x == 0) block_sums[blockIdx.x] = partial[0];
}
