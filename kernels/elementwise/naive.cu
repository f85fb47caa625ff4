// One time step of n particles, in three launches. The four fields of a particle lie side by side.
#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK <= 1024, "the most threads of a block");

enum Field { POSITION, VELOCITY, FORCE, CHARGE };

__device__ float& field(float* particles, Field name, size_t i, int n) { return particles[i * 4 + name]; }

__global__ void accelerate(float* particles, float dt, int n) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i >= n) return;
  field(particles, VELOCITY, i, n) += field(particles, FORCE, i, n) * field(particles, CHARGE, i, n) * dt;
}

// Drag holds the speed below a limit, which is higher on the way down.
__global__ void drag(float* particles, float rise_limit, float fall_limit, int n) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i >= n) return;
  float& velocity = field(particles, VELOCITY, i, n);
  if (velocity > 0)
    velocity = rise_limit * tanhf(velocity / rise_limit);
  else
    velocity = -fall_limit * tanhf(-velocity / fall_limit);
}

__global__ void advance(float* particles, float dt, int n) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i >= n) return;
  field(particles, POSITION, i, n) += field(particles, VELOCITY, i, n) * dt;
}
