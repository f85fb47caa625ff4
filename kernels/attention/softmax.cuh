// The online softmax on tensor-core sums. Of a warp's 16 rows, a lane has parts of two, and shares each with three
// other lanes: sums[j][2 * i] and the next are in row lane / 4 + 8 i, at column 8 j + lane % 4 * 2.
#pragma once
#include "problem.cuh"

__device__ inline unsigned pack(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

// Hides the keys that a query must not see. The scores begin at query `top` and key `left`.
template <int N>
__device__ void mask(float (&scores)[N][4], int top, int left, int n) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int seen = keys_seen(top + lane / 4 + 8 * i + 1, n) - left - lane % 4 * 2;
#pragma unroll
    for (int j = 0; j < 2 * N; ++j)
      if (j / 2 * 8 + j % 2 >= seen) scores[j / 2][2 * i + j % 2] = -INFINITY;
  }
}

// Two neighbouring fragments of sums are laid out as one left operand is, so the weights stay in their registers.
template <int N>
__device__ void to_operands(unsigned (&weights)[N / 2][4], const float (&scores)[N][4]) {
#pragma unroll
  for (int j = 0; j < 2 * N; ++j) weights[j / 4][j % 4] = pack(scores[j / 2][j % 2 * 2], scores[j / 2][j % 2 * 2 + 1]);
}

struct Softmax {
  float most[2] = {-INFINITY, -INFINITY};  // every query sees a key of the first tile
  float total[2] = {};                     // of this lane's weights
  float factor[2];                         // by which the last scores shrank all earlier weights

  // Turns scores into weights. With LEEWAY, a warp keeps its maxima until a weight would pass 2^LEEWAY.
  // Returns whether they moved, and so whether the sums need rescale().
  template <int LEEWAY = 0, int N>
  __device__ bool weigh(float (&scores)[N][4]) {
    float next[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float even = scores[0][2 * i], odd = scores[0][2 * i + 1];
#pragma unroll
      for (int j = 1; j < N; ++j) even = fmaxf(even, scores[j][2 * i]), odd = fmaxf(odd, scores[j][2 * i + 1]);
      float highest = fmaxf(even, odd);
      highest = fmaxf(highest, __shfl_xor_sync(0xffffffff, highest, 1));
      highest = fmaxf(highest, __shfl_xor_sync(0xffffffff, highest, 2));
      next[i] = fmaxf(most[i], highest * SCALE);
    }
    const bool moved = LEEWAY == 0 || __any_sync(0xffffffff, next[0] > most[0] + LEEWAY || next[1] > most[1] + LEEWAY);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (!moved) next[i] = most[i];
      factor[i] = power_of_2(most[i] - next[i]);
      most[i] = next[i];
      total[i] *= factor[i];
#pragma unroll
      for (int j = 0; j < 2 * N; ++j) {
        float& score = scores[j / 2][2 * i + j % 2];
        score = power_of_2(score * SCALE - most[i]);
        total[i] += score;
      }
    }
    return moved;
  }

  __device__ void rescale(float (&out)[D / 8][4]) const {
#pragma unroll
    for (int j = 0; j < D / 2; ++j) out[j / 4][j % 4] *= factor[j % 4 / 2];
  }

  // Divides by the totals. results[j][i] is the pair from out[j][2 * i].
  __device__ void finish(unsigned (&results)[D / 8][2], const float (&out)[D / 8][4]) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float sum = total[i] + __shfl_xor_sync(0xffffffff, total[i], 1);
      sum += __shfl_xor_sync(0xffffffff, sum, 2);
      const float inverse = __fdividef(1, sum);
#pragma unroll
      for (int j = 0; j < D / 8; ++j) results[j][i] = pack(out[j][2 * i] * inverse, out[j][2 * i + 1] * inverse);
    }
  }
};

// Writes a warp's 16 rows, from row `top` of a head.
__device__ inline void store(const unsigned (&results)[D / 8][2], bf16* o, int head, int top, int n) {
  const int lane = threadIdx.x % 32, row = top + lane / 4;
  bf16* to = &o[(size_t(head) * n + row) * D + lane % 4 * 2];
#pragma unroll
  for (int i = 0; i < 2; ++i)
#pragma unroll
    for (int j = 0; j < D / 8; ++j)
      if (row + 8 * i < n) *reinterpret_cast<unsigned*>(&to[8 * i * D + 8 * j]) = results[j][i];
}
