// o = softmax(q · kᵀ / √D) · v for each head, where all four are n x D. With CAUSAL, a query sees no later key.
#pragma once
#include <cuda_bf16.h>

#include <cmath>

#ifndef CAUSAL
#define CAUSAL 0
#endif

using bf16 = __nv_bfloat16;

constexpr int D = 128;
constexpr float SCALE = M_LOG2E / (8 * M_SQRT2);  // 1 / √D, and the change to base 2, which the hardware has

// How many keys the queries before `end` see.
__device__ inline int keys_seen(int end, int n) { return CAUSAL ? min(end, n) : n; }

// One instruction. exp2f adds three more for results too small to count here.
__device__ inline float power_of_2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
