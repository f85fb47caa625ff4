size: {n: 4096}
args:
  x: {dtype: float32, shape: [n]}
  z: {dtype: float32, shape: [n]}
  y: {dtype: float32, shape: [n], output: true}
  n: {dtype: int32, value: n}
reference: ../functions.py:add
variants:
  plain:
    params: {SALT: 0}
    cuda:
      - {source: ../add.cu, entry: add, grid: ["cdiv(n, 256)"], block: [256], args: [x, z, y, n]}
  torch: {cuda: ../functions.py:torch_add}
