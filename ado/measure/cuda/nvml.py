"""Every call that the runner makes to NVML. A fact that a GPU or a container withholds is None."""

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import pynvml

POWER_CAP = "power cap"
THROTTLE_REASONS = {
    0x04: POWER_CAP,
    0x08: "hardware slowdown",
    0x20: "heat",
    0x40: "heat",
    0x80: "power brake",
}
# GB/s for each lane, one way.
_PCIE_LANE_GBPS = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
_BUSY_PCT = 10  # of the time: a desktop's windows take less
_RECENT_S = 2.0  # NVML samples the processes as seldom as once a second


class Neighbours(NamedTuple):
    """Other processes with a context on the GPU. A notebook or a browser keeps one while it is idle."""

    present: int
    busy: int


def trouble() -> str | None:
    """Why NVML does not start, which often tells more than CUDA's own error."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return str(error)
    return None


class Sensors:
    def __init__(self, pci_bus_id: str) -> None:
        """Make this before the process opens its context, which is how a container finds its own id."""
        # NVML's indices ignore CUDA_VISIBLE_DEVICES, so the GPU is found by its address.
        self.handle = None if trouble() else _ask(pynvml.nvmlDeviceGetHandleByPciBusId, pci_bus_id)
        self._earlier = {process.pid for process in self._running() or ()}

    @property
    def available(self) -> bool:
        return self.handle is not None

    def driver_version(self) -> str | None:
        return _ask(pynvml.nvmlSystemGetDriverVersion)

    def clock_mhz(self) -> int | None:
        return self._read(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM)

    def memory_clock_mhz(self) -> int | None:
        return self._read(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM)

    def power_limit_w(self) -> float | None:
        milliwatts = self._read(pynvml.nvmlDeviceGetEnforcedPowerLimit)
        return None if milliwatts is None else milliwatts / 1e3

    def free_bytes(self) -> int | None:
        memory = self._read(pynvml.nvmlDeviceGetMemoryInfo)
        return None if memory is None else int(memory.free)

    def pcie_gbps(self) -> float | None:
        generation = self._read(pynvml.nvmlDeviceGetMaxPcieLinkGeneration)
        lanes = self._read(pynvml.nvmlDeviceGetMaxPcieLinkWidth)
        return _PCIE_LANE_GBPS.get(generation, 0) * (lanes or 0) or None

    def throttle_reasons(self) -> set[str]:
        bits = self._read(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
        if bits is None:  # drivers before 535 know it by its old name
            bits = self._read(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        return {reason for bit, reason in THROTTLE_REASONS.items() if bit & (bits or 0)}

    def neighbours(self) -> Neighbours | None:
        """For a process that has a context on the GPU."""
        running = self._running()
        if not running:
            return None if running is None else Neighbours(0, 0)
        load = self._load_pct()
        # In a container NVML gives the host's process ids. This process is then one that came lately.
        candidates = (
            [process for process in running if process.pid == os.getpid()]
            or [process for process in running if process.pid not in self._earlier]
            or running
        )
        own = max(candidates, key=lambda process: (load or {}).get(process.pid, 0))
        # MIG instances share an address, and neither SMs nor memory.
        others = [p.pid for p in running if p is not own and p.gpuInstanceId == own.gpuInstanceId]
        busy = [pid for pid in others if load is None or load.get(pid, 0) >= _BUSY_PCT]
        return Neighbours(len(others), len(busy))

    def _running(self) -> list[Any] | None:
        return self._read(pynvml.nvmlDeviceGetComputeRunningProcesses)

    def _load_pct(self) -> dict[int, int] | None:
        """By process id, for those that have used the SMs of late."""
        since_us = int(1e6 * (time.time() - _RECENT_S))
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(self.handle, since_us)
        except pynvml.NVMLError as error:
            return {} if error.value == pynvml.NVML_ERROR_NOT_FOUND else None
        return {sample.pid: sample.smUtil for sample in sorted(samples, key=lambda sample: sample.smUtil)}

    def _read(self, query: Callable[..., Any], *args: Any) -> Any:
        return _ask(query, self.handle, *args) if self.available else None


def _ask(query: Callable[..., Any], *args: Any) -> Any:
    try:
        return query(*args)
    except pynvml.NVMLError:
        return None
