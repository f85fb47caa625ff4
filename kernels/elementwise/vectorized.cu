// One time step of n particles, in one launch, four particles to a thread. n is a multiple of 4.
#ifndef BLOCK
#define BLOCK 256
#endif
static_assert(BLOCK <= 1024, "the most threads of a block");

enum Field { POSITION, VELOCITY, FORCE, CHARGE };

__device__ float4& field(float4* particles, Field name, size_t i, int n) { return particles[name * size_t(n / 4) + i]; }

__global__ void step(float4* particles, float dt, float rise_limit, float fall_limit, int n) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i >= n / 4) return;
  const auto move = [=](float& position, float& velocity, float force, float charge) {
    velocity += force * charge * dt;
    const float limit = velocity > 0 ? rise_limit : fall_limit;
    velocity = limit * tanhf(velocity / limit);
    position += velocity * dt;
  };
  float4 position = field(particles, POSITION, i, n), velocity = field(particles, VELOCITY, i, n);
  const float4 force = field(particles, FORCE, i, n), charge = field(particles, CHARGE, i, n);
  move(position.x, velocity.x, force.x, charge.x);
  move(position.y, velocity.y, force.y, charge.y);
  move(position.z, velocity.z, force.z, charge.z);
  move(position.w, velocity.w, force.w, charge.w);
  field(particles, POSITION, i, n) = position;
  field(particles, VELOCITY, i, n) = velocity;
}
