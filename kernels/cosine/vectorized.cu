// One warp for each vector, four floats to a load, and LOADS of those before the first is used. d is a multiple of 4.
#include "../common/warp.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
#ifndef LOADS
#define LOADS 6
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__device__ float product(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// Without the bound, ptxas aims at 32 registers, and moves each load down to its use.
__global__ void __launch_bounds__(BLOCK, 1024 / BLOCK)
    cosine(const float4* query, const float4* vectors, float* scores, int n, int d) {
  const size_t row = (size_t(blockIdx.x) * BLOCK + threadIdx.x) / 32;
  if (row >= n) return;
  const int fours = d / 4;
  float dot = 0, norm = 0, query_norm = 0;
  for (int start = threadIdx.x % 32; start < fours; start += 32 * LOADS) {
    float4 v[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; ++i) v[i] = start + 32 * i < fours ? vectors[row * fours + start + 32 * i] : float4{};
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      const float4 q = start + 32 * i < fours ? query[start + 32 * i] : float4{};
      query_norm += product(q, q);
      dot += product(q, v[i]);
      norm += product(v[i], v[i]);
    }
  }
  const float score = warp_sum(dot) * rsqrtf(warp_sum(norm) * warp_sum(query_norm));
  if (threadIdx.x % 32 == 0) scores[row] = score;
}
