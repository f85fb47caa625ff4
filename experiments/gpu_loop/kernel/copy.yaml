size: {n: 2 ** 26}
args:
  x: {dtype: float32, shape: [n]}
  y: {dtype: float32, shape: [n], output: true}
reference: ../functions.py:copy
reference_on_gpu: true
variants:
  plain:
    cuda:
      - {source: ../add.cu, entry: copy, grid: [n // 1024], block: [256], args: [x, y]}
