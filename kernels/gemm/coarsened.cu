// A block computes TILE x TILE elements of c from tiles of a and b in shared memory, and a thread
// PER_THREAD x PER_THREAD of them, so that each value it loads feeds PER_THREAD multiplications.
#ifndef TILE
#define TILE 64
#endif
#ifndef PER_THREAD
#define PER_THREAD 4
#endif
#ifndef DEPTH
#define DEPTH 16
#endif
static_assert(TILE % PER_THREAD == 0, "the threads' sums make up the tile");
static_assert(TILE / PER_THREAD <= 32, "a block has at most 1,024 threads");

constexpr int SIDE = TILE / PER_THREAD;  // threads along each side of the block
constexpr int THREADS = SIDE * SIDE;

// Zeros stand in for whatever lies outside the matrix.
template <int ROWS, int COLS>
__device__ void load_tile(float (&tile)[ROWS][COLS], const float* matrix, int top, int left, int rows, int cols) {
#pragma unroll
  for (int first = 0; first < ROWS * COLS; first += THREADS) {
    const unsigned i = first + threadIdx.x;
    const int row = top + i / COLS, col = left + i % COLS;
    if (ROWS * COLS % THREADS == 0 || i < ROWS * COLS)
      tile[i / COLS][i % COLS] = row < rows && col < cols ? matrix[size_t(row) * cols + col] : 0.0f;
  }
}

__global__ void gemm(const float* a, const float* b, const float* bias, float* c, int m, int n, int k) {
  __shared__ __align__(16) float a_tile[TILE][DEPTH], b_tile[DEPTH][TILE];
  const int tiles_across = (n + TILE - 1) / TILE;
  const int top = blockIdx.x / tiles_across * TILE, left = blockIdx.x % tiles_across * TILE;
  // A thread's elements lie SIDE apart, so that its neighbours' lie next to them.
  const int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;

  float sum[PER_THREAD][PER_THREAD] = {};
  for (int start = 0; start < k; start += DEPTH) {
    load_tile(a_tile, a, top, start, m, k);
    load_tile(b_tile, b, start, left, k, n);
    __syncthreads();
#pragma unroll
    for (int d = 0; d < DEPTH; ++d)
#pragma unroll
      for (int i = 0; i < PER_THREAD; ++i)
#pragma unroll
        for (int j = 0; j < PER_THREAD; ++j) sum[i][j] += a_tile[y + i * SIDE][d] * b_tile[d][x + j * SIDE];
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i)
#pragma unroll
    for (int j = 0; j < PER_THREAD; ++j) {
      const int row = top + y + i * SIDE, col = left + x + j * SIDE;
      if (row < m && col < n) c[size_t(row) * n + col] = fmaxf(sum[i][j] + bias[col], 0.0f);
    }
}
