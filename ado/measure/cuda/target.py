"""The program that ncu profiles: one call of a variant, between cudaProfilerStart and Stop."""

import os
import pickle
import sys
from pathlib import Path

from ado.hardware.device import Device
from ado.model.job import Job
from ado.system.errors import AdoError

_COMMAND = (sys.executable, "-P", "-m", "ado.measure.cuda.target")


def probe_command(index: int = 0) -> list[str]:
    """A program of one tiny launch on that GPU, to learn whether ncu may read counters."""
    return [*_COMMAND, str(index)]


def job_command(index: int, job: Job, device: Device, seed: int, folder: Path) -> list[str]:
    """It reads the job from a file in `folder`."""
    path = folder / "job.pickle"
    path.write_bytes(pickle.dumps((job, device, seed)))
    return [*_COMMAND, str(index), str(path)]


def environment() -> dict[str, str]:
    """Lets the program import what this process can."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def _probe(index: int) -> None:
    from ado.measure.cuda import driver
    from ado.measure.cuda.gate import Gate

    facts = driver.properties()[index]
    gate = Gate(f"sm_{facts['major']}{facts['minor']}")
    with driver.profiled():
        gate.pass_through()


def _run(job: Job, device: Device, seed: int) -> None:
    from ado.measure.cuda import driver
    from ado.measure.cuda.buffers import DeviceBuffers
    from ado.measure.cuda.work import Work
    from ado.measure.data import make_data
    from ado.measure.launches.prepare import prepare

    # ncu looks at one kernel at a time, so a graph would add nothing but a need for a newer ncu.
    job = job.model_copy(update={"graph": False})
    buffers = DeviceBuffers(job, make_data(job, seed).initial)
    work = Work(job, prepare(job, device), buffers)
    # Whatever a first call compiles or tunes stays out of the report.
    work.call()
    driver.synchronize()
    buffers.queue_reset()
    with driver.profiled():
        work.call()


def main(index: str, path: str | None = None) -> None:
    from ado.measure.cuda import driver

    try:
        with driver.explained():
            driver.select(int(index))
            if path is None:
                _probe(int(index))
            else:
                _run(*pickle.loads(Path(path).read_bytes()))
    except AdoError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
