// Hopper's asynchronous matrix products. A warpgroup, which is four warps in a row, issues each one together. sm_90a.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "hopper.cuh"
#include "panel.cuh"

constexpr int WARPGROUP = 128;

// The shuffle tells the compiler that a warp's lanes agree, so what follows from this stays in uniform registers.
__device__ inline int warpgroup_index() { return __shfl_sync(0xffffffff, threadIdx.x / WARPGROUP, 0); }

// A warpgroup gives registers back to the block, or waits until it can take more.
template <int REGISTERS>
__device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS>
__device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// Describes the operand that starts at a row (a multiple of 8) and a column of a panel, and may go on in the next
// panels.
template <class T, int ROWS>
__device__ unsigned long long operand(const Panel<T, ROWS>& panel, int row, int col) {
  constexpr unsigned long long SWIZZLE_128 = 1, TO_NEXT_8_ROWS = 1024 / 16;
  constexpr unsigned TO_NEXT_PANEL = sizeof(panel) / 16;
  // In a cluster, the higher bits of an address hold the block's rank.
  const unsigned start = shared_address(&panel) % (1 << 18) / 16 + (row * 128 + col * int(sizeof(T))) / 16;
  return SWIZZLE_128 << 62 | TO_NEXT_8_ROWS << 32 | (start + (TO_NEXT_PANEL << 16));
}

// Keeps the compiler from moving its own uses of these registers across this point.
template <int N>
__device__ void pin(float (&sum)[N][4]) {
#pragma unroll
  for (int i = 0; i < 4 * N; ++i) asm volatile("" : "+f"(sum[i / 4][i % 4])::"memory");
}

// Products go between wgmma_begin and wgmma_commit. Their sums are not to be touched until wgmma_wait.
template <int N>
__device__ void wgmma_begin(float (&sum)[N][4]) {
  pin(sum);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all but the latest PENDING groups.
template <int PENDING>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The same, before `sum` is read.
template <int PENDING, int N>
__device__ void wgmma_wait(float (&sum)[N][4]) {
  wgmma_wait<PENDING>();
  pin(sum);
}

#define SUMS_4(i) "+f"(sum[i][0]), "+f"(sum[i][1]), "+f"(sum[i][2]), "+f"(sum[i][3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 1), SUMS_4(i + 2), SUMS_4(i + 3)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 4), SUMS_16(i + 8), SUMS_16(i + 12)
#define FIRST_64                                                                                                 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, "    \
  "%23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, "    \
  "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SECOND_64                                                                                                \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, "    \
  "%85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, "    \
  "%105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, " \
  "%123, %124, %125, %126, %127"

// What a row of b's panels holds: one k for many n, as in a · b, or one n for many k, as in a · bᵀ.
enum Layout { N_BY_K, K_BY_N };

// Each of these is sum (64 x N) = a (64 x 16) · b (16 x N), plus the old sum if `add`.
// Warp w has rows 16 w to 16 w + 15, and sum[j] is its 8 columns from 8 j on, laid out as for mma.sync.
template <Layout B>
__device__ void wgmma_fp16(float (&sum)[32][4], unsigned long long a, unsigned long long b, bool add) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %130, 0; wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 "
               "{" FIRST_64 ", " SECOND_64 "}, %128, %129, p, 1, 1, 0, %131; }"
               : SUMS_64(0), SUMS_64(16) : "l"(a), "l"(b), "r"(int(add)), "n"(int(B)));
}

template <Layout B>
__device__ void wgmma_bf16(float (&sum)[16][4], unsigned long long a, unsigned long long b, bool add) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %66, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 "
               "{" FIRST_64 "}, %64, %65, p, 1, 1, 0, %67; }"
               : SUMS_64(0) : "l"(a), "l"(b), "r"(int(add)), "n"(int(B)));
}

// Here a is in registers, laid out as for mma.sync. They too must be left alone until wgmma_wait.
template <Layout B>
__device__ void wgmma_bf16(float (&sum)[16][4], const unsigned (&a)[4], unsigned long long b, bool add) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %69, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 "
               "{" FIRST_64 "}, {%64, %65, %66, %67}, %68, p, 1, 1, %70; }"
               : SUMS_64(0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(add)), "n"(int(B)));
}

#undef SUMS_4
#undef SUMS_16
#undef SUMS_64
#undef FIRST_64
#undef SECOND_64
