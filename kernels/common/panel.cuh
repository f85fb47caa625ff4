// The layout in shared memory that ldmatrix, TMA (with `swizzle: 128`) and wgmma all read without bank conflicts.
#pragma once

// Rows of 128 bytes, in 8 chunks of 16. Chunk j of row i lies at place j ^ (i % 8), so the same chunk of eight rows
// covers all the banks, with no padding. A wider tile is several panels side by side.
template <class T, int ROWS>
struct alignas(1024) Panel {
  static_assert(ROWS % 8 == 0, "the pattern repeats after 8 rows");
  static constexpr int COLS = 128 / sizeof(T), CHUNK = 16 / sizeof(T);
  T rows[ROWS][COLS];

  __device__ T* at(unsigned row, unsigned col) { return &rows[row][col ^ (row % 8 * CHUNK)]; }
};
