// One warp for each query. A first pass over the keys finds the highest score, so that no weight overflows in the
// second.
#include "row.cuh"

__global__ void attention(const bf16* q, const bf16* k, const bf16* v, bf16* o, int heads, int n) {
  const size_t row = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) / 32;
  if (row >= size_t(heads) * n) return;
  const size_t first = row / n * n;
  const int keys = keys_seen(row % n + 1, n);
  const Part query = part_of(q, row);

  float most = -INFINITY, total = 0, out[Part::SIZE] = {};
  for (int key = 0; key < keys; ++key) most = fmaxf(most, score(query, part_of(k, first + key)));
  for (int key = 0; key < keys; ++key) {
    const float weight = power_of_2(score(query, part_of(k, first + key)) - most);
    const Part value = part_of(v, first + key);
    total += weight;
    for (int i = 0; i < Part::SIZE; ++i) out[i] += weight * float(value.at[i]);
  }

  Part result;
  for (int i = 0; i < Part::SIZE; ++i) result.at[i] = out[i] / total;
  part_of(o, row) = result;
}
