"""Fill in what a candidate leaves open: from the profile, `perf stat`, a kernel's config and the devices."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ado.config.devices import load_device
from ado.config.points import Point
from ado.config.request import Request
from ado.hardware.device import Device
from ado.loop.loop import Runners
from ado.model.base import M
from ado.offload.config import Candidate, CpuFigures, GpuFigures, OffloadConfig
from ado.offload.perf_stat import read_perf_stat
from ado.offload.stacks import Shares, StackFrame
from ado.system.errors import InputError, unknown
from ado.system.userfile import UserFile

DEFAULT_DEVICE = "a100"
_THREADS = "runner.threads="
# Amounts for an item are the difference between two batches, which leaves out what a call needs once.
_BATCHES = (1024, 2048)


class Facts:
    def __init__(self, config: OffloadConfig, overrides: Sequence[str], config_dirs: Sequence[Path]) -> None:
        self.config = config
        self.runners = Runners(config_dirs)
        self.notes: list[str] = []  # where the hardware's figures come from
        self._overrides = overrides

    def points(
        self, candidate: Candidate, variant: str | None, batches: Sequence[int], on_cpu: bool
    ) -> list[Point]:
        """The candidate's kernel at these batch sizes. The user's `runner=` picks the GPU's side."""
        sizes = [f"size.{name}={str(value)!r}" for name, value in candidate.size.items()]
        sizes.append(f"size.{candidate.item}={','.join(map(str, batches))}")
        own = [
            f"kernel={candidate.kernel}",
            *[f"variant={variant}"] * bool(variant),
            "ncu.points=none",
            *sizes,
        ]
        own += ["runner=cpu"] if on_cpu else [f"device={self.config.device}"] * bool(self.config.device)
        # Of the runner's keys, the threads are the CPU's and the rest are the GPU's.
        own += [
            text
            for text in self._overrides
            if "runner" not in text.split("=")[0] or on_cpu == (_THREADS in text)
        ]
        points = Request(own, self.runners.config_dirs, multirun=True).points()
        if not on_cpu and points[0].job.target == "cpu":
            raise InputError("runner= picks the GPU's side of a validation, so it is cuda, emulator or auto")
        return points

    def with_kernel(self, candidate: Candidate) -> Candidate:
        """FLOPs and bytes for an item, from the kernel that the candidate names."""
        if candidate.kernel is None:
            if candidate.validation:
                raise InputError("`validation` needs a `kernel` to run")
            return candidate
        spec = self.points(candidate, None, _BATCHES, on_cpu=True)[0].job.spec
        # Any variant tells the problem's amounts, as long as it has code and does not narrow the data.
        for name, variant in spec.variants.items():
            small, large = (point.job for point in self.points(candidate, name, _BATCHES, bool(variant.cpu)))
            if not (small.skip_reason or large.skip_reason):
                break
        else:
            raise InputError(f"no variant of {spec.name} runs with {candidate.item}={_BATCHES[0]}")
        items = _BATCHES[1] - _BATCHES[0]
        if large.bytes <= small.bytes:
            raise InputError(f"the data of {spec.name} does not grow with '{candidate.item}'; set `item`")
        known: dict[str, Any] = {"bytes": (large.bytes - small.bytes) / items, "precision": small.precision}
        if large.flops is not None and small.flops is not None:
            known["flops"] = (large.flops - small.flops) / items
        return filled(candidate, known)

    def hardware(self, candidate: Candidate) -> tuple[CpuFigures, GpuFigures]:
        """A figure in the config wins. Roofs that it gives are not mixed with another machine's."""
        cpu, gpu, precision = self.config.cpu, self.config.gpu, candidate.precision or "fp32"
        needs_roofs = candidate.flops or candidate.bytes or candidate.bound
        if needs_roofs and not (cpu.gbps or cpu.tflops):
            # A CPU computes narrow floats as fp32, and has no tensor cores.
            machine = self._cpu()
            tflops = machine.tflops["fp64" if "64" in precision else "fp32"]
            cpu = CpuFigures(gbps=machine.gbps["dram"], tflops=tflops)
        known: dict[str, Any] = {}
        if needs_roofs and (self.config.device or not (gpu.gbps or gpu.tflops)):
            if not gpu.tflops and precision not in self.device.tflops:
                raise InputError(unknown(f"precision of {self.device.name}", precision, self.device.tflops))
            known = {"gbps": self.device.gbps["dram"], "tflops": self.device.tflops.get(precision)}
        if gpu.launch_us is None and (needs_roofs or candidate.cpu_us) and self.device.gpu:
            known["launch_us"] = self.device.gpu.host_launch_us + self.device.gpu.launch_us
        if (candidate.transfer_bytes or candidate.call_bytes) and not gpu.pcie_gbps:
            if not (self.device.gpu and self.device.gpu.pcie_gbps):
                raise InputError(f"the speed of {self.device.name}'s link is unknown; set gpu.pcie_gbps")
            known["pcie_gbps"] = self.device.gpu.pcie_gbps
        return cpu, filled(gpu, known)

    @cached_property
    def device(self) -> Device:
        """The one that a validation runs on, or else the one that was named."""
        validated = [(one, one.validation) for one in self.config.candidates.values() if one.validation]
        if validated:
            candidate, validation = validated[0]
            points = self.points(candidate, validation.gpu, validation.batches, on_cpu=False)
            device = self.runners.of(points[0]).device
        else:
            device = load_device(self.config.device or DEFAULT_DEVICE, self.runners.config_dirs)
        hint = "" if self.config.device else "; device= picks another"
        self.notes.append(f"GPU figures that the config leaves out are those of {device.title}{hint}.")
        return device

    @property
    def device_name(self) -> str:
        return self.device.name if "device" in vars(self) else self.config.device or "as configured"

    def _cpu(self) -> Device:
        from ado.measure.cpu.machine import this_machine, thread_count

        threads = next((text.partition("=")[2] for text in self._overrides if _THREADS in text), "")
        device = this_machine(thread_count(int(threads) if threads.isdigit() else None))
        self.notes.append(
            f"The CPU's roofs were measured on this machine ({device.title}); if the program runs on "
            "another, set cpu.gbps and cpu.tflops."
        )
        return device


def functions_of(name: str, candidate: Candidate, shares: Shares | None) -> set[StackFrame]:
    """The frames that a candidate stands for. One with a share of its own need not be in the profile."""
    if shares is None or (candidate.share is not None and candidate.function is None):
        return set()
    names = candidate.function if isinstance(candidate.function, list) else [candidate.function or name]
    return {frame for one in names for frame in shares.named(one)}


def filled(given: M, known: dict[str, Any]) -> M:
    return given.model_copy(
        update={key: value for key, value in known.items() if getattr(given, key) is None}
    )


def with_counters(candidate: Candidate, default: Path | None) -> tuple[Candidate, str | None]:
    """The bound that `perf stat` shows, and the evidence."""
    path = candidate.perf_stat or default
    if path is None or candidate.bound:
        return candidate, None
    runs = read_perf_stat(file := UserFile(path), path.stem)
    if candidate.perf_run > len(runs):
        raise file.error(f"perf_run is {candidate.perf_run}, but the file has {len(runs)}")
    diagnosis = runs[candidate.perf_run - 1].diagnosis
    which = f" (run {candidate.perf_run} of {len(runs)}; perf_run picks)" if len(runs) > 1 else ""
    known = {"bound": diagnosis.bound} if diagnosis.bound != "unknown" else {}
    return filled(candidate, known), f"From perf stat{which}: {diagnosis.summary}"
