"""Refuse a launch that a GPU would refuse, and say why: the driver says only "invalid argument"."""

import math
from collections.abc import Iterator

from ado.analysis.occupancy import occupancy
from ado.hardware.architectures import MAX_BLOCK, MAX_CLUSTER, MAX_GRID, MAX_THREADS, REGISTERS_PER_SM
from ado.hardware.device import Gpu
from ado.model.job import Launch
from ado.system.errors import VariantError
from ado.toolchain.program import Kernel


def check_limits(launch: Launch, kernel: Kernel, gpu: Gpu) -> None:
    if problem := next(_problems(launch, kernel, gpu), None):
        raise VariantError(f"cannot launch {kernel.name}: {problem}")


def _problems(launch: Launch, kernel: Kernel, gpu: Gpu) -> Iterator[str]:
    threads = math.prod(launch.block)
    if threads > MAX_THREADS:
        yield f"a block of {threads:,} threads is over the limit of {MAX_THREADS:,}"
    for name, extents, limits in (("block", launch.block, MAX_BLOCK), ("grid", launch.grid, MAX_GRID)):
        for axis, extent, limit in zip("xyz", extents, limits, strict=True):
            if extent > limit:
                yield f"{name}.{axis} is {extent:,}, over the limit of {limit:,}"
    if kernel.max_threads and threads > kernel.max_threads:
        yield f"a block of {threads} threads is over its __launch_bounds__ of {kernel.max_threads}"
    if kernel.required_block and launch.block != kernel.required_block:
        yield f"it requires the block {list(kernel.required_block)}, not {list(launch.block)}"

    facts, registers = gpu.architecture, kernel.resources.registers
    shared = kernel.resources.shared_bytes + launch.shared_bytes
    if shared > (allowed := facts.max_shared_per_block):
        yield f"a block needs {shared:,} bytes of shared memory, and {gpu.arch} allows {allowed:,}"
    resident = occupancy(facts, threads, registers, shared).blocks * gpu.sms
    if not resident:
        yield (
            f"{threads} threads of {registers} registers each do not fit an SM's {REGISTERS_PER_SM:,}; "
            f"use a smaller block, or __launch_bounds__({threads})"
        )
    if kernel.cooperative and (blocks := math.prod(launch.grid)) > resident:
        yield f"it synchronises the grid, so its {blocks:,} blocks must all be resident, and {resident:,} fit"
    yield from _cluster_problems(launch, kernel)


def _cluster_problems(launch: Launch, kernel: Kernel) -> Iterator[str]:
    cluster = kernel.required_cluster or launch.cluster
    if cluster is None:
        return
    if launch.cluster and launch.cluster != cluster:
        yield f"its __cluster_dims__ are {list(cluster)}, not {list(launch.cluster)}"
    if math.prod(cluster) > MAX_CLUSTER:
        yield f"a cluster of {math.prod(cluster)} blocks is over the limit of {MAX_CLUSTER}"
    if any(blocks % step for blocks, step in zip(launch.grid, cluster, strict=True)):
        yield f"the grid {list(launch.grid)} is no multiple of the cluster {list(cluster)}"
