// A block takes TARGETS target times of one trajectory after another. While it works on one, TMA copies the next.
// From sm_90. features is a multiple of 8.
#ifndef LANES
#define LANES 16
#endif
#ifndef ROWS
#define ROWS 16
#endif
#ifndef TARGETS
#define TARGETS 128
#endif
static_assert(TARGETS <= LANES * ROWS, "each target time needs a thread to search for it");

#include "../common/hopper.cuh"
#include "interpolate.cuh"

__global__ void resample(const Pack* source, const float* source_times, const float* target_times, Pack* result,
                         int batch, int steps, int targets, int features) {
  __shared__ Span spans[TARGETS];
  __shared__ Barrier loaded[2];
  extern __shared__ __align__(128) Pack rows[];  // of two trajectories, and behind them, the times
  const int width = features / 8, size = steps * width;
  float* times = reinterpret_cast<float*>(rows + 2 * size);
  const int thread = threadIdx.y * LANES + threadIdx.x, count = min(TARGETS, targets - blockIdx.x * TARGETS);
  const int turns = (batch - blockIdx.y + gridDim.y - 1) / gridDim.y;

  const auto start_copy = [&](int turn) {
    const size_t trajectory = blockIdx.y + turn * gridDim.y;
    loaded[turn % 2].arrive_expecting(size * sizeof(Pack));
    bulk_load(rows + turn % 2 * size, source + trajectory * size, size * sizeof(Pack), loaded[turn % 2]);
  };
  if (thread == 0) {
    for (Barrier& barrier : loaded) barrier.init(1);
    fence_barrier_init();
    if (turns > 0) start_copy(0);
  }
  for (int turn = 0; turn < turns; ++turn) {
    const size_t trajectory = blockIdx.y + turn * gridDim.y, first = trajectory * targets + blockIdx.x * TARGETS;
    const float time = thread < count ? target_times[first + thread] : 0.0f;
    for (int i = thread; i < steps; i += ROWS * LANES) times[i] = source_times[trajectory * steps + i];
    __syncthreads();  // which also frees the other buffer, and the spans
    if (thread == 0 && turn + 1 < turns) start_copy(turn + 1);
    if (thread < count) spans[thread] = find_span(times, steps, time);
    __syncthreads();

    loaded[turn % 2].wait(turn / 2);
    blend_spans(rows + turn % 2 * size, spans, result + first * width, count, width);
  }
}
