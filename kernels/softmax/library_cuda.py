"""PyTorch's own kernel."""

from typing import Any

import torch


def softmax(x: Any) -> Any:
    return torch.softmax(torch.from_dlpack(x), dim=1)
