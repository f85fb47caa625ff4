description: c = aᵀ · b over the first K rows, so that a param sets the amount of work
size: {n: 8192}
args:
  a: {dtype: float16, shape: [n + 256, n]}
  b: {dtype: float16, shape: [n + 256, n]}
  c: {dtype: float16, shape: [n, n], output: true}
reference: ../functions.py:product
reference_on_gpu: true
variants:
  cublas: {params: {K: 8192}, cuda: ../functions.py:cublas_product}
