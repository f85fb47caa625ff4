"""The warm worker's tasks: all of one variant's times, a check alone, and two variants in turn."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import cache, lru_cache
from typing import TypeVar

import numpy as np

from ado.analysis.statistics import (
    Alternation,
    Round,
    gpu_resolution,
    is_large,
    is_settled,
    paired_speedup,
    strict,
    summarize,
)
from ado.measure.cuda import driver
from ado.measure.cuda.code import Choices
from ado.measure.cuda.cupti import NoCupti, Tracer, busy_us
from ado.measure.cuda.harness import Array
from ado.measure.cuda.triton_calls import Seen, describe_launches, observed
from ado.measure.cuda.worker import Side
from ado.measure.timed import Quota, collect_samples
from ado.model.metrics import SHORT_US, Metrics
from ado.model.profile import Profile
from ado.system.errors import Skipped

T = TypeVar("T")

_EXTRA_SAMPLES, _EXTRA_S = 7, 0.02  # for each figure beside the main one
_ROUND_S = 0.015
_FIRST_LOOK, _ROUNDS_PER_LOOK = 3, 5
_BATCH_S = 0.02
_STAGING_BYTES = 16 << 20


def measure(side: Side) -> tuple[Profile, Choices]:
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
    return profile, side.tuned


def check(side: Side) -> None:
    """Loading it has checked one call already."""
    with side.scope:
        side.trial.check_varied()
        side.settle()


def alternate(before: Side, after: Side, most: int) -> Alternation:
    """Call by call on the same buffers, so that the clock and the memory treat both alike."""
    if shared := [name for name in (after.watch.changes() if after.watch else ()) if "._" not in name]:
        raise Skipped(f"one side changes {shared[0]}, which the other would see")
    sides, monitor, rounds = (before, after), after.monitor(), list[Round]()
    deadline = time.perf_counter() + after.timing.budget_s

    def play_round() -> Round:
        after.arena.move()
        samples: Round = ([], [])
        for side in sides:
            side.execution.load()  # where the code lies matters too
        end, turn, is_close = time.perf_counter() + _ROUND_S, len(rounds), len(rounds) >= _FIRST_LOOK
        # Where a few rounds did not settle it, each has both orders, which cancels a swinging clock.
        while time.perf_counter() < end or not all(samples) or (turn - len(rounds)) % 2 * is_close:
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
                is_settled(estimate, False, strict(resolution)) or time.perf_counter() > deadline
            ):
                break
    for side in sides:
        with side.scope:
            side.settle()
    method = f"{len(rounds)} interleaved rounds on the same buffers{monitor.shared_throttling()}"
    metric = "time.kernel_us" if is_traced else "time.p50_us"
    return Alternation(rounds, method, monitor.neighbours(), metric, resolution)


def _trace_both(stack: ExitStack, sides: Sequence[Side], by_events: Sequence[float]) -> bool:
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


def _describe(side: Side, profile: Profile) -> None:
    execution, metrics, tracer = side.execution, profile.metrics, side.context.tracer
    profile.launches = [step.profile() for step in side.code.launches]
    if len(profile.launches) > 1 and (
        apart := _repeat(lambda: execution.launch_times(side.trial.next_draw()))
    ):
        for launch, elapsed in zip(profile.launches, np.median(apart, axis=0), strict=True):
            launch.metrics.put("time.p50_us", float(elapsed), "measured")
    if side.code.job.function:
        _describe_function(side, profile)
    waits = _repeat(lambda: execution.wall_us(side.trial.next_draw()))
    metrics.put("time.wall_us", statistics.median(waits), "measured")
    execution.conversion.report(profile, execution.conversion_us())
    buffers = execution.specs.values()
    if sizes := tuple(buffer.nbytes for buffer in buffers if buffer.role in ("input", "inout")):
        metrics.put("transfer.h2d_us", _transfer_us(sizes, to_device=True), "measured")
        metrics.put("transfer.h2d_bytes", sum(sizes), "counted")
    sizes = tuple(buffer.nbytes for buffer in buffers if buffer.is_result)
    metrics.put("transfer.d2h_us", _transfer_us(sizes, to_device=False), "measured")
    metrics.put("transfer.d2h_bytes", sum(sizes), "counted")
    side.trial.report(profile)
    if not execution.is_gated:
        profile.warnings.append("The variant waits for the GPU, so its time includes the host's share.")
    if isinstance(tracer, NoCupti):
        is_short = metrics.values["time.p50_us"] < SHORT_US
        text = f"There is no time.kernel_us, and the events add 2 to 3 µs to the time: {tracer}."
        (profile.warnings if is_short else profile.notes).append(text)
    if side.problem.host_reference:
        profile.notes.append(f"The reference ran on the host; on the GPU: {side.problem.host_reference}.")


def _describe_function(side: Side, profile: Profile) -> None:
    """From one traced call. ncu sees only kernels, and would leave the rest of the time unexplained."""
    execution, metrics, tracer = side.execution, profile.metrics, side.context.tracer
    draw = side.trial.next_draw()
    with side.tracing(), observed() if "triton" in sys.modules else nullcontext(Seen()) as seen:
        execution.call(draw)
    work = tracer.work if isinstance(tracer, Tracer) else []
    kernels = [found for found in work if found.kernel]
    assert side.setup.device.gpu
    describe_launches(profile, seen, kernels, side.setup.device.gpu)
    if kernels and all(0 < found.start_ns <= found.end_ns for found in work):
        metrics.put("time.copy_us", busy_us(work) - busy_us(kernels), "measured")
        idle_us = 0.0 if execution.is_gated else max(0.0, metrics.values["time.p50_us"] - busy_us(work))
        metrics.put("time.host_us", idle_us, "measured")


def _sustain(side: Side) -> Metrics:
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
