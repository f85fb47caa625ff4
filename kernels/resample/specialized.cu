// A block takes TARGETS target times of one trajectory after another. Each of two buffers has a warp that starts its
// copy and does its searches, so the LANES x ROWS other threads only blend. From sm_90. features is a multiple of 8.
#ifndef LANES
#define LANES 16
#endif
#ifndef ROWS
#define ROWS 16
#endif
#ifndef TARGETS
#define TARGETS 128
#endif
static_assert(32 % LANES == 0 && LANES * ROWS % 32 == 0, "no warp both blends and searches");
static_assert(TARGETS % 32 == 0, "a warp searches for 32 target times at once");

#include "../common/hopper.cuh"
#include "interpolate.cuh"

// The block is LANES x (ROWS + 64 / LANES).
__global__ void resample(const Pack* source, const float* source_times, const float* target_times, Pack* result,
                         int batch, int steps, int targets, int features) {
  __shared__ Span spans[2][TARGETS];
  __shared__ Barrier full[2], empty[2];
  extern __shared__ __align__(128) Pack rows[];  // of two trajectories, and behind them, the times of both
  const int width = features / 8, size = steps * width;
  const int thread = threadIdx.y * LANES + threadIdx.x, count = min(TARGETS, targets - blockIdx.x * TARGETS);
  const int turns = (batch - blockIdx.y + gridDim.y - 1) / gridDim.y;

  if (thread < 2) {
    full[thread].init(1 + 32);  // the copy, and a warp's spans
    empty[thread].init(LANES * ROWS);
    fence_barrier_init();
  }
  __syncthreads();

  if (threadIdx.y < ROWS) {
    for (int turn = 0; turn < turns; ++turn) {
      const size_t trajectory = blockIdx.y + turn * gridDim.y, first = trajectory * targets + blockIdx.x * TARGETS;
      full[turn % 2].wait(turn / 2);
      blend_spans(rows + turn % 2 * size, spans[turn % 2], result + first * width, count, width);
      empty[turn % 2].arrive();
    }
    return;
  }

  const int stage = thread / 32 % 2, lane = thread % 32;
  float* times = reinterpret_cast<float*>(rows + 2 * size) + stage * steps;
  for (int turn = stage; turn < turns; turn += 2) {
    const size_t trajectory = blockIdx.y + turn * gridDim.y, first = trajectory * targets + blockIdx.x * TARGETS;
    float wanted[TARGETS / 32];
#pragma unroll
    for (int i = 0; i < TARGETS / 32; ++i) wanted[i] = target_times[first + min(32 * i + lane, count - 1)];
    __syncwarp();
    for (int i = lane; i < steps; i += 32) times[i] = source_times[trajectory * steps + i];
    __syncwarp();

    empty[stage].wait(turn / 2 - 1);
    if (lane == 0) {
      full[stage].arrive_expecting(size * sizeof(Pack));
      bulk_load(rows + stage * size, source + trajectory * size, size * sizeof(Pack), full[stage]);
    }
#pragma unroll
    for (int i = 0; i < TARGETS / 32; ++i) spans[stage][32 * i + lane] = find_span(times, steps, wanted[i]);
    full[stage].arrive();
  }
}
