"""Two backends of PyTorch's scaled_dot_product_attention as yardsticks."""

from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def flash(q: Any, k: Any, v: Any, batch: int, CAUSAL: int) -> torch.Tensor:
    return _attend(SDPBackend.FLASH_ATTENTION, (q, k, v), batch, CAUSAL)


def cudnn(q: Any, k: Any, v: Any, batch: int, CAUSAL: int) -> torch.Tensor:
    return _attend(SDPBackend.CUDNN_ATTENTION, (q, k, v), batch, CAUSAL)


def _attend(backend: SDPBackend, arrays: tuple[Any, ...], batch: int, causal: int) -> torch.Tensor:
    q, k, v = (torch.from_dlpack(array).unflatten(0, (batch, -1)) for array in arrays)
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=bool(causal)).flatten(0, 1)
