"""Jobs compiled for the GPU, ahead of their turn and on all cores."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ado.hardware.device import Device
from ado.measure.launches.prepare import Prepared, prepare
from ado.measure.sources import before_a_fork, code_files, libraries, reference_job
from ado.model.job import Job
from ado.system import workers
from ado.system.errors import AdoError
from ado.system.files import digest
from ado.toolchain.build import build
from ado.toolchain.program import BuildRequest, Program

HARNESS_KERNELS = (
    "ado_hold", "ado_mark", "ado_watch", "ado_draw", "ado_convert", "ado_compare", "ado_checksum",
)  # fmt: skip
PRELOAD = ("ado.measure.cuda.code",)

_MOST_KEPT = 256

Choices = dict[str, dict[Any, str]]  # a config of Triton's, by kernel and by its autotuner's key


@dataclass(frozen=True)
class Code:
    """All that a worker needs to run a job."""

    job: Job
    launches: Sequence[Prepared]
    harness: Program
    first: "Code | None" = None  # the variant that stands in for a missing reference
    tuned: Choices | None = None  # by an earlier timing, which a verdict and ncu must run again


class Compiler:
    """Each build has a process of its own, since a compiler can hang or crash."""

    def __init__(self) -> None:
        workers.start(PRELOAD)
        # One core is left to the process that times.
        self._pool = ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) - 1))
        self._builds: dict[str, Future[Any]] = {}
        # A sweep names most of them again at each point.
        self._expected = WeakValueDictionary[int, Job]()
        self._closed = threading.Event()

    def expect(self, jobs: Iterable[Job], device: Device, timeout_s: float) -> None:
        self._start([_harness(device)], timeout_s)
        for job in jobs:
            if self._expected.get(id(job)) is job:
                continue
            self._expected[id(job)] = job
            with suppress(AdoError, OSError):  # the job's own turn reports it
                self._start(_builds(job, device), timeout_s)

    def compile(self, job: Job, device: Device, timeout_s: float) -> Code:
        harness, launches, *others = (
            self._result(*build, timeout_s=timeout_s) for build in _builds(job, device)
        )
        first = Code(reference_job(job), others[0], harness) if others else None
        return Code(job, launches, harness, first)

    def harness(self, device: Device, timeout_s: float) -> Program:
        program: Program = self._result(*_harness(device), timeout_s=timeout_s)
        return program

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def _start(self, builds: Iterable[tuple[Any, ...]], timeout_s: float) -> None:
        for key, function, *args in builds:
            if key not in self._builds:
                self._builds[key] = self._pool.submit(self._call, function, args, timeout_s)

    def _result(self, key: str, function: Callable[..., Any], *args: Any, timeout_s: float) -> Any:
        build = self._builds.pop(key, None)
        if build is None or build.cancel():  # it would wait behind builds that are needed later
            build = Future()
            build.set_result(self._call(function, args, timeout_s))
        self._builds[key] = build
        for old in list(self._builds)[:-_MOST_KEPT]:
            self._builds.pop(old, None)
        return build.result()

    def _call(self, function: Callable[..., Any], args: Sequence[Any], timeout_s: float) -> Any:
        launches = args[0].launches if function is prepare else ()
        preload = (*PRELOAD, *before_a_fork(libraries(one.source for one in launches if not one.text)))
        return workers.call(function, *args, timeout_s=timeout_s, preload=preload, cancel=self._closed)


def build_harness(arch: str) -> Program:
    return build(BuildRequest(Path(__file__).with_name("harness.cu"), arch, HARNESS_KERNELS))


def files_digest(files: Iterable[Path]) -> str:
    return digest(" ".join(map(digest, files)))


def _harness(device: Device) -> tuple[Any, ...]:
    assert device.gpu
    return device.gpu.arch, build_harness, device.gpu.arch


def _builds(job: Job, device: Device) -> list[tuple[Any, ...]]:
    """A key, a function and its arguments for each. Files may be edited meanwhile, so the key has them."""
    builds = [_harness(device)]
    for part in [job] if job.spec.reference else [job, reference_job(job)]:
        key = device.name + part.model_dump_json(exclude={"spec"}) + files_digest(code_files(part))
        builds.append((key, prepare, part, device))
    return builds
