"""A small kernel in plain Python, with a variant for each way of going wrong."""

import errno
from contextlib import contextmanager
from pathlib import Path

import yaml

# One short process a run, and no second measurement: these tests are about the workflow.
QUICK = ("runner=cpu", "cache=hot", "timing.samples=5", "timing.processes=1", "timing.warmup_s=0")

CODE = """
import ctypes, os, time
from pathlib import Path
import numpy as np

def reference(x, a):
    return a * x

def slow(x, y, a, PAUSE):
    time.sleep(PAUSE / 1000)
    y[...] = a * x

def fast(x, y, a):
    np.multiply(x, a, out=y)

def wrong(x, y, a):
    y[...] = a * x + 1

def crash(y):
    ctypes.string_at(0)

def hang(y):
    Path("worker.pid").write_text(str(os.getpid()))
    while not Path("release").exists():
        time.sleep(0.05)

def throw(y):
    raise ValueError("no such luck")
"""


def variant(name, **more):
    return {"cpu": f"../toy.py:{name}", **more}


def write_toy(folder="mine", variants=None, code=CODE, **changes):
    """Returns the arguments that choose it."""
    config = {
        "size": {"n": 64},
        "args": {
            "x": {"dtype": "float32", "shape": ["n"]},
            "y": {"dtype": "float32", "shape": ["n"], "output": True},
            "a": {"dtype": "float32", "value": 2.5},
        },
        "reference": "../toy.py:reference",
        "flops": "n",
        "variants": variants
        or {
            "slow": variant("slow", params={"PAUSE": 10}, constraints=["PAUSE < 100"]),
            "fast": variant("fast", after="slow", hypothesis="No pause."),
        },
        **changes,
    }
    folder = Path(folder)
    (folder / "kernel").mkdir(parents=True, exist_ok=True)
    (folder / "kernel" / "toy.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    (folder / "toy.py").write_text(code)
    return ("--config-dir", str(folder), "kernel=toy")


def mlflow_runs():
    """Every run of the store, by id, as MLflow itself sees it."""
    from ado.tracking.client import Client
    from ado.tracking.location import locate

    return {run.info.run_id: run for run in Client(locate()).search()}


def artifact(run_id, path):
    return Path("mlruns/artifacts/ado", run_id, "artifacts", path)


@contextmanager
def full_disk(monkeypatch):
    """The one that holds mlruns/, with the runs that wait there."""
    from ado.results import folder

    write = folder.write_atomically

    def refuse(path, content):
        if "mlruns" in path.parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_atomically", refuse)
        yield
