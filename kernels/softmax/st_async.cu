// A cluster of blocks for each row, which it reads once and holds in registers, PER_THREAD values to a thread.
// The launch gives it as many blocks as that takes, of up to BLOCK threads. From sm_90. n is a multiple of 8.
#include "../common/hopper.cuh"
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

// Stores to `slot` in a block of the cluster, and counts the bytes on that block's barrier.
// Unlike the release of a cluster's barrier, it needs no fence.
__device__ void send(Total total, Total* slot, Barrier& barrier, unsigned rank) {
  asm volatile("{ .reg .u32 slot, barrier;\n"
               "mapa.shared::cluster.u32 slot, %0, %2;\n"
               "mapa.shared::cluster.u32 barrier, %1, %2;\n"
               "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [slot], {%3, %4}, [barrier]; }"
               ::"r"(shared_address(slot)), "r"(shared_address(&barrier)), "r"(rank), "f"(total.most), "f"(total.sum)
               : "memory");
}

// As Barrier::has_ended(0), but for what other blocks wrote.
__device__ bool all_received(Barrier& barrier) {
  unsigned ended;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0;\n"
               "selp.u32 %0, 1, 0, p; }" : "=r"(ended) : "r"(shared_address(&barrier)) : "memory");
  return ended;
}

__global__ void __maxnreg__(REGISTERS) softmax(const Pack* x, Pack* y, int n) {
  __shared__ Total of_warp[MOST_BLOCKS * BLOCK / 32];
  const int blocks = __clusterSizeInBlocks(), warps = blocks * blockDim.x / 32, lane = threadIdx.x % 32;
  const int packs = n / 8, thread = __clusterRelativeBlockRank() * blockDim.x + threadIdx.x;
  __shared__ Barrier received;
  if (threadIdx.x == 0) {
    received.init(1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    received.arrive_expecting(warps * sizeof(Total));
  }
  __cluster_barrier_arrive_relaxed();

  x += size_t(__clusterIdx().x) * packs, y += size_t(__clusterIdx().x) * packs;
  Held<PER_THREAD / 8> held(thread, packs);
  const Total own = warp_total(held.load(x));

  // Every warp writes its total to every block, so no block's shared memory is needed after it has left.
  __cluster_barrier_wait();  // all blocks have started
  if (lane < blocks) send(own, &of_warp[thread / 32], received, lane);
  while (!all_received(received)) {}

  held.store(y, merge(of_warp, warps));
}
