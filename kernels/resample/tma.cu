// A block takes TARGETS target times of one trajectory. While it searches, TMA copies the trajectory to shared memory.
// From sm_90. features is a multiple of 8.
#ifndef LANES
#define LANES 16
#endif
#ifndef ROWS
#define ROWS 16
#endif
#ifndef TARGETS
#define TARGETS 64
#endif
static_assert(TARGETS <= LANES * ROWS, "each target time needs a thread to search for it");

#include "../common/hopper.cuh"
#include "interpolate.cuh"

__global__ void resample(const Pack* source, const float* source_times, const float* target_times, Pack* result,
                         int steps, int targets, int features) {
  __shared__ Span spans[TARGETS];
  __shared__ Barrier loaded;
  // Behind them lie the times. TMA accepts 16 bytes of alignment, but is slower with under 128.
  extern __shared__ __align__(128) Pack rows[];
  const int width = features / 8, size = steps * width;
  float* times = reinterpret_cast<float*>(rows + size);
  const int thread = threadIdx.y * LANES + threadIdx.x, count = min(TARGETS, targets - blockIdx.x * TARGETS);
  const size_t trajectory = blockIdx.y, first = trajectory * targets + blockIdx.x * TARGETS;

  if (thread == 0) {
    loaded.init(1);
    fence_barrier_init();
    loaded.arrive_expecting(size * sizeof(Pack));
    bulk_load(rows, source + trajectory * size, size * sizeof(Pack), loaded);
  }
  const float time = thread < count ? target_times[first + thread] : 0.0f;
  for (int i = thread; i < steps; i += ROWS * LANES) times[i] = source_times[trajectory * steps + i];
  __syncthreads();
  if (thread < count) spans[thread] = find_span(times, steps, time);
  __syncthreads();

  loaded.wait(0);
  blend_spans(rows, spans, result + first * width, count, width);
}
