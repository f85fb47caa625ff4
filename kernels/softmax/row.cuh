// What all the steps share.
#pragma once
#include <cuda_bf16.h>

#include "../common/warp.cuh"

using bf16 = __nv_bfloat16;

// Where a maximum starts. From -infinity, a thread whose values are all masked would compute exp(NaN).
constexpr float LOWEST = -3.4e38f;

// exp(x) * 2^shift, in two instructions. __expf takes three more, to keep results under 1e-38.
__device__ inline float fast_exp(float x, float shift = 0) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(fmaf(x, 1.44269504f, shift)));
  return power;
}

// Eight neighbouring values, which one instruction loads or stores.
using Pack = uint4;

// A bf16 is the upper half of a float.
__device__ inline void unpack(Pack eight, float (&values)[8]) {
  const unsigned words[] = {eight.x, eight.y, eight.z, eight.w};
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
}

__device__ inline Pack pack(const float (&values)[8]) {
  unsigned words[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(values[2 * i], values[2 * i + 1]);
    words[i] = reinterpret_cast<const unsigned&>(pair);
  }
  return {words[0], words[1], words[2], words[3]};
}

// Over the whole block, in every thread. A kernel may call each of these once.
__device__ inline float block_max(float value) {
  __shared__ float of_warp[32];
  value = warp_max(value);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_max(threadIdx.x % 32 < blockDim.x / 32 ? of_warp[threadIdx.x % 32] : LOWEST);
}

__device__ inline float block_sum(float value) {
  __shared__ float of_warp[32];
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_sum(threadIdx.x % 32 < blockDim.x / 32 ? of_warp[threadIdx.x % 32] : 0.0f);
}

// Of some values: their maximum, and the sum of exp(value - maximum). Two of these merge in any order.
struct __align__(8) Total {
  float most, sum;

  __device__ float sum_from(float larger) const { return sum * fast_exp(most - larger); }
};

__device__ inline Total warp_total(Total own) {
  const float most = warp_max(own.most);
  return {most, warp_sum(own.sum_from(most))};
}

__device__ inline Total block_total(Total own) {
  __shared__ Total of_warp[32];
  own = warp_total(own);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = own;
  __syncthreads();
  return warp_total(threadIdx.x % 32 < blockDim.x / 32 ? of_warp[threadIdx.x % 32] : Total{LOWEST, 0});
}

// A warp merges any number of them.
__device__ inline Total merge(const Total* totals, int count) {
  Total some = {LOWEST, 0};
#pragma unroll 1
  for (int i = threadIdx.x % 32; i < count; i += 32) {
    const Total next = totals[i];
    const float most = fmaxf(some.most, next.most);
    some = {most, some.sum_from(most) + next.sum_from(most)};
  }
  return warp_total(some);
}

// A thread's share of a row: every 32nd pack of its warp's stretch. They stay packed, and each exponential
// is taken twice: that halves the registers, and so doubles the bytes that an SM has in flight.
template <int COUNT>
struct Held {
  Pack packs[COUNT];
  int first, end;

  // `thread` counts those of the row, which has `end` packs.
  __device__ Held(int thread, int end) : first(thread / 32 * 32 * COUNT + thread % 32), end(end) {}

  __device__ Total load(const Pack* x) {
    constexpr unsigned MASKED = 0xff80ff80;  // -infinity, twice
#pragma unroll
    for (int p = 0; p < COUNT; ++p) {
      packs[p] = make_uint4(MASKED, MASKED, MASKED, MASKED);
      if (32 * p < end - first) packs[p] = x[size_t(first) + 32 * p];
    }
    const auto* pairs = reinterpret_cast<const __nv_bfloat162*>(packs);
    __nv_bfloat162 most = pairs[0];
#pragma unroll
    for (int i = 1; i < 4 * COUNT; ++i) most = __hmax2(most, pairs[i]);

    Total own = {fmaxf(fmaxf(__low2float(most), __high2float(most)), LOWEST), 0};
#pragma unroll
    for (int i = 0; i < 4 * COUNT; ++i)
      own.sum += fast_exp(__low2float(pairs[i]) - own.most) + fast_exp(__high2float(pairs[i]) - own.most);
    return own;
  }

  __device__ void store(Pack* y, Total row) const {
    const float shift = -__log2f(row.sum);  // divides by the sum
#pragma unroll
    for (int p = 0; p < COUNT; ++p) {
      float values[8];
      unpack(packs[p], values);
      for (float& value : values) value = fast_exp(value - row.most, shift);
      if (32 * p < end - first) y[size_t(first) + 32 * p] = pack(values);
    }
  }
};
