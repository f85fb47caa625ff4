// A block for each set. A thread averages a row of the set, then takes a row of the matrix.
#ifndef BLOCK
#define BLOCK 512
#endif
static_assert(BLOCK <= 1024, "the most threads of a block");

__global__ void avg_matvec(const float* x, const float* matrix, float* y, int n, int l, int m) {
  extern __shared__ float mean[];
  for (size_t set = blockIdx.x; set < n; set += gridDim.x) {
    for (int row = threadIdx.x; row < l; row += BLOCK) {
      float sum = 0;
      for (int i = 0; i < m; ++i) sum += x[(set * l + row) * m + i];
      mean[row] = sum / m;
    }
    __syncthreads();
    for (int row = threadIdx.x; row < l; row += BLOCK) {
      float sum = 0;
      for (int i = 0; i < l; ++i) sum += matrix[size_t(row) * l + i] * mean[i];
      y[set * l + row] = sum;
    }
    __syncthreads();
  }
}
