"""What a launcher's job does, in its own process and perhaps on another machine.

Orders and answers are files in the sweep's folder. A launcher returns either every job's value or none,
and one job that dies must not cost the others' results.
"""

import logging
import os
import pickle
import platform
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import DictConfig

from ado.config.request import Request
from ado.config.schema import Point
from ado.loop.bench import Bench, Result
from ado.loop.execute import execute
from ado.loop.logbook import Logbook
from ado.model.record import AuditRecord, RunRecord
from ado.sweep.winners import inspect
from ado.system.cache import write_atomically
from ado.system.errors import AdoError
from ado.system.locks import host_lock

Order = list[str] | Result  # a point's overrides, or a winner to profile


@dataclass(frozen=True)
class Mailbox:
    folder: Path
    number: int

    def put(self, kind: str, content: object) -> None:
        write_atomically(self.folder / f"{self.number}.{kind}", pickle.dumps(content))

    def get(self, kind: str) -> object | None:
        """The folder is private to its user, so these pickles are ado's own."""
        path = self.folder / f"{self.number}.{kind}"
        return pickle.loads(path.read_bytes()) if path.exists() else None


@dataclass(frozen=True)
class Task:
    """The function that Hydra calls in each job."""

    folder: Path
    parent: str
    config_dirs: list[Path]
    pick_gpu: bool
    driver: int | None  # the command's process, where jobs run beside it
    thread_limits: dict[str, str]

    def __call__(self, config: DictConfig) -> None:
        mailbox = Mailbox(self.folder, config.ado_job)
        if self.driver != os.getpid():
            self._settle_in()
        try:
            mailbox.put("answer", self._work(mailbox))
        except AdoError as error:
            mailbox.put("answer", error)
        except KeyboardInterrupt:
            # Slurm ends this job alone, and submitit would wait for a result that never comes.
            if self.driver:
                raise

    def _work(self, mailbox: Mailbox) -> Result:
        logbook = _JobLogbook(Bench(self.config_dirs), mailbox)
        order = mailbox.get("order")
        if isinstance(order, Result):
            with self._place(order.point) as order.point:
                inspect(logbook, order, self.parent)
            return order
        assert isinstance(order, list)
        # Slurm starts a preempted job again, from the beginning.
        if isinstance(earlier := mailbox.get("begun"), RunRecord):
            close_lost(logbook, earlier, self.parent, "its job was preempted, and started again")
        # Planned here, because `runner=auto` depends on the machine.
        ((_, point),) = Request(order, self.config_dirs).addressed(order)
        with self._place(point) as point:
            logbook.bench.admit([point])
            return execute(logbook, point, self.parent, progress=f"[{mailbox.number + 1}]")

    @contextmanager
    def _place(self, point: Point) -> Iterator[Point]:
        runner = point.settings.runner
        with ExitStack() as held:
            if runner.name == "cpu":
                # The runner locks only its timing, which another job's compiling and plotting would disturb.
                held.enter_context(host_lock("turn on the CPU"))
            elif runner.name == "cuda" and self.pick_gpu:
                runner = runner.model_copy(update={"gpu": held.enter_context(free_gpu(self.folder))})
            yield replace(point, settings=point.settings.model_copy(update={"runner": runner}))

    def _settle_in(self) -> None:
        _log_to_stderr()
        # submitit ignores SIGTERM, which is how Slurm cancels a job or ends its time.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if self.driver:
            # joblib shares the cores out among its workers, which would change what is measured.
            for name in thread_limits():
                del os.environ[name]
            os.environ.update(self.thread_limits)
            _end_with(self.driver)


class _JobLogbook(Logbook):
    """Tells the command which run is open, so that it can close the run if this job dies."""

    def __init__(self, bench: Bench, mailbox: Mailbox) -> None:
        super().__init__(bench)
        self.mailbox = mailbox

    def begin(
        self, record: RunRecord, parent_id: str | None = None, audit: AuditRecord | None = None
    ) -> None:
        super().begin(record, parent_id, audit)
        self.mailbox.put("begun", record)


def close_lost(logbook: Logbook, record: RunRecord, parent: str, why: str) -> RunRecord:
    """Log the run of a job that gave no answer. If the job got as far as logging it, that stands."""
    with suppress(AdoError):
        if record.run_id and "ado.status" in logbook.store.tags(record.run_id):
            return logbook.store.run(record.run_id)
    record.status, record.error = "killed", why
    return logbook.add(record, parent_id=parent)


def thread_limits() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.endswith(("_NUM_THREADS", "M_THREADS"))}


@contextmanager
def free_gpu(folder: Path) -> Iterator[int]:
    """Hold a visible GPU that no other job of this sweep has."""
    from ado.measure.cuda.query import list_gpus

    gpus = list_gpus()
    # A Slurm job sees only its own, and a cluster's file system may have no locks.
    if len(gpus) == 1:
        yield 0
        return
    for gpu in cycle(gpus):
        lock = FileLock(folder / f"{platform.node()}-{gpu.pci_bus_id}.lock")
        try:
            lock.acquire(timeout=0.05)
        except Timeout:
            continue
        try:
            yield gpu.index
        finally:
            lock.release()
        return


@cache
def _log_to_stderr() -> None:
    logger, handler = logging.getLogger("ado"), logging.StreamHandler(sys.stderr)
    handler.addFilter(_printable)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _printable(entry: logging.LogRecord) -> bool:
    entry.msg, entry.args = "".join(c if c.isprintable() else repr(c)[1:-1] for c in entry.getMessage()), ()
    return True


@cache
def _end_with(driver: int) -> None:
    """joblib's workers would otherwise outlive a command that was killed."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
