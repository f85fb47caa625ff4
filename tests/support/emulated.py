"""Jobs through the emulator runner."""

from ado.config.devices import load_device
from ado.measure.emulated.runner import EmulatorRunner
from ado.model.settings import RunnerSettings, Settings


def emulator(limit=2e9, cache="cold", device="a100", **changes):
    """`changes` replace fields of the device."""
    settings = Settings(runner=RunnerSettings(name="emulator", max_instructions=limit), cache=cache)
    return EmulatorRunner(settings, load_device(device).model_copy(update=changes), ())
