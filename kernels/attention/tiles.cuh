// What the Hopper steps share: tiles of 128 queries or keys, the rings that hold them, and the two products.
#pragma once
#include "../common/wgmma.cuh"
#include "softmax.cuh"

#ifndef STAGES
#define STAGES 2
#endif
static_assert(STAGES >= 2, "one stage is filled while another is read");

constexpr int TILE = 128;
constexpr int CONSUMERS = TILE / 64;  // warpgroups

struct Tile {
  Panel<bf16, TILE> panels[D / 64];
};

// Tile number `turn` lies in slot turn % SLOTS. A slot is full once TMA is done, and empty once every consumer warp is.
template <int SLOTS>
struct Ring {
  Tile tiles[SLOTS];
  Barrier full[SLOTS], empty[SLOTS];

  __device__ void init() {
    for (Barrier& barrier : full) barrier.init(1);
    for (Barrier& barrier : empty) barrier.init(CONSUMERS * 4);
    fence_barrier_init();
  }

  // For one thread.
  __device__ void load(unsigned turn, const TensorMap& map, int head, int top) {
    const unsigned slot = turn % SLOTS;
    empty[slot].wait(turn / SLOTS - 1);
    full[slot].arrive_expecting(sizeof(Tile));
    for (int j = 0; j < D / 64; ++j) tma_load(&tiles[slot].panels[j], map, full[slot], 64 * j, top, head);
  }

  __device__ Tile& wait(unsigned turn) {
    full[turn % SLOTS].wait(turn / SLOTS);
    return tiles[turn % SLOTS];
  }

  __device__ void release(unsigned turn) {
    if (threadIdx.x % 32 == 0) empty[turn % SLOTS].arrive();
  }
};

// The two consumers queue their products in turn. Left alone they may fall into step, and then the tensor cores idle
// while both do their softmax.
struct Baton {
  const int group;

  __device__ explicit Baton(int group) : group(group) {
    if (group == 1) pass();
  }
  __device__ ~Baton() {
    if (group == 0) take();
  }
  __device__ void take() const { named_sync(1 + group, CONSUMERS * WARPGROUP); }
  __device__ void pass() const { named_arrive(2 - group, CONSUMERS * WARPGROUP); }
};

// scores = a warpgroup's 64 queries · keysᵀ
__device__ inline void start_scores(float (&scores)[TILE / 8][4], const Tile& queries, int group, const Tile& keys) {
  wgmma_begin(scores);
#pragma unroll
  for (int d = 0; d < D; d += 16) {
    const int row = d / 64 * TILE;  // a panel begins where the one before it ends
    wgmma_bf16<N_BY_K>(scores, operand(queries.panels[0], row + 64 * group, d % 64),
                       operand(keys.panels[0], row, d % 64), d > 0);
  }
  wgmma_commit();
}

// The same, with the queries in registers.
__device__ inline void start_scores(float (&scores)[TILE / 8][4], const unsigned (&queries)[D / 16][4],
                                    const Tile& keys) {
  wgmma_begin(scores);
#pragma unroll
  for (int d = 0; d < D; d += 16)
    wgmma_bf16<N_BY_K>(scores, queries[d / 16], operand(keys.panels[0], d / 64 * TILE, d % 64), d > 0);
  wgmma_commit();
}

// out += weights · values
__device__ inline void start_values(float (&out)[D / 8][4], const unsigned (&weights)[TILE / 16][4],
                                    const Tile& values) {
  wgmma_begin(out);
#pragma unroll
  for (int key = 0; key < TILE; key += 16)
    wgmma_bf16<K_BY_N>(out, weights[key / 16], operand(values.panels[0], key, 0), true);
  wgmma_commit();
}
