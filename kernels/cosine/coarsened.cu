// One warp for ROWS vectors, which share each load of the query, and four floats to a load.
#include "../common/warp.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
#ifndef ROWS
#define ROWS 4
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__device__ float product(float a, float b) { return a * b; }
__device__ float product(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// `d` counts items of the type T.
template <class T>
__device__ void score_rows(const T* query, const T* vectors, float* scores, int n, int d) {
  const size_t first = (size_t(blockIdx.x) * BLOCK + threadIdx.x) / 32 * ROWS;
  if (first >= n) return;
  float dot[ROWS] = {}, norm[ROWS] = {}, query_norm = 0;
  for (int i = threadIdx.x % 32; i < d; i += 32) {
    const T q = query[i];
    query_norm += product(q, q);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const T v = vectors[min(first + r, size_t(n - 1)) * d + i];
      dot[r] += product(q, v);
      norm[r] += product(v, v);
    }
  }
  query_norm = warp_sum(query_norm);
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    const float score = warp_sum(dot[r]) * rsqrtf(warp_sum(norm[r]) * query_norm);
    if (threadIdx.x % 32 == 0 && first + r < n) scores[first + r] = score;
  }
}

__global__ void cosine(const float* query, const float* vectors, float* scores, int n, int d) {
  // Only then does every vector start on 16 bytes.
  if (d % 4 == 0)
    score_rows(reinterpret_cast<const float4*>(query), reinterpret_cast<const float4*>(vectors), scores, n, d / 4);
  else
    score_rows(query, vectors, scores, n, d);
}
