"""The program that ncu profiles: one call of each job, between cudaProfilerStart and Stop.

Jobs are numbered files in a folder, so that one ncu serves many, and can also run the program again.
"""

import os
import pickle
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from ado.measure.cuda.code import Code, build_harness
from ado.system.errors import AdoError
from ado.system.files import write_atomically
from ado.toolchain.program import Program

_POLL_S = 0.005
_LIBRARIES = "libraries"

_COMMAND = (sys.executable, "-P", "-m", "ado.measure.cuda.target")


class Orders:
    """The main process's end."""

    def __init__(self, index: int, folder: Path) -> None:
        self.folder, self.sent = folder, 0
        self.command = [*_COMMAND, str(index), str(folder), str(os.getpid())]

    def send(self, order: tuple[Code, int] | Program | None) -> None:
        """A job and its seed, or the harness for one tiny launch. None ends the program."""
        write_atomically(self.folder / f"{self.sent}.job", pickle.dumps(order))
        self.sent += 1

    def expect(self, libraries: Sequence[str]) -> None:
        """It imports these while it waits."""
        if libraries and not (self.folder / _LIBRARIES).exists():
            write_atomically(self.folder / _LIBRARIES, " ".join(libraries).encode())

    def is_done(self) -> bool:
        return (self.folder / f"{self.sent - 1}.done").exists()

    @property
    def is_spent(self) -> bool:
        """A variant has left the program changed for others."""
        return (self.folder / "spent").exists()


def probe_command(index: int = 0) -> list[str]:
    """A program of one tiny launch on that GPU, to learn whether ncu may read counters."""
    return [*_COMMAND, str(index)]


def environment() -> dict[str, str]:
    """Lets the program import what this process can."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def _probe(index: int) -> None:
    from ado.measure.cuda import driver
    from ado.measure.cuda.harness import Harness

    facts = driver.properties()[index]
    driver.select(index)
    harness = Harness(build_harness(f"sm_{facts['major']}{facts['minor']}"))
    with driver.profiled():
        harness.mark()


def _serve(index: int, folder: Path, owner: int) -> None:
    from ado.measure.cuda import driver
    from ado.measure.cuda.execution import Arena, CudaExecution
    from ado.measure.cuda.harness import Harness
    from ado.measure.cuda.problem import drawn_on_device
    from ado.measure.cuda.triton_calls import tuning
    from ado.measure.data import FIRST, Inputs
    from ado.measure.sources import libraries_in
    from ado.measure.tampering import Watch
    from ado.measure.usercode import Scope, import_libraries
    from ado.toolchain.toolkit import load_for_cupy

    def profile(code: Code, seed: int, harness: Harness) -> None:
        # ncu looks at one kernel at a time, so a graph would add nothing but a need for a newer ncu.
        code = replace(code, job=code.job.model_copy(update={"graph": False}))
        on_device = drawn_on_device(code)
        draw = Inputs(code.job, seed, elsewhere=on_device).draw(FIRST)
        execution = CudaExecution(code, harness, Arena([code.job]), seed, on_device)
        if code.job.function:
            with tuning(code):
                execution.call(draw)  # whatever a first call compiles or tunes stays out of the report
        execution.set_up(draw)
        with driver.profiled():
            execution.work()

    load_for_cupy()
    driver.properties()  # ncu attaches here. A context would disturb a timing, so that waits for a job.
    harness = None
    for number in count():
        while not (path := folder / f"{number}.job").exists():
            if (hint := folder / _LIBRARIES).exists():
                import_libraries(hint.read_text().split())
            os.kill(owner, 0)  # raises once the command is gone
            time.sleep(_POLL_S)
        if (order := pickle.loads(path.read_bytes())) is None:
            return
        driver.select(index)
        import_libraries([] if isinstance(order, Program) else libraries_in(order[0].job))
        harness, watch = (
            harness or Harness(order if isinstance(order, Program) else order[0].harness),
            Watch(),
        )
        if isinstance(order, Program):
            with driver.profiled():
                harness.mark()
        else:
            with Scope():
                profile(order[0], order[1], harness)
        driver.tidy_up(0)  # ncu saves all of the program's memory for each launch
        if watch.left_traces():
            (folder / "spent").touch()
        path.with_suffix(".done").touch()


def main(index: str, *orders: str) -> None:
    from ado.measure.cuda import driver

    try:
        with driver.explained():
            if orders:
                _serve(int(index), Path(orders[0]), int(orders[1]))
            else:
                _probe(int(index))
    except AdoError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
