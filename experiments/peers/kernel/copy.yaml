description: A copy from one buffer on the device to another, which reads and writes 8 * n bytes in all
size: {n: 2 ** 26}
args:
  x: {dtype: float32, shape: [n]}
  y: {dtype: float32, shape: [n], output: true}
reference: ../functions.py:same
reference_on_gpu: true
tolerance: {rtol: 0, atol: 0}
variants:
  memcpy:
    cuda: ../functions.py:memcpy
