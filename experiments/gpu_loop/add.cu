// y = x + z. SALT changes the code and nothing else, so that each point of a sweep is compiled.
#ifndef SALT
#define SALT 0
#endif

__global__ void add(const float* x, const float* z, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && n > SALT) y[i] = x[i] + z[i];
}

__global__ void copy(const float4* x, float4* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[i];
}
