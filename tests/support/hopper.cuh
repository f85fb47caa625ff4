// What the Hopper tests' kernels share. Each is one instruction, or a wait.
#pragma once
#include <cuda.h>

#define FN __device__ __forceinline__
#define MAP const __grid_constant__ CUtensorMap
#define t int(threadIdx.x)
using u32 = unsigned;
using u64 = unsigned long long;

FN u32 at(const void* p) { return __cvta_generic_to_shared(p); }
FN u32 in_block(u32 address, u32 rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}
FN u32 own_rank() {
    u32 rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// Macros, so that a fault names the line that uses one.
#define RUN(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define PROXY_FENCE RUN("fence.proxy.async;")
#define CLUSTER_SYNC RUN("barrier.cluster.arrive; barrier.cluster.wait;")
#define INIT(bar, count) RUN("mbarrier.init.shared.b64 [%0], %1;", "r"(bar), "r"(count))
#define ARRIVE(bar) RUN("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];", "r"(bar))
#define EXPECT(bar, bytes) RUN("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(bar), "r"(bytes))
#define TRY_WAIT(done, bar, parity)                                                                       \
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2, 1000;" \
                 " selp.u32 %0, 1, 0, p;}" : "=r"(done) : "r"(bar), "r"(parity) : "memory")
// Only the emulator may run this one.
#define WAIT(bar, parity) for (u32 done = 0; !done;) TRY_WAIT(done, bar, parity)
#define BOUNDED_WAIT(bar, parity) \
    for (u32 done = 0, tries = 0; !done && tries < 20000; ++tries) TRY_WAIT(done, bar, parity)

#define COUNTED ".mbarrier::complete_tx::bytes"
#define LOAD(to, from, bytes, bar) \
    RUN("cp.async.bulk.shared::cluster.global" COUNTED " [%0], [%1], %2, [%3];", "r"(to), "l"(from), "r"(bytes), "r"(bar))
#define MULTICAST(to, from, bytes, bar, ranks)                                                       \
    RUN("cp.async.bulk.shared::cluster.global" COUNTED ".multicast::cluster [%0], [%1], %2, [%3], %4;", \
        "r"(to), "l"(from), "r"(bytes), "r"(bar), "h"((unsigned short)(ranks)))
#define SEND(to, from, bytes, bar) \
    RUN("cp.async.bulk.shared::cluster.shared::cta" COUNTED " [%0], [%1], %2, [%3];", "r"(to), "r"(from), "r"(bytes), "r"(bar))
#define STORE(to, from, bytes) \
    RUN("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;", "l"(to), "r"(from), "r"(bytes))
#define STORES_COMMIT RUN("cp.async.bulk.commit_group;")
#define STORES_READ(left) RUN("cp.async.bulk.wait_group.read " #left ";")
#define STORES_DONE RUN("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;")

#define MMA_FENCE RUN("wgmma.fence.sync.aligned;")
#define MMA_COMMIT RUN("wgmma.commit_group.sync.aligned;")
#define MMA_WAIT(left) RUN("wgmma.wait_group.sync.aligned " #left ";")
// Keeps the compiler from moving a use of x across the instructions around it.
#define PIN(x) asm volatile("" : "+r"(x)::"memory")
