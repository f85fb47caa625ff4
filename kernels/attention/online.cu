// One pass over the keys. Weights are relative to the highest score so far, and when that rises, the sums shrink to
// match.
#include "row.cuh"

__global__ void attention(const bf16* q, const bf16* k, const bf16* v, bf16* o, int heads, int n) {
  const size_t row = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) / 32;
  if (row >= size_t(heads) * n) return;
  const size_t first = row / n * n;
  const int keys = keys_seen(row % n + 1, n);
  const Part query = part_of(q, row);

  float most = -INFINITY, total = 0, out[Part::SIZE] = {};
  for (int key = 0; key < keys; ++key) {
    const float next = score(query, part_of(k, first + key)), highest = fmaxf(most, next);
    const float weight = power_of_2(next - highest), factor = power_of_2(most - highest);
    const Part value = part_of(v, first + key);
    most = highest;
    total = total * factor + weight;
    for (int i = 0; i < Part::SIZE; ++i) out[i] = out[i] * factor + weight * float(value.at[i]);
  }

  Part result;
  for (int i = 0; i < Part::SIZE; ++i) result.at[i] = out[i] / total;
  part_of(o, row) = result;
}
