// The softmax hides behind the products. A warpgroup queues two at once, the next scores and the last weighted sum,
// and does its softmax while the second of those runs, and then the other warpgroup's two.
#include "tiles.cuh"

constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP;

struct Shared {
  Ring<1> q;
  Ring<STAGES> k, v;
};

__global__ void __launch_bounds__(THREADS, 1)
    attention(const __grid_constant__ TensorMap q, const __grid_constant__ TensorMap k,
              const __grid_constant__ TensorMap v, bf16* o, int heads, int n) {
  extern __shared__ Shared shared[];
  const int warp = threadIdx.x / 32, group = warpgroup_index();
  // Last queries first: under CAUSAL they take the longest.
  const int tiles = (n + TILE - 1) / TILE;
  const int head = blockIdx.x / tiles, top = (tiles - 1 - blockIdx.x % tiles) * TILE;
  const int last = (keys_seen(top + TILE, n) - 1) / TILE * TILE;
  if (threadIdx.x == 0) shared->q.init(), shared->k.init(), shared->v.init();
  __syncthreads();

  unsigned turn = 0;  // tiles of keys so far
  if (group == CONSUMERS) {
    shrink_registers<24>();
    if (warp % 4 > 0 || !elect_one()) return;
    shared->k.load(turn, k, head, last);
    shared->q.load(0, q, head, top);
    for (int left = last; left >= 0; left -= TILE, ++turn) {
      if (left > 0) shared->k.load(turn + 1, k, head, left - TILE);  // in the order of their use
      shared->v.load(turn, v, head, left);
    }
  } else {
    grow_registers<240>();
    const Baton baton(group);
    Softmax softmax;
    float scores[TILE / 8][4], out[D / 8][4] = {};
    unsigned weights[TILE / 16][4], results[D / 8][2];
    const Tile& queries = shared->q.wait(0);
    start_scores(scores, queries, group, shared->k.wait(turn));
    wgmma_wait<0>(scores);
    shared->k.release(turn);
    mask(scores, top + 16 * warp, last, n);
    softmax.weigh(scores);
    to_operands(weights, scores);
    for (int left = last; left > 0; left -= TILE, ++turn) {
      const Tile& keys = shared->k.wait(turn + 1);
      baton.take();
      start_scores(scores, queries, group, keys);
      start_values(out, weights, shared->v.wait(turn));
      baton.pass();
      wgmma_wait<1>(scores);
      shared->k.release(turn + 1);
      softmax.weigh(scores);
      wgmma_wait<0>(out);
      shared->v.release(turn);
      to_operands(weights, scores);
      softmax.rescale(out);
    }
    start_values(out, weights, shared->v.wait(turn));
    wgmma_wait<0>(out);
    softmax.finish(results, out);
    store(results, o, head, top + 16 * warp, n);
  }
}
