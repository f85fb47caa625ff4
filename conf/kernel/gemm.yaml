description: c = relu(a · b + bias), where a is m × k and b is k × n
size: {m: 512, n: 512, k: 512}
size_on:
  emulator: {m: 1024, n: 1024, k: 1024}
  cuda: {m: 4096, n: 4096, k: 4096}
check_size: {m: 264, n: 136, k: 136}
args:
  a: {dtype: float32, shape: [m, k]}
  b: {dtype: float32, shape: [k, n]}
  bias: {dtype: float32, shape: [n]}
  c: {dtype: float32, shape: [m, n], output: true}
  m: {dtype: int32, value: m}
  n: {dtype: int32, value: n}
  k: {dtype: int32, value: k}
reference: ../../kernels/gemm/reference.py:reference
reference_on_gpu: true
flops: 2 * m * n * k + 2 * m * n
sum_length: k

variants:
  naive:
    hypothesis: The definition, written down. One thread for each element, and a launch for each operation.
    cuda:
      params: {TILE: 16}
      constraints: [TILE <= 32]
      launches:
        - &matmul
          source: ../../kernels/gemm/naive.cu
          entry: matmul
          grid: ["cdiv(m, TILE) * cdiv(n, TILE)"]
          block: [TILE, TILE]
          args: [a, b, c, m, n, k]
        - &add_bias
          source: ../../kernels/gemm/epilogue.cu
          entry: add_bias
          grid: ["cdiv(m * n, 256)"]
          block: [256]
          args: [bias, c, m, n]
        - &relu
          source: ../../kernels/gemm/epilogue.cu
          entry: relu
          grid: ["cdiv(m * n, 256)"]
          block: [256]
          args: [c, m, n]
    cpu:
      function: ../../kernels/gemm/naive.py:gemm
      hypothesis: The definition, written down. Three loops on one core, and a pass for each operation.

  coalesced:
    after: naive
    addresses: [uncoalesced]
    hypothesis: Neighbouring threads take neighbouring columns, so a request touches 2 sectors, not up to 16.
    params: {TILE: 16}
    cuda:
      constraints: [TILE <= 32]
      launches:
        - {<<: *matmul, source: ../../kernels/gemm/coalesced.cu}
        - *add_bias
        - *relu
    cpu:
      function: ../../kernels/gemm/coalesced.py:gemm
      hypothesis: Walking along rows of b uses every float of a cache line, and lets the compiler vectorize.

  fused:
    after: coalesced
    addresses: [unfused, launch_overhead]
    hypothesis: Bias and relu in the product's own launch save two launches and two round trips of c.
    cuda:
      params: {TILE: 16}
      constraints: [TILE <= 32]
      launches:
        - &gemm
          source: ../../kernels/gemm/fused.cu
          entry: gemm
          grid: ["cdiv(m, TILE) * cdiv(n, TILE)"]
          block: [TILE, TILE]
          args: [a, b, bias, c, m, n, k]
    cpu:
      function: ../../kernels/gemm/fused.py:gemm
      hypothesis: Bias and relu on a row that is still in cache save two passes over c.

  coarsened:
    after: coalesced
    addresses: [low_reuse, instruction_overhead]
    hypothesis: Tiles in shared memory and 4 × 4 sums in each thread's registers make every load feed many FMAs.
    cuda:
      params: {TILE: 64, PER_THREAD: 4, DEPTH: 16}
      constraints: &coarsened_limits
        - TILE % PER_THREAD == 0
        - TILE // PER_THREAD <= 32
        - 2 * TILE * DEPTH * 4 <= 48 * 1024
      launches:
        - &coarsened {<<: *gemm, source: ../../kernels/gemm/coarsened.cu, block: [(TILE // PER_THREAD) ** 2]}
    cpu:
      function: ../../kernels/gemm/coarsened.py:gemm
      hypothesis: Six rows of sums in vector registers make every load feed many FMAs, on every core.

  overcoarsened:
    after: coarsened
    addresses: [low_reuse, instruction_overhead]
    hypothesis: If 4 × 4 sums in a thread are good, 16 × 16 should be better, provided that the registers hold them.
    cuda:
      params: {TILE: 256, PER_THREAD: 16, DEPTH: 4}
      constraints: *coarsened_limits
      launches: [*coarsened]

  tensor_core:
    after: coarsened
    addresses: [tensor_cores_idle]
    hypothesis: With fp16 inputs, the tensor cores do the multiplications, under a roof many times higher.
    args: &halves {a: {dtype: float16}, b: {dtype: float16}}
    precision: tensor_fp16
    min_arch: sm_70
    cuda:
      params: {TILE: 64, DEPTH: 64}
      constraints:
        - TILE % 32 == 0 and DEPTH % 32 == 0
        - 2 * (2 * TILE * DEPTH + 8 * (TILE + DEPTH)) + 4096 <= 48 * 1024
      launches:
        - {<<: *gemm, source: ../../kernels/gemm/tensor_core.cu, block: [128]}

  pipelined:
    after: tensor_core
    addresses: [stall, instruction_overhead]
    hypothesis: cp.async loads the next tiles during the multiplications, with no trip through registers.
    args: *halves
    precision: tensor_fp16
    min_arch: sm_80
    cuda:
      params: {TILE: 64, DEPTH: 64, STAGES: 3}
      constraints: [TILE % 32 == 0 and DEPTH % 32 == 0, STAGES >= 2]
      launches:
        - <<: *gemm
          source: ../../kernels/gemm/pipelined.cu
          block: [128]
          shared_bytes: STAGES * 2 * (2 * TILE * DEPTH + 8 * (TILE + DEPTH))

  tuned:
    after: coarsened
    addresses: [low_reuse, stall]
    hypothesis: Blocks of b that fit in L2, and threads that take blocks as they become free, keep the FMA units fed.
    cpu:
      function: ../../kernels/gemm/tuned.py:gemm
      params: {DEPTH: 512, COLUMNS: 256}
      constraints: [DEPTH > 0, COLUMNS > 0 and COLUMNS % 64 == 0]

  library:
    yardstick: true
    cuda:
      function: ../../kernels/gemm/library_cuda.py:fp32
      hypothesis: cuBLAS in fp32, with TF32 off.
    cpu:
      function: ../../kernels/gemm/library.py:gemm
      hypothesis: NumPy on its BLAS.

  library_fp16:
    yardstick: true
    hypothesis: cuBLAS with fp16 inputs and fp32 sums.
    args: *halves
    precision: tensor_fp16
    cuda: ../../kernels/gemm/library_cuda.py:fp16
