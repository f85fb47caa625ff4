"""Record a Python program's stacks with py-spy."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from ado.system.errors import InputError
from ado.system.recording import run_recorder


def record(command: Sequence[str], folder: Path) -> Path:
    """A speedscope file of the threads that ran, in child processes too."""
    py_spy = shutil.which("py-spy", path=Path(sys.executable).parent) or shutil.which("py-spy")
    if py_spy is None:
        raise InputError("py-spy was not found; `pip install py-spy`, or name a profile")
    if shutil.which(command[0]) is None:
        raise InputError(f"the command '{command[0]}' was not found")
    output = folder / "profile.speedscope.json"
    argv = [py_spy, "record", "--format=speedscope", "--subprocesses", f"--output={output}", "--", *command]
    run_recorder(argv)
    # py-spy can fail after it has written the profile, when the program ends under it.
    if not output.exists() or not output.stat().st_size:
        raise InputError(
            "py-spy recorded nothing; its message is above. It needs a "
            "Python program that runs for a while, and permission to trace it (in a container: SYS_PTRACE)"
        )
    return output
