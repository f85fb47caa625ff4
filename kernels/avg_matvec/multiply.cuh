// y = means * transposed(matrix), tiled as in gemm's coarsened step: 16 x 16 threads with 4 x 4 sums each.
#pragma once

constexpr int SIDE = 16, PER_THREAD = 4, TILE = SIDE * PER_THREAD;

// One tile of y, from the terms [begin, end) of each sum. Past the first term, it adds to what y holds.
__device__ inline void multiply_tile(const float* means, const float* matrix, float* y, int n, int l, int set_tile,
                                     int row_tile, int begin, int end) {
  // Padded by 16 bytes, so that loads of four floats from neighbouring rows fall in different banks.
  __shared__ __align__(16) float mean_tile[TILE][SIDE + 4], matrix_tile[TILE][SIDE + 4];
  const int first_set = set_tile * TILE, first_row = row_tile * TILE;
  const int across = threadIdx.x, down = threadIdx.y;

  float sum[PER_THREAD][PER_THREAD] = {};
  for (int start = begin; start < end; start += SIDE) {
#pragma unroll
    for (int i = 0; i < PER_THREAD; ++i) {
      const int r = down + i * SIDE, col = start + across;
      mean_tile[r][across] = first_set + r < n && col < end ? means[size_t(first_set + r) * l + col] : 0.0f;
      matrix_tile[r][across] = first_row + r < l && col < end ? matrix[size_t(first_row + r) * l + col] : 0.0f;
    }
    __syncthreads();
#pragma unroll 1  // or it spills in 64 registers
    for (int quad = 0; quad < SIDE / 4; ++quad)
#pragma unroll
      for (int i = 0; i < PER_THREAD; ++i)
#pragma unroll
        for (int j = 0; j < PER_THREAD; ++j)
#pragma unroll
          for (int d = 4 * quad; d < 4 * quad + 4; ++d)
            sum[i][j] += mean_tile[down + i * SIDE][d] * matrix_tile[across + j * SIDE][d];
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i)
#pragma unroll
    for (int j = 0; j < PER_THREAD; ++j) {
      const int set = first_set + down + i * SIDE, row = first_row + across + j * SIDE;
      const size_t at = size_t(set) * l + row;
      if (set < n && row < l) y[at] = sum[i][j] + (begin > 0 ? y[at] : 0.0f);
    }
}
