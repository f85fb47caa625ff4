// A block of 32 x ROWS threads moves a tile of 32 x 32. It reads along rows, so it writes down columns.
#ifndef ROWS
#define ROWS 8
#endif
static_assert(32 % ROWS == 0, "the block covers the tile in whole turns");

__global__ void transpose(const float* a, float* b, int n) {
  const size_t top = blockIdx.y * 32, left = blockIdx.x * 32, x = threadIdx.x;
#pragma unroll
  for (int first = 0; first < 32; first += ROWS) {
    const int y = first + threadIdx.y;
    if (top + y < n && left + x < n) b[(left + x) * n + top + y] = a[(top + y) * n + left + x];
  }
}
