// Each tile loads while the other is in use: v during the scores, and the next k during the softmax and the weighted
// sum. That takes no more shared memory, and no more barriers.
#include "../common/mma.cuh"
#include "../common/panel.cuh"
#include "softmax.cuh"

constexpr int QUERIES = 128, KEYS = 64;
constexpr int THREADS = 128, PARTS = 2;  // a warp has two parts of 16 queries, which share its loads of k and v

template <int ROWS>
struct Tile {
  Panel<bf16, ROWS> panels[D / 64];

  __device__ bf16* at(int row, int col) { return panels[col / 64].at(row, col % 64); }

  // Zeros stand in for rows beyond the end.
  __device__ void start_loading(const bf16* matrix, int head, int top, int n) {
    const int y = threadIdx.x / (D / 8), x = threadIdx.x % (D / 8) * 8;
    const bf16* from = &matrix[(size_t(head) * n + top + y) * D + x];
#pragma unroll
    for (int i = 0; i < ROWS; i += THREADS / (D / 8)) copy_async(at(y, x) + i * 64, from + i * D, top + y + i < n);
    commit_copies();
  }
};

struct Shared {
  Tile<QUERIES> q;
  Tile<KEYS> k, v;
};

__global__ void __launch_bounds__(THREADS)
    attention(const bf16* q, const bf16* k, const bf16* v, bf16* o, int heads, int n) {
  extern __shared__ Shared shared[];
  // Last queries first: under CAUSAL they take the longest.
  const int tiles = (n + QUERIES - 1) / QUERIES;
  const int head = blockIdx.x / tiles, top = (tiles - 1 - blockIdx.x % tiles) * QUERIES;
  const int lane = threadIdx.x % 32, y = threadIdx.x / 32 * 16 * PARTS, keys = keys_seen(top + QUERIES, n);

  Softmax softmax[PARTS];
  float out[PARTS][D / 8][4] = {};
  shared->q.start_loading(q, head, top, n);
  shared->k.start_loading(k, head, 0, n);
  for (int left = 0; left < keys; left += KEYS) {
    wait_for_copies<0>();
    __syncthreads();
    shared->v.start_loading(v, head, left, n);

    float scores[PARTS][KEYS / 8][4] = {};
#pragma unroll
    for (int d = 0; d < D; d += 16) {
      unsigned queries[PARTS][4], key[4];
      for (int i = 0; i < PARTS; ++i)
        load_matrices(queries[i], shared->q.at(y + 16 * i + lane % 16, d + lane / 16 * 8));
#pragma unroll
      for (int j = 0; j < KEYS / 8; j += 2) {
        load_matrices(key, shared->k.at(8 * j + lane / 16 * 8 + lane % 8, d + lane / 8 % 2 * 8));
        for (int i = 0; i < 2 * PARTS; ++i) mma_bf16(scores[i / 2][j + i % 2], queries[i / 2], &key[i % 2 * 2]);
      }
    }

    wait_for_copies<0>();
    __syncthreads();
    if (left + KEYS < keys) shared->k.start_loading(k, head, left + KEYS, n);

    if (left + KEYS > keys_seen(top, n))
      for (int i = 0; i < PARTS; ++i) mask(scores[i], top + y + 16 * i, left, n);
    unsigned weights[PARTS][KEYS / 16][4];
#pragma unroll
    for (int i = 0; i < PARTS; ++i) {
      softmax[i].weigh(scores[i]);
      softmax[i].rescale(out[i]);
      to_operands(weights[i], scores[i]);
    }

#pragma unroll
    for (int key = 0; key < KEYS; key += 16)
#pragma unroll
      for (int j = 0; j < D / 8; j += 2) {
        unsigned value[4];
        load_matrices_transposed(value, shared->v.at(key + lane % 16, 8 * j + lane / 16 * 8));
        for (int i = 0; i < 2 * PARTS; ++i)
          mma_bf16(out[i / 2][j + i % 2], weights[i / 2][key / 16], &value[i % 2 * 2]);
      }
  }

#pragma unroll
  for (int i = 0; i < PARTS; ++i) {
    unsigned results[D / 8][2];
    softmax[i].finish(results, out[i]);
    store(results, o, head, top + y + 16 * i, n);
  }
}
