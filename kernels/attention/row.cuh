// A row of q, k, v or o, spread over a warp.
#pragma once
#include "../common/warp.cuh"
#include "problem.cuh"

struct alignas(8) Part {
  static constexpr int SIZE = D / 32;
  bf16 at[SIZE];
};

__device__ inline Part& part_of(bf16* matrix, size_t row) {
  return reinterpret_cast<Part*>(&matrix[row * D])[threadIdx.x % 32];
}

__device__ inline Part part_of(const bf16* matrix, size_t row) {
  return reinterpret_cast<const Part*>(&matrix[row * D])[threadIdx.x % 32];
}

__device__ inline float score(const Part& query, const Part& key) {
  float sum = 0;
  for (int i = 0; i < Part::SIZE; ++i) sum += float(query.at[i]) * float(key.at[i]);
  return warp_sum(sum) * SCALE;
}
