// What all the steps share. They define LANES and ROWS, the sides of a block, before they include it.
#pragma once
#include <cuda_bf16.h>

static_assert(LANES * ROWS <= 1024, "the most threads of a block");

using bf16 = __nv_bfloat16;

// The two source steps around a time, and how far it lies from the first to the second.
struct __align__(16) Span {  // one load from shared memory
  int before, after;
  float weight;
};

// By binary search, in as many rounds for one thread as for the next. Outside the source's range of times,
// the nearest end stands in.
__device__ inline Span find_span(const float* times, int steps, float time) {
  int before = 0;
#pragma unroll 1
  for (unsigned left = steps; left > 1; left -= left / 2)
    if (times[before + left / 2] <= time) before += left / 2;
  const int after = min(before + 1, steps - 1);
  const float start = times[before], end = times[after];
  return {before, after, start <= time && time < end ? __fdividef(time - start, end - start) : 0.0f};
}

__device__ inline float blend(float first, float second, float weight) { return first + weight * (second - first); }

__device__ inline bf16 blend(bf16 first, bf16 second, float weight) {
  return bf16(blend(float(first), float(second), weight));
}

// Two features in one word. A bf16 is the upper half of a float.
__device__ inline unsigned blend_pair(unsigned first, unsigned second, float weight) {
  const float low = blend(__uint_as_float(first << 16), __uint_as_float(second << 16), weight);
  const float high = blend(__uint_as_float(first & 0xffff0000), __uint_as_float(second & 0xffff0000), weight);
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return reinterpret_cast<const unsigned&>(pair);
}

// Eight neighbouring features, which one instruction loads or stores.
using Pack = uint4;

__device__ inline Pack blend(Pack first, Pack second, float weight) {
  return {blend_pair(first.x, second.x, weight), blend_pair(first.y, second.y, weight),
          blend_pair(first.z, second.z, weight), blend_pair(first.w, second.w, weight)};
}

// The LANES threads of one target time share out its `count` items.
template <class T>
__device__ void blend_rows(const T* before, const T* after, T* row, int count, float weight) {
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += LANES) row[i] = blend(before[i], after[i], weight);
}

// The whole block blends `count` target times from their spans. `width` counts the items of a row.
template <class T>
__device__ void blend_spans(const T* __restrict__ rows, const Span* spans, T* __restrict__ result, int count,
                            int width) {
  for (int i = threadIdx.x; i < width; i += LANES)
#pragma unroll 2
    for (int target = threadIdx.y; target < count; target += ROWS) {
      const Span span = spans[target];
      result[target * width + i] = blend(rows[span.before * width + i], rows[span.after * width + i], span.weight);
    }
}
