"""The GPU that a launch ran on, and its ceilings during that launch."""

from collections.abc import Iterable

from pydantic import ValidationError

from ado.hardware.architectures import architecture
from ado.hardware.device import Device, Gpu, describe_gpu, recognise
from ado.model.profile import Roofs
from ado.ncu import arithmetic, traffic
from ado.ncu.report import Launch

_ATTRIBUTES = (
    "multiprocessor_count", "clock_rate", "memory_clock_rate", "global_memory_bus_width", "total_memory",
    "l2_cache_size",
)  # fmt: skip


def device_of(launch: Launch, catalog: Iterable[Device] = ()) -> Device | None:
    """The catalog's config if the GPU is one of them. Only the raw page and the .ncu-rep describe it."""
    sms, kilohertz, memory_kilohertz, bus_bits, memory_bytes, l2_bytes = facts = [
        launch.counters.get(f"device__attribute_{name}", 0) for name in _ATTRIBUTES
    ]
    if not (launch.arch and all(0 < fact < 2**63 for fact in facts)):
        return None
    try:
        described = describe_gpu(
            launch.device or launch.arch,
            Gpu(arch=launch.arch, sms=int(sms), clock_mhz=kilohertz / 1e3),
            memory_clock_mhz=memory_kilohertz / 1e3,
            bus_bits=int(bus_bits),
            memory_bytes=int(memory_bytes),
            l2_bytes=int(l2_bytes),
        )
    except ValidationError:
        return None
    return recognise(described, catalog) or described


def roofs_of(launch: Launch, precision: str | None) -> tuple[Roofs | None, bool]:
    """The report's own ceilings, and whether the one for `precision` had to come from ado's table instead."""
    tflops, gbps = arithmetic.peak_tflops(launch.counters), traffic.peak_gbps(launch.counters)
    borrowed = precision not in tflops and _published_peak(launch, precision)
    if precision and borrowed:
        tflops[precision] = borrowed
    return (Roofs(tflops=tflops, gbps=gbps) if tflops or gbps else None), bool(borrowed)


def _published_peak(launch: Launch, precision: str | None) -> float | None:
    hertz, sms = arithmetic.sm_hertz(launch.counters), traffic.sm_count(launch.counters)
    if not (precision and launch.arch and hertz and sms):
        return None
    if (device := device_of(launch)) and device.gpu:
        return device.roofs.tflops.get(precision, 0) * hertz / 1e6 / device.gpu.clock_mhz
    # The rate of tensor cores depends on the product, and not only on its architecture.
    per_cycle = 0 if precision.startswith("tensor") else architecture(launch.arch).flops.get(precision, 0)
    return per_cycle * sms * hertz / 1e12
