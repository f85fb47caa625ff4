"""Peers that solve an easier problem than the kernel that they are held against, and their references."""

from typing import Any

import numpy as np


def same(x: np.ndarray) -> np.ndarray:
    return x.copy()


def memcpy(x: Any, y: Any) -> None:
    from cupy.cuda import runtime

    runtime.memcpyAsync(y.data.ptr, x.data.ptr, x.nbytes, runtime.memcpyDefault, 0)


def dot_products(query: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors.astype(np.float64) @ query.astype(np.float64)


def gemv(query: Any, vectors: Any, scores: Any) -> None:
    import torch

    torch.mv(torch.from_dlpack(vectors), torch.from_dlpack(query), out=torch.from_dlpack(scores))
