// The last launch of the unfused steps.
#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK <= 1024, "the most threads of a block");

__global__ void divide(const float* dots, const float* norms, const float* query_norm, float* scores, int n) {
  const size_t row = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (row < n) scores[row] = dots[row] * rsqrtf(norms[row] * *query_norm);
}
