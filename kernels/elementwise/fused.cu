// One time step of n particles, in one launch. Each field is an array of its own.
#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK <= 1024, "the most threads of a block");

enum Field { POSITION, VELOCITY, FORCE, CHARGE };

__device__ float& field(float* particles, Field name, size_t i, int n) { return particles[size_t(name) * n + i]; }

__global__ void step(float* particles, float dt, float rise_limit, float fall_limit, int n) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i >= n) return;
  float velocity = field(particles, VELOCITY, i, n);
  velocity += field(particles, FORCE, i, n) * field(particles, CHARGE, i, n) * dt;
  const float limit = velocity > 0 ? rise_limit : fall_limit;
  velocity = limit * tanhf(velocity / limit);
  field(particles, POSITION, i, n) += velocity * dt;
  field(particles, VELOCITY, i, n) = velocity;
}
