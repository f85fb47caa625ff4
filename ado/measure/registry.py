"""The runners by name. Each is imported on demand, since macOS lacks the CUDA packages."""

import importlib
import sys
from collections.abc import Sequence

from ado.hardware.device import Device
from ado.measure.base import Runner
from ado.model.settings import RunnerName, Settings
from ado.system.errors import InputError

_RUNNERS = {
    "cpu": "ado.measure.cpu.runner:CpuRunner",
    "cuda": "ado.measure.cuda.runner:CudaRunner",
    "emulator": "ado.measure.emulated.runner:EmulatorRunner",
}


def automatic_runner() -> RunnerName:
    from ado.measure.cuda.presence import has_nvidia_device

    return "cuda" if has_nvidia_device() else "emulator"


def runner_class(name: RunnerName) -> type[Runner]:
    if name != "cpu" and sys.platform != "linux":
        raise InputError(f"the {name} runner needs NVRTC, which ado installs only on Linux; use runner=cpu")
    module, _, class_name = _RUNNERS[name].partition(":")
    found: type[Runner] = getattr(importlib.import_module(module), class_name)
    return found


def make_runner(settings: Settings, device: Device | None, catalog: Sequence[Device]) -> Runner:
    return runner_class(settings.runner.name)(settings, device, catalog)
