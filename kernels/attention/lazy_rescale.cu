// Any maximum will do that keeps the weights in range. So it moves only when one would pass 2^SLACK, and most steps
// skip the rescaling. Little then has to wait for the weighted sum, and the whole softmax runs beside it.
#include "outbox.cuh"
#include "tiles.cuh"

#ifndef SLACK
#define SLACK 8
#endif
static_assert(SLACK >= 0 && SLACK <= 64, "the sums must stay far from overflow");

constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP;

struct Shared {
  Ring<1> q;
  Ring<STAGES> k, v;
  Outbox outboxes[CONSUMERS * 4];
};

struct Job {
  int head, top, last;  // the first query, and the first key of the last tile that it sees
};

// Neighbouring blocks work on one head, so its keys and values come from L2. Under CAUSAL a block takes a long job
// and then a short one, which together always take the same time.
struct Schedule {
  static constexpr int RUN = CAUSAL ? 2 : 1;
  const int heads, n, tiles = (n + TILE - 1) / TILE;

  __device__ int index(int round) const { return (round / RUN * gridDim.x + blockIdx.x) * RUN + round % RUN; }
  __device__ bool has(int round) const { return index(round) < heads * tiles; }

  __device__ Job operator[](int round) const {
    const int place = index(round) % tiles, top = (place % 2 ? place / 2 : tiles - 1 - place / 2) * TILE;
    return {index(round) / tiles, top, (keys_seen(top + TILE, n) - 1) / TILE * TILE};
  }
};

__global__ void __launch_bounds__(THREADS, 1)
    attention(const __grid_constant__ TensorMap q, const __grid_constant__ TensorMap k,
              const __grid_constant__ TensorMap v, const __grid_constant__ TensorMap o, int heads, int n) {
  extern __shared__ Shared shared[];
  const int warp = threadIdx.x / 32, group = warpgroup_index();
  const Schedule schedule{heads, n};
  if (threadIdx.x == 0) shared->q.init(), shared->k.init(), shared->v.init();
  __syncthreads();

  unsigned turn = 0;  // tiles of keys so far
  if (group == CONSUMERS) {
    shrink_registers<24>();
    if (warp % 4 > 0 || !elect_one()) return;
    for (int round = 0; schedule.has(round); ++round) {
      const auto [head, top, last] = schedule[round];
      shared->k.load(turn, k, head, last);
      shared->q.load(round, q, head, top);
      for (int left = last; left >= 0; left -= TILE, ++turn) {
        if (left > 0) shared->k.load(turn + 1, k, head, left - TILE);  // in the order of their use
        shared->v.load(turn, v, head, left);
      }
    }
  } else {
    grow_registers<240>();
    const Baton baton(group);
    for (int round = 0; schedule.has(round); ++round) {
      const auto [head, top, last] = schedule[round];
      Softmax softmax;
      float scores[TILE / 8][4], out[D / 8][4] = {};
      unsigned weights[TILE / 16][4], results[D / 8][2];
      const Tile& queries = shared->q.wait(round);
      start_scores(scores, queries, group, shared->k.wait(turn));
      wgmma_wait<0>(scores);
      shared->k.release(turn);
      mask(scores, top + 16 * warp, last, n);
      bool moved = softmax.weigh<SLACK>(scores);
      // It follows the loop's back edge, since the compiler would move a wait up past the softmax.
      const auto finish_step = [&](bool is_first) {
        wgmma_wait<0>(out);
        if (!is_first) shared->v.release(turn - 1);
        to_operands(weights, scores);
        if (moved) softmax.rescale(out);
      };
      for (int left = last; left > 0; left -= TILE, ++turn) {
        const Tile& keys = shared->k.wait(turn + 1);
        finish_step(left == last);
        baton.take();
        start_scores(scores, queries, group, keys);
        start_values(out, weights, shared->v.wait(turn));
        baton.pass();
        wgmma_wait<1>(scores);
        shared->k.release(turn + 1);
        moved = softmax.weigh<SLACK>(scores);
      }
      shared->q.release(round);
      finish_step(last == 0);
      start_values(out, weights, shared->v.wait(turn));
      wgmma_wait<0>(out);
      shared->v.release(turn++);
      softmax.finish(results, out);
      shared->outboxes[warp].send(results, o, head, top + 16 * warp);
    }
    wait_for_stores<0>();
  }
}
