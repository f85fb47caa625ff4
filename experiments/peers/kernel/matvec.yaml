description: The dot products of cosine, without its norms
size: {n: 1000000, d: 768}
args:
  query: {dtype: float32, shape: [d]}
  vectors: {dtype: float32, shape: [n, d]}
  scores: {dtype: float32, shape: [n], output: true}
reference: ../functions.py:dot_products
reference_on_gpu: true
flops: 2 * n * d
sum_length: d
variants:
  cublas:
    cuda: ../functions.py:gemv
