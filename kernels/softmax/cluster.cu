// A cluster of blocks for each row, which it reads once and holds in registers, PER_THREAD values to a thread.
// The launch gives it as many blocks as that takes, of up to BLOCK threads. From sm_90. n is a multiple of 8.
#include "row.cuh"

#ifndef BLOCK
#define BLOCK 512
#endif
#ifndef PER_THREAD
#define PER_THREAD 32
#endif
static_assert(BLOCK % 32 == 0 && BLOCK <= 1024, "a block is whole warps");
static_assert(PER_THREAD % 8 == 0, "a thread holds whole packs");
constexpr int MOST_BLOCKS = 16, REGISTERS = PER_THREAD / 2 + 16;
static_assert(BLOCK * REGISTERS <= 65536, "the registers of an SM");

__global__ void __maxnreg__(REGISTERS) softmax(const Pack* x, Pack* y, int n) {
  __shared__ Total of_warp[MOST_BLOCKS * BLOCK / 32];
  const int blocks = __clusterSizeInBlocks(), warps = blocks * blockDim.x / 32, lane = threadIdx.x % 32;
  const int packs = n / 8, thread = __clusterRelativeBlockRank() * blockDim.x + threadIdx.x;
  __cluster_barrier_arrive_relaxed();

  x += size_t(__clusterIdx().x) * packs, y += size_t(__clusterIdx().x) * packs;
  Held<PER_THREAD / 8> held(thread, packs);
  const Total own = warp_total(held.load(x));

  // Every warp writes its total to every block, so no block's shared memory is needed after it has left.
  __cluster_barrier_wait();  // all blocks have started
  if (lane < blocks) *static_cast<Total*>(__cluster_map_shared_rank(&of_warp[thread / 32], lane)) = own;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();

  held.store(y, merge(of_warp, warps));
}
