// What the fp32 steps with 16-byte loads share. n and k are multiples of 4.
#pragma once

#ifndef ROWS
#define ROWS 128  // of c, for a block
#endif
#ifndef COLS
#define COLS 128
#endif
#ifndef DEPTH
#define DEPTH 16  // how much of k a pair of tiles holds
#endif
#ifndef THREAD_ROWS
#define THREAD_ROWS 8  // of c, for a thread
#endif
#ifndef THREAD_COLS
#define THREAD_COLS 8
#endif

constexpr int THREADS = ROWS / THREAD_ROWS * (COLS / THREAD_COLS);
constexpr int RESIDENT = ROWS * COLS <= 128 * 128 ? 2 : 1;  // blocks on an SM, whose sums fill half of its registers
static_assert(THREAD_ROWS % 4 == 0 && THREAD_COLS % 4 == 0 && DEPTH % 4 == 0, "everything moves in fours");
static_assert(ROWS % THREAD_ROWS == 0 && COLS % THREAD_COLS == 0, "the threads' sums make up the tile");
static_assert(4 * THREADS % DEPTH == 0 && 4 * THREADS % COLS == 0, "the threads copy whole rows at a time");
static_assert(ROWS * DEPTH % (4 * THREADS) == 0 && COLS * DEPTH % (4 * THREADS) == 0, "all copy equally much");

__device__ inline float4& four(float& first) { return reinterpret_cast<float4&>(first); }
__device__ inline const float4& four(const float& first) { return reinterpret_cast<const float4&>(first); }

// a's tile is transposed, so that one load gives four rows. The padding spreads the stores that do so over the banks.
struct alignas(16) Tiles {
  float a[DEPTH][ROWS + 4], b[DEPTH][COLS];
};

// A thread's share of the next tiles, on its way from global to shared memory.
struct Loader {
  static constexpr int A_APART = 4 * THREADS / DEPTH, B_APART = 4 * THREADS / COLS;  // rows between a thread's loads
  const int a_row = threadIdx.x / (DEPTH / 4), a_col = threadIdx.x % (DEPTH / 4) * 4;
  const int b_row = threadIdx.x / (COLS / 4), b_col = threadIdx.x % (COLS / 4) * 4;
  const float *a_from[ROWS / A_APART], *b_from[DEPTH / B_APART];
  float4 a_held[ROWS / A_APART], b_held[DEPTH / B_APART];

  // Fetches the first tiles. They begin before k's start if DEPTH does not divide k, so no later ones need a test.
  // Beyond the last row or column it reads that one again, for sums that are never stored.
  __device__ Loader(const float* a, const float* b, int top, int left, int m, int n, int k) {
    const int start = (k - 1) % DEPTH + 1 - DEPTH;
#pragma unroll
    for (int i = 0; i < ROWS / A_APART; ++i) {
      a_from[i] = a + size_t(min(top + a_row + i * A_APART, m - 1)) * k + (start + a_col);
      a_held[i] = start + a_col >= 0 ? four(*a_from[i]) : float4{};
    }
#pragma unroll
    for (int i = 0; i < DEPTH / B_APART; ++i) {
      const long long row = start + b_row + i * B_APART;
      b_from[i] = b + row * n + min(left + b_col, n - 4);
      b_held[i] = row >= 0 ? four(*b_from[i]) : float4{};
    }
  }

  __device__ void fetch_next(int n) {
#pragma unroll
    for (int i = 0; i < ROWS / A_APART; ++i) a_held[i] = four(*(a_from[i] += DEPTH));
#pragma unroll
    for (int i = 0; i < DEPTH / B_APART; ++i) b_held[i] = four(*(b_from[i] += size_t(DEPTH) * n));
  }

  __device__ void store(Tiles& tiles) const {
#pragma unroll
    for (int i = 0; i < ROWS / A_APART; ++i) {
      const float values[] = {a_held[i].x, a_held[i].y, a_held[i].z, a_held[i].w};
#pragma unroll
      for (int d = 0; d < 4; ++d) tiles.a[a_col + d][a_row + i * A_APART] = values[d];
    }
#pragma unroll
    for (int i = 0; i < DEPTH / B_APART; ++i) four(tiles.b[b_row + i * B_APART][b_col]) = b_held[i];
  }
};

// A thread's values of a and b for one k.
struct alignas(16) Operands {
  float a[THREAD_ROWS], b[THREAD_COLS];
};

// A thread's sums: squares of 4 x 4, the first at (y, x) in the block's tile, and the others DOWN and ACROSS apart.
template <int DOWN, int ACROSS>
struct Sums {
  const int y, x;
  float sum[THREAD_ROWS][THREAD_COLS] = {};

  __device__ Operands read(const Tiles& tiles, int d) const {
    Operands operands;
#pragma unroll
    for (int i = 0; i < THREAD_ROWS / 4; ++i) four(operands.a[4 * i]) = four(tiles.a[d][y + i * DOWN]);
#pragma unroll
    for (int j = 0; j < THREAD_COLS / 4; ++j) four(operands.b[4 * j]) = four(tiles.b[d][x + j * ACROSS]);
    return operands;
  }

  __device__ void add(const Operands& operands) {
    // Back and forth, so that each FMA shares an operand with the one before, and needs one register read less.
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; ++i)
#pragma unroll
      for (int step = 0; step < THREAD_COLS; ++step) {
        const int j = i % 2 ? THREAD_COLS - 1 - step : step;
        sum[i][j] += operands.a[i] * operands.b[j];
      }
  }

  __device__ void finish(const float* bias, float* c, int top, int left, int m, int n) const {
#pragma unroll
    for (int j = 0; j < THREAD_COLS; j += 4) {
      const int col = left + x + j / 4 * ACROSS;
      if (col >= n) return;
      const float4 shift = four(bias[col]);
#pragma unroll
      for (int i = 0; i < THREAD_ROWS; ++i) {
        const int row = top + y + i / 4 * DOWN + i % 4;
        if (row < m)
          four(c[size_t(row) * n + col]) = {fmaxf(sum[i][j] + shift.x, 0.0f), fmaxf(sum[i][j + 1] + shift.y, 0.0f),
                                            fmaxf(sum[i][j + 2] + shift.z, 0.0f), fmaxf(sum[i][j + 3] + shift.w, 0.0f)};
      }
    }
  }
};
