"""PyTorch's mean, then cuBLAS's product."""

from typing import Any

import torch


def avg_matvec(x: Any, matrix: Any, y: Any) -> None:
    x, matrix, y = map(torch.from_dlpack, (x, matrix, y))
    torch.mm(x.mean(dim=2), matrix.T, out=y)
