// Tiles of fp16 in shared memory, for the two tensor-core steps.
#pragma once
#include <cuda_fp16.h>

#ifndef TILE
#define TILE 64
#endif
#ifndef DEPTH
#define DEPTH 64
#endif
static_assert(TILE % 32 == 0 && DEPTH % 32 == 0, "each warp has whole fragments");

constexpr int THREADS = 128;  // 2 x 2 warps, each with a quarter of the block's tile of c
constexpr int CHUNK = 8;      // halves in 16 bytes

// A chunk of padding puts the same column of eight rows in eight different groups of banks.
template <int ROWS, int COLS>
struct __align__(32) Tile {
  static constexpr int STRIDE = COLS + CHUNK;
  half at[ROWS][STRIDE];
};

// Fills a tile by calling copy(to, from) on each chunk. Zeros stand in for whatever lies outside the matrix.
template <int ROWS, int COLS, class Copy>
__device__ void load_tile(Tile<ROWS, COLS>& tile, const half* matrix, int top, int left, int rows, int cols,
                          Copy copy) {
  static_assert(ROWS * COLS % (THREADS * CHUNK) == 0, "every thread copies as many chunks as the next");
  if (top + ROWS <= rows && left + COLS <= cols && cols % CHUNK == 0) {
#pragma unroll
    for (int first = 0; first < ROWS * COLS; first += THREADS * CHUNK) {
      const unsigned i = first + threadIdx.x * CHUNK;
      copy(&tile.at[i / COLS][i % COLS], &matrix[size_t(top + i / COLS) * cols + left + i % COLS]);
    }
    return;
  }
  // The tile hangs over an edge, or the matrix's rows do not start on 16 bytes.
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < ROWS * COLS; i += THREADS) {
    const int row = top + i / COLS, col = left + i % COLS;
    tile.at[i / COLS][i % COLS] = row < rows && col < cols ? matrix[size_t(row) * cols + col] : half(0.0f);
  }
}
