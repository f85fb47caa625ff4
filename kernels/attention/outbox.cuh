// The way out of the steps that store by TMA.
#pragma once
#include "../common/hopper.cuh"
#include "../common/panel.cuh"
#include "problem.cuh"

// For one warp's 16 rows.
struct Outbox {
  Panel<bf16, 16> panels[D / 64];

  __device__ void send(const unsigned (&results)[D / 8][2], const TensorMap& o, int head, int top) {
    const int lane = threadIdx.x % 32;
    wait_for_stores<0>();
    __syncwarp();
#pragma unroll
    for (int j = 0; j < D / 8; j += 2) {
      const bf16* row = panels[j / 8].at(lane % 16, j % 8 * 8 + lane / 16 * 8);
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
                   "r"(results[j][0]), "r"(results[j][1]), "r"(results[j + 1][0]), "r"(results[j + 1][1]) : "memory");
    }
    fence_async_proxy();
    __syncwarp();
    if (lane == 0) {
      for (int j = 0; j < D / 64; ++j) tma_store(o, &panels[j], 64 * j, top, head);
      commit_stores();
    }
  }
};
