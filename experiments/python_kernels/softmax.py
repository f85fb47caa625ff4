import torch
import triton
import triton.language as tl

import ado


@ado.kernel(size={"m": 8192, "n": 4096}, flops="5 * m * n")
def softmax(m, n, device):
    return {"x": torch.randn(m, n, device=device, dtype=torch.bfloat16)}


@softmax.reference
def exact(x):
    return torch.softmax(x.double(), 1)


@softmax.variant
def eager(x):
    e = torch.exp(x - x.amax(1, keepdim=True))
    return e / e.sum(1, keepdim=True)


@triton.jit
def rows(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * n + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < n
    v = tl.load(x + i, inside, -float("inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v))
    tl.store(out + i, e / tl.sum(e), inside)


@softmax.variant(params={"WARPS": 8, "STAGES": 1}, addresses=["unfused"])
def fused(x, m, n, WARPS, STAGES):
    out = torch.empty_like(x)
    rows[(m,)](x, out, n, triton.next_power_of_2(n), num_warps=WARPS, num_stages=STAGES)
    return out


print(ado.audit(kernel=softmax).to_json(orient="records"))
