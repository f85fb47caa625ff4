import pytest

from ado.config.devices import load_catalog, load_device
from ado.measure.registry import make_runner
from ado.model.settings import Settings


@pytest.fixture
def cuda_runner():
    """Makes a runner that takes few samples, on whichever CuPy the workers find."""
    pytest.importorskip("cuda.bindings", reason="the CUDA packages are installed only on Linux")

    def make(device=None, gpu=0, timing=None, **settings):
        timing = {"samples": 4, "processes": 1, "warmup_s": 0} | (timing or {})
        settings = Settings.model_validate(
            {"runner": {"name": "cuda", "gpu": gpu}, "timing": timing, **settings}
        )
        return make_runner(settings, device and load_device(device), load_catalog())

    return make
