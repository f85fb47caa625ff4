// A block moves a tile of TILE x TILE, four floats to every access. A thread turns 4 x 4 of them in its registers,
// and shared memory turns those squares. n is a multiple of 4.
#ifndef TILE
#define TILE 64
#endif
static_assert(TILE == 32 || TILE == 64, "the swizzle spans 8 squares, and the tile has 48 KB at most");
constexpr int SIDE = TILE / 4;

__global__ void transpose(const float4* a, float4* b, int n) {
  // Padding would break the alignment, so an XOR of the column spreads each access over all banks.
  __shared__ float4 tile[TILE][SIDE];
  // In squares. Neighbouring blocks go down a, so that their writes to b are neighbours.
  const size_t squares = n / 4, top = blockIdx.x * SIDE, left = blockIdx.y * SIDE;
  const int x = threadIdx.x, y = threadIdx.y;
  if (top + y < squares && left + x < squares) {
    float4 row[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) row[i] = a[(4 * (top + y) + i) * squares + left + x];
    tile[4 * x + 0][y ^ x] = {row[0].x, row[1].x, row[2].x, row[3].x};
    tile[4 * x + 1][y ^ x] = {row[0].y, row[1].y, row[2].y, row[3].y};
    tile[4 * x + 2][y ^ x] = {row[0].z, row[1].z, row[2].z, row[3].z};
    tile[4 * x + 3][y ^ x] = {row[0].w, row[1].w, row[2].w, row[3].w};
  }
  __syncthreads();
  if (left + y < squares && top + x < squares) {
#pragma unroll
    for (int i = 0; i < 4; ++i) b[(4 * (left + y) + i) * squares + top + x] = tile[4 * y + i][x ^ y];
  }
}
