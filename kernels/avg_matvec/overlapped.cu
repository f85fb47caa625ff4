// The product needs no DRAM and the averages need little else, so most of the product shares a launch with the last
// averages. m is a multiple of 4. Every block is SIDE x SIDE.
#include "../common/warp.cuh"
#include "multiply.cuh"

constexpr int WARPS = SIDE * SIDE / 32;
constexpr int IN_FLIGHT = 8;  // loads of a thread: the product's registers leave room for few warps

// A warp for each of the rows [begin, end) of each set.
__device__ void average_rows(const float4* x, float* means, int n, int l, int m, int block, int begin, int end) {
  const int thread = threadIdx.y * SIDE + threadIdx.x, warp = block * WARPS + thread / 32, count = end - begin;
  if (warp >= n * count) return;
  const size_t row = size_t(warp / count) * l + begin + warp % count;
  x += row * (m / 4);
  float sum = 0;
  for (int start = thread % 32; start < m / 4; start += 32 * IN_FLIGHT) {
    float4 fours[IN_FLIGHT] = {};
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i)
      if (start + 32 * i < m / 4) fours[i] = x[start + 32 * i];
    for (const float4 four : fours) sum += (four.x + four.y) + (four.z + four.w);
  }
  sum = warp_sum(sum);
  if (thread % 32 == 0) means[row] = sum / m;
}

// The three launches part the rows of each set at `cut`.
__global__ void average(const float4* x, float* means, int n, int l, int m, int cut) {
  average_rows(x, means, n, l, m, blockIdx.x, 0, cut);
}

__global__ void __launch_bounds__(SIDE * SIDE, 4)
    multiply_and_average(const float4* x, float* means, const float* matrix, float* y, int n, int l, int m, int cut) {
  const int across = (l + TILE - 1) / TILE, tiles = across * ((n + TILE - 1) / TILE);
  if (blockIdx.x < tiles) multiply_tile(means, matrix, y, n, l, blockIdx.x / across, blockIdx.x % across, 0, cut);
  else average_rows(x, means, n, l, m, blockIdx.x - tiles, cut, l);
}

__global__ void multiply_rest(const float* means, const float* matrix, float* y, int n, int l, int cut) {
  multiply_tile(means, matrix, y, n, l, blockIdx.x, blockIdx.y, cut, l);
}
