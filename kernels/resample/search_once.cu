// A block takes TARGETS target times of one trajectory. One thread searches for each, and then all of them blend.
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

#include "interpolate.cuh"

__global__ void resample(const bf16* source, const float* source_times, const float* target_times, bf16* result,
                         int steps, int targets, int features) {
  __shared__ Span spans[TARGETS];
  extern __shared__ float times[];
  const int thread = threadIdx.y * LANES + threadIdx.x, count = min(TARGETS, targets - blockIdx.x * TARGETS);
  const size_t trajectory = blockIdx.y, first = trajectory * targets + blockIdx.x * TARGETS;

  const float time = thread < count ? target_times[first + thread] : 0.0f;
  for (int i = thread; i < steps; i += ROWS * LANES) times[i] = source_times[trajectory * steps + i];
  __syncthreads();
  if (thread < count) spans[thread] = find_span(times, steps, time);
  __syncthreads();

  source += trajectory * steps * features, result += first * features;
  // Only then does every row start on 16 bytes.
  if (features % 8 == 0) blend_spans((const Pack*)source, spans, (Pack*)result, count, features / 8);
  else blend_spans(source, spans, result, count, features);
}
