description: The product of gemm, without its bias and relu
size: {m: 4096, n: 4096, k: 4096}
args:
  a: {dtype: float32, shape: [m, k]}
  b: {dtype: float32, shape: [k, n]}
  c: {dtype: float32, shape: [m, n], output: true}
reference: ../functions.py:product
reference_on_gpu: true
flops: 2 * m * n * k
sum_length: k
variants:
  cublas:
    args: {a: {dtype: float16}, b: {dtype: float16}}
    precision: tensor_fp16
    cuda: ../functions.py:gemm_ex
