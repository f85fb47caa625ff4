"""Shared accesses are counted as the instructions that nvdisasm shows ptxas to make of them."""

import re
import subprocess
from importlib import metadata

import numpy as np
import pytest
from support.emulation import launch

from ado.toolchain.build import build
from ado.toolchain.program import BuildRequest

# The element type, and straight-line code on `s`.
PATTERNS = {
    "three_of_four": ("float", "r = s[4 * t + 1] + s[4 * t + 2] * s[4 * t + 3];"),
    "two_apart": ("float", "r = s[4 * t] + s[4 * t + 2];"),
    "odd_rows": ("float", "for (int i = 0; i < 16; ++i) r += s[33 * t + i];"),
    "even_rows": ("float", "for (int i = 0; i < 16; ++i) r += s[34 * t + i];"),
    "shifted": ("float", "for (int i = 0; i < 16; ++i) r += s[32 * t + i + 1];"),
    "scaled_at_run_time": ("float", "for (int i = 0; i < 8; ++i) r += s[n * 4 * t + i];"),
    "three_stores": ("float", "for (int i = 0; i < 3; ++i) s[4 * t + i] = out[i];"),
    "update": ("float", "for (int i = 0; i < 4; ++i) s[4 * t + i] += n;"),
    "across_shuffles": ("float", "for (int i = 0; i < 4; ++i) r += __shfl_xor_sync(~0u, s[4 * t + i], 1);"),
    "across_divisions": ("float", "for (int i = 0; i < 4; ++i) r = s[4 * t + i] / (r + n);"),
    "shorts": ("short", "for (int i = 0; i < 16; ++i) r += s[32 * t + i];"),
    "doubles": ("double", "for (int i = 0; i < 16; ++i) r += s[32 * t + i];"),
}
KERNEL = """extern "C" __global__ void {name}(float* out, int n) {{
    __shared__ {element} s[2048];
    int t = threadIdx.x; float r = 0;
    s[t] = out[t]; __syncthreads();
    {code}
    __syncthreads(); out[t] = r + s[n];
}}
"""


def test_requests_match_the_disassembly(tmp_path):
    try:
        tool = next(
            path.locate() for path in metadata.files("nvidia-cuda-nvdisasm") if path.name == "nvdisasm"
        )
    except metadata.PackageNotFoundError:
        pytest.skip("nvidia-cuda-nvdisasm is not installed")
    source = tmp_path / "patterns.cu"
    kernels = (KERNEL.format(name=name, element=kind, code=code) for name, (kind, code) in PATTERNS.items())
    source.write_text("".join(kernels))
    program = build(BuildRequest(source, "sm_86", entries=()))
    listing = subprocess.check_output([tool, "-c", program.cubin_path], text=True)
    for name in PATTERNS:
        sass = listing.split(f"\n.text.{name}:")[1].split("//-----")[0]
        total = launch(program.ptx, name, 1, 32, np.ones(32, np.float32), 1, check_races=False).total
        expected = [len(re.findall(rf"\b{opcode}\b", sass)) for opcode in ("LDS", "STS")]
        assert [total.shared_load_requests, total.shared_store_requests] == expected, name
