// One thread for each vector, so neighbouring threads read a whole vector apart.
#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK <= 1024, "the most threads of a block");

__global__ void dot_products(const float* query, const float* vectors, float* dots, int n, int d) {
  const size_t row = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (row >= n) return;
  float sum = 0;
  for (int i = 0; i < d; ++i) sum += query[i] * vectors[row * d + i];
  dots[row] = sum;
}

__global__ void squared_norms(const float* vectors, float* norms, int n, int d) {
  const size_t row = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (row >= n) return;
  float sum = 0;
  for (int i = 0; i < d; ++i) sum += vectors[row * d + i] * vectors[row * d + i];
  norms[row] = sum;
}
