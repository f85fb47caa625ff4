// The epilogue of the steps that know where their tensor-core sums lie.
#pragma once

// Bias, relu and stores for a warp's 16 rows of 8 N columns, whose corner is at (top, left). n is even.
template <int N>
__device__ void finish(const float (&sum)[N][4], const float* __restrict__ bias, float* __restrict__ c, int top,
                       int left, int m, int n) {
  const int lane = threadIdx.x % 32, row = top + lane / 4, first = left + lane % 4 * 2;
  float* to = &c[size_t(row) * n + first];
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const bool inside = first + 8 * j < n;
    const float2 shift = inside ? __ldg(reinterpret_cast<const float2*>(&bias[first + 8 * j])) : float2{};
#pragma unroll
    for (int i = 0; i < 2; ++i)
      if (inside && row + 8 * i < m)
        *reinterpret_cast<float2*>(&to[size_t(8 * i) * n + 8 * j]) = {fmaxf(sum[j][2 * i] + shift.x, 0.0f),
                                                                     fmaxf(sum[j][2 * i + 1] + shift.y, 0.0f)};
  }
}
