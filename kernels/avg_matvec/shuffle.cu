// A block for each set. A warp averages a row of the set, then takes a row of the matrix.
#include "../common/warp.cuh"

#ifndef BLOCK
#define BLOCK 512
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__global__ void avg_matvec(const float* x, const float* matrix, float* y, int n, int l, int m) {
  extern __shared__ float mean[];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  for (size_t set = blockIdx.x; set < n; set += gridDim.x) {
    for (int row = warp; row < l; row += BLOCK / 32) {
      float sum = 0;
      for (int i = lane; i < m; i += 32) sum += x[(set * l + row) * m + i];
      sum = warp_sum(sum);
      if (lane == 0) mean[row] = sum / m;
    }
    __syncthreads();
    for (int row = warp; row < l; row += BLOCK / 32) {
      float sum = 0;
      for (int i = lane; i < l; i += 32) sum += matrix[size_t(row) * l + i] * mean[i];
      sum = warp_sum(sum);
      if (lane == 0) y[set * l + row] = sum;
    }
    __syncthreads();
  }
}
