// A block of 32 x ROWS threads moves a tile of 32 x 32. It turns in shared memory, so writes go along rows too.
#ifndef ROWS
#define ROWS 8
#endif
static_assert(32 % ROWS == 0, "the block covers the tile in whole turns");

__global__ void transpose(const float* a, float* b, int n) {
  __shared__ float tile[32][33];  // each row starts one bank further on, so a column covers all 32
  const size_t top = blockIdx.y * 32, left = blockIdx.x * 32, x = threadIdx.x;
#pragma unroll
  for (int first = 0; first < 32; first += ROWS) {
    const int y = first + threadIdx.y;
    if (top + y < n && left + x < n) tile[y][x] = a[(top + y) * n + left + x];
  }
  __syncthreads();
#pragma unroll
  for (int first = 0; first < 32; first += ROWS) {
    const int y = first + threadIdx.y;
    if (left + y < n && top + x < n) b[(left + y) * n + top + x] = tile[x][y];
  }
}
