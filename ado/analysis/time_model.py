"""A launch's time on a device, from the work that each of the device's units must do.

Units work at once and at their peak, so the busiest one sets the time, unless the SMs hold too few
warps to hide their waits.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ado.hardware.architectures import (
    CONSTANT_CYCLES,
    L2_PORT_READ_BYTES,
    L2_PORT_WRITE_BYTES,
    ON_CHIP_CYCLES,
    WARP,
)
from ado.hardware.device import Device, Gpu
from ado.model.metrics import Metrics
from ado.model.vocabulary import metric

_CYCLES_PER_INSTRUCTION = 2  # for one warp: a result takes four cycles, and two are under way
_LOADS_IN_FLIGHT = 8  # for one warp: compilers unroll by four, and a loop has about two loads


@dataclass(frozen=True)
class Demand:
    """What one launch asks of a GPU. Instructions and requests are counted per warp."""

    blocks: int
    warps_per_block: int
    blocks_per_sm: int  # that fit at once
    instructions: Mapping[str, float]  # by pipe: fp32, fp64, fp16, alu, xu, lsu, tensor, control
    tensor_flops: Mapping[str, float]  # by the name of the roof
    l1_wavefronts: float = 0
    l2_read_bytes: float = 0
    l2_write_bytes: float = 0
    dram_bytes: float = 0
    serial_atomics: float = 0  # on the most contended address
    blocking_loads: float = 0  # global loads that a warp must wait for: not the asynchronous copies
    l1_miss_rate: float = 0
    l2_miss_rate: float = 0
    barriers: float = 0
    constant_addresses: float = 0  # the distinct ones of each indexed read of constant memory
    copy_stages: float = 0  # how often an mbarrier is filled by bulk copies
    pipeline_depth: int = 0  # how many of those a block has under way at once


def sm_balance(blocks: float, sms: float) -> float:
    """The average SM's work as a share of the busiest SM's."""
    return blocks / (sms * math.ceil(blocks / sms))


def model_time(demand: Demand, device: Device) -> Metrics:
    """`model.time_us`, and each unit's share of it, averaged over all SMs as Nsight Compute does."""
    gpu = device.gpu
    assert gpu
    on_sm = {unit: cycles / gpu.sms for unit, cycles in _sm_cycles(demand, device, gpu).items()}
    busiest_sm = max(on_sm.values()) / sm_balance(demand.blocks, gpu.sms)
    shared = _shared_cycles(demand, device, gpu)
    cycles = max(busiest_sm, *shared.values(), _latency_cycles(demand, gpu, busiest_sm))
    total = cycles + gpu.launch_us * gpu.clock_mhz
    metrics = Metrics()
    metrics.put("time_us", total / gpu.clock_mhz, "modelled")
    for unit, busy in (on_sm | shared).items():
        metrics.put(metric(f"unit.{unit}_pct"), 100 * busy / total, "modelled")
    return metrics


def _sm_cycles(demand: Demand, device: Device, gpu: Gpu) -> dict[str, float]:
    """The cycles that each unit would take if one SM ran the whole launch."""
    facts = gpu.architecture
    # The config's roofs come first, since products differ within an architecture.
    flops: dict[str, float] = dict(facts.flops)
    flops |= {name: peak * 1e6 / gpu.clock_mhz / gpu.sms for name, peak in device.tflops.items()}
    lanes = {
        "fp32": flops["fp32"] / 2,
        "fp64": flops["fp64"] / 2,
        "fp16": flops.get("fp16", flops["fp32"]) / 4,  # an instruction takes pairs
        "alu": facts.alu_lanes,
        "xu": facts.xu_lanes,
        "lsu": facts.lsu_lanes,
    }
    cycles = {pipe: demand.instructions.get(pipe, 0) * WARP / width for pipe, width in lanes.items()}
    cycles["issue"] = sum(demand.instructions.values()) / facts.schedulers
    # Where a chip has no tensor path for a type, the compiler's substitute runs on the plain pipes.
    cycles["tensor"] = sum(
        count / flops.get(roof, flops.get(roof.removeprefix("tensor_"), flops["fp32"]))
        for roof, count in demand.tensor_flops.items()
    )
    if demand.constant_addresses:
        cycles["constant"] = CONSTANT_CYCLES * demand.constant_addresses
    cycles["l1"] = max(
        demand.l1_wavefronts,
        demand.l2_read_bytes / L2_PORT_READ_BYTES,
        demand.l2_write_bytes / L2_PORT_WRITE_BYTES,
    )
    return cycles


def _shared_cycles(demand: Demand, device: Device, gpu: Gpu) -> dict[str, float]:
    """The same for the units that all SMs share."""
    l2_bytes = demand.l2_read_bytes + gpu.architecture.l2_write_cost * demand.l2_write_bytes
    traffic = {"dram": demand.dram_bytes, "l2": l2_bytes}
    cycles: dict[str, float] = {
        level: traffic[level] / (peak * 1e3) * gpu.clock_mhz
        for level, peak in device.gbps.items()
        if level in traffic
    }
    return cycles | {"atomic": demand.serial_atomics}


def _latency_cycles(demand: Demand, gpu: Gpu, busiest_sm: float) -> float:
    """Each wave of blocks lasts at least as long as one of its warps would take alone."""
    warps = demand.blocks * demand.warps_per_block
    blocks_on_sm = math.ceil(demand.blocks / gpu.sms)
    working = _CYCLES_PER_INSTRUCTION * sum(demand.instructions.values()) / warps
    if demand.barriers:
        # The warps of a block then wait at the same time, and compete for the SM at the same time.
        working = max(working, busiest_sm / blocks_on_sm)
    waiting = _load_cycles(demand, gpu, demand.blocking_loads / warps)
    waiting += ON_CHIP_CYCLES * demand.barriers / warps
    lifetime = working + waiting
    if demand.copy_stages:
        # A stage is fetched, used and fetched again, and the stages of a pipeline do that side by side.
        stages = demand.copy_stages / demand.blocks
        fetch = gpu.l2_latency_cycles + demand.l2_miss_rate * (_dram_cycles(gpu) - gpu.l2_latency_cycles)
        used = max(lifetime, busiest_sm / blocks_on_sm)
        lifetime = max(used + fetch, (used + stages * fetch) / demand.pipeline_depth)
    return math.ceil(blocks_on_sm / demand.blocks_per_sm) * lifetime


def _dram_cycles(gpu: Gpu) -> float:
    return gpu.dram_latency_ns * gpu.clock_mhz / 1e3


def _load_cycles(demand: Demand, gpu: Gpu, loads: float) -> float:
    if not loads:
        return 0.0
    together = min(loads, _LOADS_IN_FLIGHT)
    # Loads that are in flight together take as long as the slowest of them.
    reach_l2 = min(1.0, together * demand.l1_miss_rate)
    reach_dram = min(1.0, together * demand.l1_miss_rate * demand.l2_miss_rate)
    latency = (
        (1 - reach_l2) * ON_CHIP_CYCLES
        + (reach_l2 - reach_dram) * gpu.l2_latency_cycles
        + reach_dram * _dram_cycles(gpu)
    )
    return loads / together * latency
