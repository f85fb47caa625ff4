"""What a kernel in Python costs on a GPU: an audit from an empty folder, and one more point of a sweep.

    python experiments/python_kernels/benchmark.py [audit] [sweep]

The audit starts with empty caches. A point is the median gap between the points of a sweep whose kernels
Triton has compiled before.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

SWEEP = [
    "kernel=softmax.py",
    "variant=fused",
    "params.WARPS=4,8,16",
    "params.STAGES=1,2,3",
    "ncu.points=none",
]


def audit(folder: str, environment: dict[str, str]) -> None:
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "softmax.py"], cwd=folder, env=environment)
    print(f"audit: {time.perf_counter() - start:.1f} s")
    for run in json.loads(printed):
        shown = (
            "variant",
            "device",
            "status",
            "decision",
            "time.p50_us",
            "dram.bytes",
            "launch.registers",
            "error",
        )
        print("  ", *(f"{name}={run[name]}" for name in shown if run.get(name) is not None))


def sweep(folder: str, environment: dict[str, str]) -> None:
    """Each point stands twice, with another seed, so the second half finds Triton's cache filled."""
    command = [sys.executable, "-m", "ado", "run", "-m", "seed=0,1", *SWEEP]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        starts = [time.perf_counter() for line in process.stderr or () if re.match(r"\[\d+/.*running", line)]
    if process.returncode:
        sys.exit("the sweep failed")
    gaps, half = [later - earlier for earlier, later in pairwise(starts)], len(starts) // 2
    print(
        f"a point: {statistics.median(gaps[half:]):.3f} s, or "
        f"{statistics.median(gaps[:half]):.3f} s with its compile"
    )


def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="ado-") as folder:
        shutil.copy(Path(__file__).with_name("softmax.py"), folder)
        environment = os.environ | {
            "XDG_CACHE_HOME": f"{folder}/cache",
            "TRITON_CACHE_DIR": f"{folder}/triton",
        }
        for part in (audit, sweep):
            if part.__name__ in parts or not parts:
                part(folder, environment)


if __name__ == "__main__":
    main(sys.argv[1:])
