// One warp for each vector, which it reads once for both the dot product and the norm.
#include "../common/warp.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");

__global__ void cosine(const float* query, const float* vectors, float* scores, int n, int d) {
  const size_t row = (size_t(blockIdx.x) * BLOCK + threadIdx.x) / 32;
  if (row >= n) return;
  float dot = 0, norm = 0, query_norm = 0;
  for (int i = threadIdx.x % 32; i < d; i += 32) {
    const float q = query[i], v = vectors[row * d + i];
    query_norm += q * q;
    dot += q * v;
    norm += v * v;
  }
  const float score = warp_sum(dot) * rsqrtf(warp_sum(norm) * warp_sum(query_norm));
  if (threadIdx.x % 32 == 0) scores[row] = score;
}
