"""Jobs made from a few lines of CUDA."""

import hashlib
from functools import cache
from pathlib import Path

from ado.config.request import Request
from ado.model.resolve import resolve
from ado.model.spec import KernelSpec
from ado.system.files import cache_dir, write_atomically

COPY = """__global__ void k(const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}"""
ARGS = {
    "x": {"dtype": "float32", "shape": ["n"]},
    "y": {"dtype": "float32", "shape": ["n"], "output": True},
    "n": {"dtype": "int32", "value": "n"},
}


@cache
def builtin_spec(kernel):
    return Request([f"kernel={kernel}", "runner=emulator"]).points()[0].job.spec


def builtin_job(kernel, variant, size=None):
    return resolve(builtin_spec(kernel), variant, "cuda", size)


def lasting_source(code):
    """At a path that is the same in every run, so that its build stays cached."""
    path = cache_dir(f"tests/{hashlib.sha256(code.encode()).hexdigest()[:16]}") / "k.cu"
    write_atomically(path, code.encode())
    return path


def cuda_job(code=COPY, *, args=None, launches=({},), python="", kernel=None, variant=None, **cuda):
    """By default y = 2x. `python` joins the reference in k.py; each other argument adds to its level."""
    source, script = lasting_source(code), Path("k.py").absolute()
    script.write_text("def reference(x):\n    return 2 * x\n" + python)
    launch = {"source": source, "entry": "k", "grid": ["cdiv(n, 64)"], "block": [64], "args": list(ARGS)}
    if "function" in cuda:
        cuda["function"] = f"{script}:{cuda['function']}"
    else:
        cuda["launches"] = [launch | changes for changes in launches]
    spec = {
        "name": "double",
        "size": {"n": 200},
        "args": ARGS | (args or {}),
        "reference": f"{script}:reference",
        "variants": {"only": {"cuda": cuda, **(variant or {})}},
        **(kernel or {}),
    }
    return resolve(KernelSpec.model_validate(spec), "only", "cuda")
