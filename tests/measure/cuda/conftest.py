import pytest
from support import fake_gpu

from ado.config.devices import load_catalog, load_device
from ado.measure.base import make_runner
from ado.measure.cuda.query import has_nvidia_device
from ado.model.settings import Settings


@pytest.fixture
def cuda_runner():
    """Makes a runner that takes few samples, on whichever CuPy the workers find."""
    pytest.importorskip("pynvml", reason="the CUDA packages are installed only on Linux")

    def make(device=None, gpu=0, timing=None, **settings):
        timing = {"samples": 4, "processes": 1, "warmup_s": 0} | (timing or {})
        settings = Settings.model_validate(
            {"runner": {"name": "cuda", "gpu": gpu}, "timing": timing, **settings}
        )
        made.append(make_runner(settings, device and load_device(device), load_catalog()))
        return made[-1]

    made = []
    yield make
    for runner in made:
        runner.close()


REAL = pytest.param(
    "real", marks=[pytest.mark.gpu, pytest.mark.skipif(not has_nvidia_device(), reason="needs an NVIDIA GPU")]
)


@pytest.fixture(params=["stand-in", REAL])
def any_gpu(request, monkeypatch):
    """The test runs on the stand-in, and on a real GPU where there is one."""
    if request.param == "stand-in":
        fake_gpu.install(monkeypatch)
    return request.param


@pytest.fixture
def measure(any_gpu, cuda_runner):
    return lambda job, **settings: cuda_runner(**settings).measure(job).profile
