"""What a launcher's job does, in its own process and perhaps on another machine."""

import os
import platform
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import cycle
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import DictConfig

from ado.config.compose import to_data
from ado.config.points import Planner, Point
from ado.loop.runners import Runners
from ado.loop.session import Result, Session
from ado.measure.registry import runner_class
from ado.model.record import RunRecord
from ado.results.folder import RunFolder, read_folder
from ado.system.errors import AdoError
from ado.system.locks import host_lock
from ado.system.text import log_to_stderr
from ado.tracking.publisher import Publisher

NUMBER = "ado_job"  # the key that tells a job which one it is
NO_ANSWER = "its job ended without a result; resume=true runs it again"

_runners: list[Runners] = []  # of this process, which may run many jobs
_last_gpu = 0


def thread_limits() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.endswith(("_NUM_THREADS", "M_THREADS"))}


def close_runners() -> None:
    while _runners:
        _runners.pop().close()


@dataclass(frozen=True)
class Task:
    """The function that Hydra calls in each job."""

    folder: Path
    config_dirs: list[Path]
    literals: dict[str, str]
    pick_gpu: bool
    parent_pid: int | None  # the command's process, where jobs are its children
    thread_limits: dict[str, str] = field(default_factory=thread_limits)

    def __call__(self, config: DictConfig) -> None:
        if self.parent_pid != os.getpid():
            self._settle_in()
        _runners[:] = _runners or [Runners(self.config_dirs)]
        data = to_data(config)
        path = self.folder / str(data.pop(NUMBER))
        order = read_folder(path).record
        assert isinstance(order, RunRecord)
        try:
            # Planned here, because `runner=auto` depends on the machine.
            with self._place(Planner(self.literals).points(data)[0]) as point:
                self._work(point, order, path)
        except AdoError as error:
            if order.status == "ok":
                order.profile.warnings.append(f"No counters: {error}.")
            else:
                order.status, order.error = "failed", str(error)
            RunFolder(order.model_copy(update={"run_id": ""})).write(path)
        except KeyboardInterrupt:
            # Slurm ends this job alone, and submitit would wait for a result that never comes.
            if self.parent_pid:
                raise
        finally:
            if self.parent_pid is None:
                close_runners()

    def _work(self, point: Point, order: RunRecord, path: Path) -> None:
        """The order is a run that has not begun, one that was cut off, or a winner without counters."""
        with closing(Publisher(catches_up=False)) as publisher:
            session = Session(_runners[0], publisher)
            session.runners.admit([point])
            session.runners.expect([point], in_sweep=order.status != "ok")
            result = session.prepare(point, order.parent_id)
            if order.status == "ok":
                session.inspect(result := Result(point, order, result.snapshot))
                publisher.save(order, result.files)
            else:
                if order.revision:
                    publisher.save(
                        order.model_copy(update={"error": "its job was preempted, and started again"})
                    )
                update = {"status": "killed", "error": NO_ANSWER, "revision": 1}
                RunFolder(result.record.model_copy(update=update)).write(path)
                result = session.execute(result, f"[{int(path.name) + 1}]")
            RunFolder(result.record.model_copy(update={"run_id": ""}), result.files).write(path)
        if publisher.is_done:
            RunFolder(result.record).write(path)

    @contextmanager
    def _place(self, point: Point) -> Iterator[Point]:
        runner = point.settings.runner
        with ExitStack() as held:
            if runner_class(runner.name).times_the_host:
                # The runner locks only its timing, which another job's compiling and plotting would disturb.
                held.enter_context(host_lock("turn on the CPU"))
            elif runner.name == "cuda" and self.pick_gpu:
                runner = runner.model_copy(update={"gpu": held.enter_context(free_gpu(self.folder))})
            yield replace(point, settings=point.settings.model_copy(update={"runner": runner}))

    def _settle_in(self) -> None:
        _log_to_stderr()
        # submitit ignores SIGTERM, which is how Slurm cancels a job or ends its time.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if self.parent_pid:
            # joblib shares the cores out among its workers, which would change what is measured.
            for name in thread_limits():
                del os.environ[name]
            os.environ.update(self.thread_limits)
            _end_with(self.parent_pid)


@contextmanager
def free_gpu(folder: Path) -> Iterator[int]:
    """Hold a visible GPU that no other job of this sweep has: if possible, the one with our warm worker."""
    global _last_gpu
    from ado.measure.cuda.query import list_gpus

    gpus = list_gpus()
    # A Slurm job sees only its own, and a cluster's file system may have no locks.
    if len(gpus) == 1:
        yield 0
        return
    for gpu in cycle(sorted(gpus, key=lambda gpu: gpu.index != _last_gpu)):
        lock = FileLock(folder / f"{platform.node()}-{gpu.pci_bus_id}.lock")
        try:
            lock.acquire(timeout=0.05)
        except Timeout:
            continue
        try:
            yield (_last_gpu := gpu.index)
        finally:
            lock.release()
        return


@cache
def _log_to_stderr() -> ExitStack:
    """For the rest of the process."""
    stack = ExitStack()
    stack.enter_context(log_to_stderr())
    return stack


@cache
def _end_with(parent_pid: int) -> None:
    """joblib's workers would otherwise outlive a command that was killed."""

    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
