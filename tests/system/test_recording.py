import signal
import sys
from pathlib import Path

from ado.system.recording import INTERRUPTED, run_recorder

RECORDER = """
import os, signal, time
try:
    time.sleep(0.2)
    os.kill(os.getppid(), signal.SIGINT)
    time.sleep(30)
except KeyboardInterrupt:
    time.sleep(0.4)
    open("report", "w").write("whole")
"""


def test_ctrl_c_lets_the_profiler_finish_its_report():
    signal.siginterrupt(signal.SIGINT, False)  # as NVRTC leaves it
    assert run_recorder([sys.executable, "-S", "-c", RECORDER]) == INTERRUPTED
    assert Path("report").read_text() == "whole"


def test_a_profiler_heeds_interrupts_that_a_background_job_ignores():
    ignores = "import signal; raise SystemExit(signal.getsignal(signal.SIGINT) == signal.SIG_IGN)"
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert run_recorder([sys.executable, "-S", "-c", ignores]) == 0
    finally:
        signal.signal(signal.SIGINT, previous)


def test_the_status_is_the_profilers():
    assert run_recorder([sys.executable, "-S", "-c", "raise SystemExit(3)"]) == 3
