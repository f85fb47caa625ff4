from pathlib import Path

import pytest
from support.jobs import ARGS, cuda_job

from ado.config.devices import load_device
from ado.measure.emulated.runner import EmulatorRunner
from ado.model.settings import Settings
from ado.system.errors import InputError, VariantError

pytest.importorskip("cuda.bindings", reason="the CUDA packages are installed only on Linux")

KERNELS = """
from numba import cuda, float32
from factor import FACTOR

TILE = 1
LAST = TILE - 1

@cuda.jit
def k(x, y, n):
    tile = cuda.shared.array(TILE, float32)
    row, column = cuda.blockIdx.x, cuda.threadIdx.x
    tile[LAST - column] = x[row, column]
    cuda.syncthreads()
    if row < n and column < y.shape[1]:
        y[row, column] = FACTOR * tile[LAST - column]

@cuda.jit
def broken(x, y, n):
    y[0, 0] = x.nothing
"""


def measure(entry, factor=2):
    Path("factor.py").write_text(f"FACTOR = {factor}")
    Path("kernels.py").write_text(KERNELS)
    args = {name: ARGS[name] | {"shape": ["n", 32]} for name in "xy"}
    launch = {"source": Path("kernels.py").absolute(), "entry": entry, "grid": ["n"], "block": [32]}
    job = cuda_job(args=args, launches=[launch], params={"TILE": 32})
    runner = EmulatorRunner(
        Settings.model_validate({"runner": {"name": "emulator"}}), load_device("a100"), ()
    )
    try:
        return runner.measure(job).profile
    except InputError as error:
        if "needs numba-cuda" in str(error):
            pytest.skip(str(error))
        raise


def test_a_numba_kernel_runs_with_its_params_and_follows_its_imports():
    (launch,) = measure("k").launches
    assert (launch.name, launch.metrics.get("launch.shared_bytes")) == ("k", 128)
    assert launch.metrics.get("global.load.sectors") == 200 * 4
    assert any(Path(line.file).name == "kernels.py" for line in launch.lines)
    with pytest.raises(VariantError, match="elements of y are wrong"):
        measure("k", factor=3)


def test_its_errors_are_one_line():
    with pytest.raises(VariantError, match=r"^kernels\.py:19: Unknown attribute 'nothing'"):
        measure("broken")
    with pytest.raises(InputError, match="did you mean 'broken'"):
        measure("borken")
