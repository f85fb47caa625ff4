// A block takes ROWS target times of one trajectory, with LANES threads across the features of each.
// The block copies the trajectory's times to shared memory, and every thread searches them there.
#ifndef LANES
#define LANES 128
#endif
#ifndef ROWS
#define ROWS 2
#endif

#include "interpolate.cuh"

__global__ void resample(const bf16* source, const float* source_times, const float* target_times, bf16* result,
                         int steps, int targets, int features) {
  const size_t trajectory = blockIdx.y;
  extern __shared__ float times[];
  for (int i = threadIdx.y * LANES + threadIdx.x; i < steps; i += ROWS * LANES)
    times[i] = source_times[trajectory * steps + i];
  __syncthreads();

  const int target = blockIdx.x * ROWS + threadIdx.y;
  if (target >= targets) return;
  const Span span = find_span(times, steps, target_times[trajectory * targets + target]);
  const bf16* before = source + (trajectory * steps + span.before) * features;
  const bf16* after = source + (trajectory * steps + span.after) * features;
  bf16* row = result + (trajectory * targets + target) * features;
  blend_rows(before, after, row, features, span.weight);
}
