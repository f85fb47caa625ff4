"""Ask the emulator for the source line of what went wrong on a GPU, which itself names none."""

import io
import re
import threading
from contextlib import redirect_stderr, suppress

from ado.hardware.device import Device
from ado.model.job import Job
from ado.model.settings import Settings
from ado.system import workers
from ado.system.errors import AdoError, WrongResult
from ado.system.units import format_size

BUDGET_S = 6.0

_INSTRUCTIONS = 2e8  # a longer job is checked at a smaller size, and only sampled at its own
_PRELOAD = ("ado.emulator.kernel", "ado.measure.emulated.work", "ml_dtypes")


def ask_emulator(job: Job, device: Device, settings: Settings) -> str:
    """A clause for the error's message, within BUDGET_S. It is empty if the emulator cannot run the job."""
    runner = settings.runner.model_copy(update={"max_instructions": _INSTRUCTIONS})
    arguments = (job, device, settings.model_copy(update={"runner": runner}))
    answer, cancel = "", threading.Event()

    def ask() -> None:
        nonlocal answer
        with suppress(AdoError, OSError):
            answer = workers.call(_look, *arguments, timeout_s=2 * BUDGET_S, preload=_PRELOAD, cancel=cancel)

    # A worker's own deadline leaves out the start of its server, and the emulator may extend it.
    (thread := threading.Thread(target=ask, daemon=True)).start()
    try:
        thread.join(BUDGET_S)
        if thread.is_alive():
            return f"the emulator had no answer in {BUDGET_S:g} s; runner=emulator may give the source line"
        return answer
    finally:
        cancel.set()


def _look(job: Job, device: Device, settings: Settings) -> str:
    from ado.measure.emulated.session import KernelFault
    from ado.measure.emulated.work import emulate

    try:
        with redirect_stderr(io.StringIO()):  # the GPU has printed it all already
            profile = emulate(job, device, settings, check=True).profile
    except KernelFault as fault:
        names_its_size = re.search(rf"\bat ({'|'.join(job.size)})=\d", str(fault))
        where = "" if names_its_size or not job.size else f", at {format_size(job.size)}"
        return f"the emulator finds: {fault}{where}"
    except WrongResult:
        return "it is wrong in the emulator too, where no line is at fault"
    size = format_size(profile.details.get("check_size", job.size))
    return "the emulator finds no fault" + f" at {size}" * bool(size)
