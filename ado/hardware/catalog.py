"""Describe a GPU from what its driver or a report says, and recognise it among the device configs."""

import math
import re
from collections.abc import Iterable

from ado.hardware.architectures import L1_BYTES_PER_CYCLE, architecture
from ado.hardware.device import Device, Gpu

# GeForce tensor cores sum in fp32 at half the rate of the same chip on a professional card.
_HALVED_ON_GEFORCE = ("tensor_fp16", "tensor_bf16", "tensor_tf32", "tensor_fp8")


def describe_gpu(
    title: str,
    gpu: Gpu,
    *,
    memory_clock_mhz: float,
    bus_bits: int,
    memory_bytes: int,
    l2_bytes: int,
) -> Device:
    """`memory_clock_mhz` is CUDA's `memoryClockRate`: data moves twice in each of its cycles."""
    facts = architecture(gpu.arch)
    sm_gigacycles = gpu.sms * gpu.clock_mhz / 1e3
    tflops = {name: flops * sm_gigacycles / 1e3 for name, flops in facts.flops.items()}
    if "GeForce" in title:
        tflops |= {name: tflops[name] / 2 for name in _HALVED_ON_GEFORCE if name in tflops}
    if "GTX" in title:
        tflops = {name: peak for name, peak in tflops.items() if not name.startswith("tensor")}
    gbps = {
        "dram": 2 * memory_clock_mhz * bus_bits / 8 / 1e3,
        "l2": (facts.l2_width or 0) * bus_bits * gpu.clock_mhz / 1e3,
        "l1": L1_BYTES_PER_CYCLE * sm_gigacycles,
    }
    return Device.model_validate(
        {
            "name": re.sub(r"[^a-z0-9]+", "_", title.lower().removeprefix("nvidia")).strip("_") or gpu.arch,
            "title": title,
            "source": f"Derived from the GPU's own SM count, clocks and bus, and the rates of {gpu.arch}.",
            "tflops": tflops,
            "gbps": {level: peak for level, peak in gbps.items() if peak > 0},
            "memory_bytes": memory_bytes,
            "cache_bytes": l2_bytes,
            "gpu": gpu,
        }
    )


def recognise(described: Device, catalog: Iterable[Device]) -> Device | None:
    """The config of the same product. Names vary by vendor and driver, so go by the hardware."""
    return next((device for device in catalog if _same_product(described, device)), None)


def _same_product(a: Device, b: Device) -> bool:
    if not (a.gpu and b.gpu) or (a.gpu.arch, a.gpu.sms) != (b.gpu.arch, b.gpu.sms):
        return False
    return (
        math.isclose(a.gbps.get("dram", 0), b.gbps.get("dram", 0), rel_tol=0.03)
        # Board makers raise the clock a little, and a professional twin has twice the tensor rate.
        and math.isclose(a.gpu.clock_mhz, b.gpu.clock_mhz, rel_tol=0.08)
        and math.isclose(a.tflops.get("tensor_fp16", 0), b.tflops.get("tensor_fp16", 0), rel_tol=0.2)
    )
