"""Check a predicted break-even: run the kernel at many batch sizes, on the CPU and on the GPU's runner."""

from dataclasses import dataclass

from ado.config.points import Point
from ado.hardware.device import Device
from ado.loop.loop import Loop
from ado.model.metrics import TIME_METRICS
from ado.model.record import RunRecord
from ado.offload.config import Candidate, Validation
from ado.offload.estimate import BatchTimes, Crossing, Projection
from ado.offload.facts import Facts
from ado.system.errors import InputError


@dataclass(frozen=True)
class Sweep:
    batches: list[int]
    cpu: list[Point]  # each contender in turn, at every batch
    gpu: list[Point]


def plan_sweep(facts: Facts, candidate: Candidate, validation: Validation) -> Sweep:
    """Every fault of the config shows here, before anything runs."""
    batches = sorted(set(validation.batches))
    cpu, gpu = (
        facts.points(candidate, validation.cpu, batches, True),
        facts.points(candidate, validation.gpu, batches, False),
    )
    for points in (cpu, gpu):
        if all(point.job.skip_reason for point in points):
            raise InputError(f"the validation cannot run: {points[0].job.skip_reason}")
        facts.runners.admit(points)
    # A GPU's gain over slow CPU code is a false one, so the kernel's libraries compete too.
    for name, variant in cpu[0].job.spec.variants.items():
        if variant.yardstick and variant.cpu and name != validation.cpu:
            cpu += facts.points(candidate, name, batches, True)
    return Sweep(batches, cpu, gpu)


def run_sweep(sweep: Sweep, loop: Loop, parent: str) -> list[RunRecord]:
    points = [*sweep.cpu, *sweep.gpu]
    return [
        loop.execute(loop.prepare(point, parent), f"[{number}/{len(points)}]").record
        for number, point in enumerate(loop.runners.ahead_of(points), 1)
    ]


def crossing_of(sweep: Sweep, runs: list[RunRecord], estimate: Projection, device: Device) -> Crossing:
    """A runner times the kernel alone, so the rest of a call is added as the estimate has it."""
    on_device_us = device.gpu.launch_us if device.gpu else 0.0
    samples = []
    for index, batch in enumerate(sweep.batches):
        *cpu_times, gpu_time = (
            run.profile.metrics.find(*TIME_METRICS) if run.status == "ok" else None
            for run in runs[index :: len(sweep.batches)]
        )
        if any(cpu_times) and gpu_time:
            cpu_us = min(time.value for time in cpu_times if time)
            # A kernel's own time already holds the device's part of its launch.
            call_us = max(0.0, estimate.call_us - on_device_us * len(sweep.gpu[index].job.launches))
            samples.append(BatchTimes(batch, cpu_us, gpu_time.value + call_us + batch * estimate.transfer_us))
    return Crossing(samples, is_modelled=runs[-1].runner == "emulator")
