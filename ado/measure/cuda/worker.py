"""What the warm worker does: it keeps the context and the problems, and times one or two variants."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import TypeVar

import numpy as np

from ado.analysis.statistics import Alternation, Round, paired_speedup, summarize
from ado.analysis.verdict import gpu_resolution, is_large, is_settled
from ado.hardware.device import Device
from ado.measure.checking import Results
from ado.measure.cuda import driver
from ado.measure.cuda.code import Code
from ado.measure.cuda.cupti import NoCupti, Tracer
from ado.measure.cuda.execution import Arena, CudaExecution
from ado.measure.cuda.harness import Array, Harness
from ado.measure.cuda.monitor import Monitor, Sensors
from ado.measure.cuda.problem import DeviceChecker, Problems
from ado.measure.cuda.query import FLUSH_FACTOR, PresentGpu
from ado.measure.data import Draw
from ado.measure.tampering import Watch
from ado.measure.timed import Quota, Trial, collect_samples
from ado.measure.usercode import Scope
from ado.model.job import Job
from ado.model.metrics import SHORT_US, Metrics
from ado.model.profile import Profile
from ado.model.settings import Settings
from ado.system.errors import InputError, VariantError
from ado.toolchain.program import Program
from ado.toolchain.toolkit import load_for_cupy

T = TypeVar("T")

_KEPT_SHARE = 8  # one part in this many of the GPU's memory may stay taken between runs
_CHECK_S = 0.03
_COOL_S = 1.0  # of idling, after which the GPU is warmed up again
_EXTRA_SAMPLES, _EXTRA_S = 7, 0.02  # for each figure beside the main one
_ROUND_S = 0.015
_FIRST_LOOK, _ROUNDS_PER_LOOK = 3, 5
_BATCH_S = 0.02
_STAGING_BYTES = 16 << 20


@dataclass(frozen=True)
class Setup:
    gpu: PresentGpu
    device: Device
    settings: Settings


class _Context:
    def __init__(self, gpu: PresentGpu) -> None:
        load_for_cupy()
        self.sensors = Sensors(gpu.pci_bus_id)
        driver.select(gpu.index)
        self.budget = gpu.device.memory_bytes // _KEPT_SHARE
        self.problems = Problems(self.budget)
        self.warm_since = self.last_used = -math.inf
        self._harness: Harness | None = None

    def harness(self, program: Program) -> Harness:
        self._harness = self._harness or Harness(program)
        return self._harness

    @cached_property
    def tracer(self) -> Tracer | NoCupti:
        try:
            return Tracer()
        except NoCupti as error:
            return error

    def warm_up(self, sample: Callable[[], object], warmup_s: float) -> None:
        """The work on earlier points counts."""
        if time.perf_counter() > self.last_used + _COOL_S:
            self.warm_since = time.perf_counter()
        while time.perf_counter() < self.warm_since + warmup_s:
            sample()


_contexts: dict[int, _Context] = {}


def open_context(gpu: PresentGpu) -> None:
    try:
        with driver.explained():
            _contexts[gpu.index] = _Context(gpu)
    except VariantError as error:
        raise InputError(f"cannot use the {gpu.device.title}: {error}") from None


def serve(task: Callable[..., T], setup: Setup, codes: Sequence[Code], *args: object) -> tuple[T, bool]:
    """The task's result, and whether the variants left the process changed for others."""
    context = _contexts[setup.gpu.index]
    watch = Watch() if any(code.job.function for code in codes) else None
    with driver.explained():
        flush_bytes = FLUSH_FACTOR * setup.device.cache_bytes if setup.settings.cache == "cold" else 0
        arena = Arena([code.job for code in codes], flush_bytes)
        result = task(*(_Side(context, setup, code, arena, watch) for code in codes), *args)
        context.last_used = time.perf_counter()
        del arena
        driver.tidy_up(context.budget)
    return result, bool(watch and watch.left_traces())


class _Side:
    """A variant, loaded anew."""

    def __init__(
        self, context: _Context, setup: Setup, code: Code, arena: Arena, watch: Watch | None
    ) -> None:
        self.context, self.setup, self.code, self.arena, self._watch = context, setup, code, arena, watch
        self.harness, self.scope, self.timing = context.harness(code.harness), Scope(), setup.settings.timing
        with self.scope:
            self.problem = context.problems.find(code, setup.settings.seed)
            self.execution = self._execution(code, arena)
            self.checker = DeviceChecker(code.job, self._run_first, self.problem, self.harness)
            self.trial = Trial(self.execution, self.problem, self.checker, _CHECK_S, self.problem.keeps_draws)
            self.trial.start()
            # Only a function can use other streams, or wait for the GPU.
            if code.job.function:
                with self.tracing():
                    _ = self.trial.sample() or self.trial.sample()

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Samples are the kernels' own time inside, if there is CUPTI."""
        tracer = self.context.tracer
        with ExitStack() as stack:
            if isinstance(tracer, Tracer):
                stack.enter_context(tracer.tracing())
                self.execution.tracer = tracer
                stack.callback(setattr, self.execution, "tracer", None)
            yield

    @property
    def can_trace(self) -> bool:
        """The kernels' span would leave out what a variant that waits for them does on the host."""
        return isinstance(self.context.tracer, Tracer) and self.execution.is_gated

    def monitor(self) -> Monitor:
        assert self.setup.device.gpu
        return Monitor(self.context.sensors, self.setup.device.gpu.clock_mhz, self.harness.share_of_others)

    def settle(self) -> None:
        if self._watch:
            self._watch.require_harness_intact()
        self.trial.settle()

    def _execution(self, code: Code, arena: Arena) -> CudaExecution:
        return CudaExecution(code, self.harness, arena, self.setup.settings.seed, self.problem.elsewhere)

    def _run_first(self, job: Job, draw: Draw) -> Results:
        assert self.code.first
        execution = self._execution(self.code.first, Arena([job]))
        execution.call(draw)
        return execution.results()


def measure(side: _Side) -> Profile:
    profile, monitor, trial, execution = Profile(), side.monitor(), side.trial, side.execution
    quota = Quota.for_each_process(side.timing)._replace(warmup_s=0)

    def monitored() -> float | None:
        elapsed = trial.sample()
        return elapsed if elapsed is not None and monitor.accept(elapsed) else None

    def in_each_place(sample: Callable[[], float | None]) -> Iterator[tuple[list[float], int]]:
        for _ in range(side.timing.processes):
            side.arena.move()
            yield collect_samples(sample, quota)

    with side.scope:
        side.context.warm_up(trial.sample, side.timing.warmup_s)
        execution.during = monitor.look
        groups = list(in_each_place(monitored))
        execution.during = lambda: None
        profile.samples_us = [samples for samples, _ in groups]
        profile.metrics.put("time.discarded", sum(discarded for _, discarded in groups) or None, "measured")
        summarize(profile, side.timing.samples)
        monitor.report(profile)
        side.settle()
        if side.can_trace:
            with side.tracing():
                spans = _repeat(trial.sample)
                # Where it is the time that counts, it gets as many samples as the events did.
                if spans and profile.metrics.values["time.p50_us"] < SHORT_US:
                    profile.kernel_samples_us = [samples for samples, _ in in_each_place(trial.sample)]
                    spans = [span for samples in profile.kernel_samples_us for span in samples]
            profile.metrics.put("time.kernel_us", statistics.median(spans) if spans else None, "measured")
            side.settle()
        trial.check_varied()
        _describe(side, profile)
        if side.timing.sustain_s:
            profile.metrics.update(_sustain(side))
    return profile


def alternate(before: _Side, after: _Side, most: int) -> Alternation:
    """Call by call on the same buffers, so that the clock and the memory treat both alike."""
    sides, monitor, rounds = (before, after), after.monitor(), list[Round]()
    deadline = time.perf_counter() + after.timing.budget_s

    def play_round() -> Round:
        after.arena.move()
        samples: Round = ([], [])
        for side in sides:
            side.execution.load()  # where the code lies matters too
        end, turn = time.perf_counter() + _ROUND_S, len(rounds)
        while time.perf_counter() < end or not all(samples):
            # Swapping the order cancels any edge that going first or second gives.
            for index in (1, 0) if (turn := turn + 1) % 2 else (0, 1):
                with sides[index].scope:
                    samples[index].extend(filter(None, [sides[index].trial.sample()]))
        return samples

    after.execution.during = monitor.note
    after.context.warm_up(play_round, after.timing.warmup_s)
    rounds.append(play_round())
    by_events = [statistics.median(samples) for samples in rounds[0]]
    with ExitStack() as stack:
        is_traced = min(by_events) < SHORT_US and all(side.can_trace for side in sides)
        if is_traced:
            is_traced = _trace_both(stack, sides, by_events)
        if is_traced:
            rounds[:] = [play_round()]
        resolution = gpu_resolution(min(statistics.median(samples) for samples in rounds[0]))
        while len(rounds) < most:
            rounds.append(play_round())
            estimate = paired_speedup(rounds)
            if len(rounds) == _FIRST_LOOK and is_large(estimate):
                break
            if len(rounds) % _ROUNDS_PER_LOOK == 0 and (
                is_settled(estimate, False, resolution) or time.perf_counter() > deadline
            ):
                break
    for side in sides:
        with side.scope:
            side.settle()
    method = f"{len(rounds)} interleaved rounds on the same buffers{monitor.shared_throttling()}"
    metric = "time.kernel_us" if is_traced else "time.p50_us"
    return Alternation(rounds, method, monitor.neighbours(), metric, resolution)


def _trace_both(stack: ExitStack, sides: Sequence[_Side], by_events: Sequence[float]) -> bool:
    """Unless tracing slows one of them by more than the events do, or sees no work of it."""
    for side in sides:
        stack.enter_context(side.tracing())
    for side, limit in zip(sides, by_events, strict=True):
        with side.scope:
            side.settle()
            spans = _repeat(side.trial.sample)
        if not spans or statistics.median(spans) > limit:
            stack.close()
            return False
    return True


def _describe(side: _Side, profile: Profile) -> None:
    execution, metrics, tracer = side.execution, profile.metrics, side.context.tracer
    profile.launches = [step.profile() for step in side.code.launches]
    if len(profile.launches) > 1 and (
        apart := _repeat(lambda: execution.launch_times(side.trial.next_draw()))
    ):
        for launch, elapsed in zip(profile.launches, np.median(apart, axis=0), strict=True):
            launch.metrics.put("time.p50_us", float(elapsed), "measured")
    waits = _repeat(lambda: execution.wall_us(side.trial.next_draw()))
    metrics.put("time.wall_us", statistics.median(waits), "measured")
    metrics.put("convert.time_us", execution.conversion_us(), "measured")
    buffers = execution.specs.values()
    if sizes := tuple(buffer.nbytes for buffer in buffers if buffer.role in ("input", "inout")):
        metrics.put("transfer.h2d_us", _transfer_us(sizes, to_device=True), "measured")
        metrics.put("transfer.h2d_bytes", sum(sizes), "counted")
    sizes = tuple(buffer.nbytes for buffer in buffers if buffer.is_result)
    metrics.put("transfer.d2h_us", _transfer_us(sizes, to_device=False), "measured")
    metrics.put("transfer.d2h_bytes", sum(sizes), "counted")
    side.checker.report(profile)
    if not execution.is_gated:
        profile.warnings.append("The variant waits for the GPU, so its time includes the host's share.")
    if isinstance(tracer, NoCupti):
        is_short = metrics.values["time.p50_us"] < SHORT_US
        text = f"There is no time.kernel_us, and the events add 2 to 3 µs to the time: {tracer}."
        (profile.warnings if is_short else profile.notes).append(text)
    if side.problem.host_reference:
        profile.notes.append(f"The reference ran on the host; on the GPU: {side.problem.host_reference}.")


def _sustain(side: _Side) -> Metrics:
    """Calls back to back, with no flush. The second half counts, by when the clock has settled."""
    execution, sensors, half_s = side.execution, side.context.sensors, side.timing.sustain_s / 2
    draw, batch = side.trial.next_draw(), 1
    execution.set_up(draw)
    for _ in range(2):
        calls, clocks, energies, start = 0, [], dict[float | None, float](), time.perf_counter()
        while not calls or time.perf_counter() < start + half_s:
            began = time.perf_counter()
            for _ in range(batch):
                execution.reset(draw)
                execution.work()
            clocks.append(sensors.clock_mhz())
            # The counter moves about ten times a second, so it is read by when each value first showed.
            energies.setdefault(sensors.energy_j(), time.perf_counter())
            driver.synchronize()
            calls += batch
            batch *= 2 if time.perf_counter() - began < _BATCH_S else 1
        call_s = (time.perf_counter() - start) / calls
    metrics = Metrics()
    metrics.put("sustained.time_us", 1e6 * call_s, "measured")
    metrics.put(
        "sustained.clock_mhz", statistics.median(filter(None, clocks)) if any(clocks) else None, "measured"
    )
    if len(steps := [(joules, when) for joules, when in energies.items() if joules][1:]) > 1:
        watts = (steps[-1][0] - steps[0][0]) / (steps[-1][1] - steps[0][1])
        metrics.put("sustained.joules", watts * call_s, "measured")
    return metrics


@lru_cache(maxsize=64)
def _transfer_us(sizes: tuple[int, ...], to_device: bool) -> float:
    """Of a copy for each buffer, from or to pinned memory."""
    host, device = _pinned().ctypes.data, Array.empty([_STAGING_BYTES], np.dtype(np.uint8))
    start, end = driver.new_event(), driver.new_event()

    def once() -> float:
        start.record()
        for piece in (
            min(_STAGING_BYTES, size - at) for size in sizes for at in range(0, size, _STAGING_BYTES)
        ):
            driver.copy(*((device.address, host) if to_device else (host, device.address)), piece)
        end.record()
        driver.synchronize()
        return driver.elapsed_us(start, end)

    return statistics.median(_repeat(once))


@cache
def _pinned() -> np.ndarray:
    return driver.allocate_pinned(_STAGING_BYTES)


def _repeat(take: Callable[[], T | None]) -> list[T]:
    deadline = time.perf_counter() + _EXTRA_S
    results = [take()]
    while len(results) < _EXTRA_SAMPLES and time.perf_counter() < deadline:
        results.append(take())
    return [result for result in results if result is not None]
