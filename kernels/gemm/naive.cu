// One thread for each element of c. Bias and relu follow in launches of their own (epilogue.cu).
#ifndef TILE
#define TILE 16
#endif
static_assert(TILE <= 32, "a block has at most 1,024 threads");

__global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
  // The grid is flat because its y stops at 65,535.
  const int tiles_across = (n + TILE - 1) / TILE;
  // Neighbouring threads take neighbouring rows, so their addresses lie a whole row apart.
  const size_t row = blockIdx.x / tiles_across * TILE + threadIdx.x;
  const size_t col = blockIdx.x % tiles_across * TILE + threadIdx.y;
  if (row >= m || col >= n) return;

  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[size_t(i) * n + col];
  c[row * n + col] = sum;
}
