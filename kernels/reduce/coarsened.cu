// Each thread first sums many elements by itself, four to a load, so the block's tree is paid for rarely.
// With so few blocks, an atomic for each is cheaper than a second launch.
#include "../common/warp.cuh"

#ifndef BLOCK
#define BLOCK 512
#endif
#ifndef PER_THREAD
#define PER_THREAD 16
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");
constexpr int LOADS = (PER_THREAD + 3) / 4;

__global__ void sum(const float* x, float* total, size_t n) {
  __shared__ float partial[BLOCK / 32];
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  float value = i < n % 4 ? x[n - 1 - i] : 0.0f;  // what the groups of four leave over
  // A block takes one stretch of x, so that blocks which run together read the same pages of DRAM.
  float4 fours[LOADS] = {};
#pragma unroll
  for (int load = 0; load < LOADS; ++load) {
    const size_t group = (size_t(blockIdx.x) * LOADS + load) * BLOCK + threadIdx.x;
    if (group < n / 4) fours[load] = reinterpret_cast<const float4*>(x)[group];
  }
  for (const float4 four : fours) value += (four.x + four.y) + (four.z + four.w);

  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  value = warp_sum(threadIdx.x < BLOCK / 32 ? partial[threadIdx.x] : 0.0f);
  if (threadIdx.x == 0) atomicAdd(total, value);
}
