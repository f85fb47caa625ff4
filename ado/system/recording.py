"""Run outside tools: a compiler for what it prints, or a profiler on the user's program."""

import logging
import math
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

log = logging.getLogger(__name__)

# A wait with a timeout polls. Once a native library such as NVRTC has run, Ctrl-C may not end a blocking one.
_FOREVER_S = math.inf


def run_quietly(
    argv: Sequence[str], timeout_s: float | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """With no input, and all that it prints as `stdout`."""
    options |= {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(argv, encoding="utf-8", errors="replace", timeout=timeout_s, check=False, **options)


def start_profiler(argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """In a session of its own, so that it gets one SIGINT from here whether ado is interrupted or terminated.

    A shell's background job ignores SIGINT, and the profiler would inherit that.
    """
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(argv, start_new_session=True, preexec_fn=heed_interrupts, **options)


def run_recorder(argv: Sequence[str]) -> int | None:
    """The exit status, or None after a Ctrl-C, which is how people end the recording of a long program.

    The profiler then gets time to write its report. Output goes to stderr, since stdout may be JSON.
    """
    process = start_profiler(argv, stdout=2)
    try:
        return process.wait(_FOREVER_S)
    except KeyboardInterrupt:
        log.info("ending the recording; press Ctrl-C again to drop it")
    try:
        signal_profiler(process, signal.SIGINT)
        process.wait(_FOREVER_S)
        return None
    finally:
        signal_profiler(process, signal.SIGKILL)
        process.wait()


def signal_profiler(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
