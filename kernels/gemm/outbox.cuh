// The epilogue of the steps that store by TMA.
#pragma once
#include "../common/hopper.cuh"
#include "../common/panel.cuh"

// A warp's way out for its 16 rows of sums, in pieces of 32 columns. It fills one buffer while TMA reads the other.
struct Outbox {
  Panel<float, 16> buffers[2];

  // Pieces go in order. `sum` points at this one's four fragments, and lane i holds the bias of its column i.
  __device__ void send(int piece, const float (*sum)[4], float shift, const TensorMap& c, int top, int left) {
    const int lane = threadIdx.x % 32;
    Panel<float, 16>& buffer = buffers[piece % 2];
    wait_for_stores<1>();
    __syncwarp();
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int col = 8 * j + lane % 4 * 2;
      const float first = __shfl_sync(0xffffffff, shift, col), second = __shfl_sync(0xffffffff, shift, col + 1);
#pragma unroll
      for (int i = 0; i < 2; ++i)
        *reinterpret_cast<float2*>(buffer.at(lane / 4 + 8 * i, col)) = {fmaxf(sum[j][2 * i] + first, 0.0f),
                                                                        fmaxf(sum[j][2 * i + 1] + second, 0.0f)};
    }
    fence_async_proxy();
    __syncwarp();
    if (lane == 0) {
      tma_store(c, &buffer, left + 32 * piece, top);
      commit_stores();
    }
  }
};
