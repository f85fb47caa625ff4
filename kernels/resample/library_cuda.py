"""No library has this as one call, so torch.compile fuses PyTorch's search, gathers and blend."""

from typing import Any

import torch


def resample(source: Any, source_times: Any, target_times: Any) -> Any:
    return _fused(*map(torch.from_dlpack, (source, source_times, target_times)))


@torch.compile(dynamic=False, options={"compile_threads": 1})
def _fused(source: Any, times: Any, wanted: Any) -> Any:
    passed = torch.searchsorted(times, wanted, right=True)
    before, after = (passed - 1).clamp(min=0), passed.clamp(max=times.shape[1] - 1)
    start, end = times.gather(1, before), times.gather(1, after)
    weight = torch.where(before == after, 0, (wanted - start) / (end - start))
    trajectory = torch.arange(len(source), device=source.device)[:, None]
    first, second = source[trajectory, before].float(), source[trajectory, after].float()
    return (first + weight[..., None] * (second - first)).to(source.dtype)
