"""Compile a job's launches for a device, and refuse with the reason one that a GPU would refuse."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ado.analysis.occupancy import launch_metrics, occupancy
from ado.emulator.tensor_map import TensorMap as Tiling
from ado.hardware.architectures import (
    MAX_BLOCK,
    MAX_CLUSTER,
    MAX_GRID,
    MAX_THREADS,
    REGISTERS_PER_SM,
    build_arch,
    runs_on,
)
from ado.hardware.device import Device, Gpu
from ado.measure.launches.arguments import (
    Passed,
    check_tensor_map,
    choose_kernel,
    numba_signature,
    numba_values,
    pack,
    passed_values,
    pointers,
    tiling,
    triton_launch,
    triton_values,
)
from ado.measure.sources import code_files, python_files, text_file
from ado.measure.usercode import load_module
from ado.model.job import Dim3, Job, Launch, TensorMap
from ado.model.profile import LaunchProfile
from ado.model.record import COMPILER_LOG
from ado.system.errors import InputError, Skipped, VariantError
from ado.system.text import read_text
from ado.toolchain import triton_jit
from ado.toolchain.build import build
from ado.toolchain.program import BuildRequest, Kernel, Program


@dataclass(frozen=True)
class Prepared:
    """A launch that lacks only its buffers' addresses. Launches of one source share their `program`."""

    launch: Launch
    program: Program
    kernel: Kernel
    values: tuple[Passed, ...]  # one for each parameter
    gpu: Gpu

    @property
    def buffers(self) -> list[str]:
        """The names of those that it is given, in structs and tensor maps too."""
        return list(dict.fromkeys(name for value in self.values for name in pointers(value)))

    def arguments(
        self, addresses: Mapping[str, int], encode: Callable[[Tiling], bytes] = Tiling.encode
    ) -> list[bytes]:
        """`encode` makes a tensor map's bytes: by default, those that the emulator reads."""
        return [
            encode(tiling(value, addresses[value.buffer]))
            if isinstance(value, TensorMap)
            else pack(value, addresses, parameter.align)
            for value, parameter in zip(self.values, self.kernel.parameters, strict=True)
        ]

    def profile(self) -> LaunchProfile:
        """What is known without running it: `launch.*` and theoretical occupancy."""
        launch, used = self.launch, self.kernel.resources
        blocks, threads = math.prod(launch.grid), math.prod(launch.block)
        shared_bytes = used.shared_bytes + launch.shared_bytes
        metrics = launch_metrics(self.gpu, blocks, threads, used.registers, shared_bytes)
        metrics.put("launch.spill_bytes", used.spill_store_bytes + used.spill_load_bytes, "counted")
        return LaunchProfile(name=self.kernel.name, grid=launch.grid, block=launch.block, metrics=metrics)


def prepare(job: Job, device: Device) -> list[Prepared]:
    """Empty for a Python function. A compiler can hang or crash, so call this in a worker.

    Raises `Skipped` for too old a device, `InputError` for an entry or arguments that the source
    does not have, and `VariantError` for code that does not compile or a launch that cannot start.
    """
    gpu = device.gpu
    if gpu is None:
        raise InputError(f"the device {device.name} has no `gpu:` entry, so CUDA cannot be built for it")
    needed = job.min_arch
    if needed and not runs_on(needed, gpu.arch):
        newer = "" if needed.endswith(("a", "f")) else " or later"
        raise Skipped(f"{job.variant} needs {needed}{newer}, and {device.name} is {gpu.arch}")
    if any(launch.cluster for launch in job.launches) and not runs_on("sm_90", gpu.arch):
        raise Skipped(f"clusters need sm_90, and {device.name} is {gpu.arch}")
    for name in (arg for launch in job.launches for arg in launch.args if isinstance(arg, str)):
        if isinstance(tensor_map := job.args[name], TensorMap):
            if not runs_on("sm_90", gpu.arch):
                raise Skipped(f"tensor maps need sm_90, and {device.name} is {gpu.arch}")
            check_tensor_map(name, tensor_map, job.buffers[tensor_map.buffer])
    arch = build_arch(needed, gpu.arch)
    job = _with_files(job)
    programs: dict[Path, Program] = {}
    prepared = []
    for launch in job.launches:
        if launch.source.suffix == ".py" and triton_jit.is_triton(read_text(launch.source), launch.entry):
            program = build(_triton_request(job, launch, arch), load_module)
            kernel, values = program.kernels[launch.entry][0], triton_values(job, launch, program)
            launch = launch.model_copy(update={"shared_bytes": program.shared_bytes})
        elif launch.source.suffix == ".py":
            program = build(_numba_request(job, launch, arch))
            kernel, values = program.kernels[launch.entry][0], numba_values(job, launch)
        else:
            if launch.source not in programs:
                programs[launch.source] = build(_request(job, launch.source, arch))
            program = programs[launch.source]
            kernel, values = (
                choose_kernel(job, launch, program.kernels[launch.entry]),
                passed_values(job, launch),
            )
        check_limits(launch, kernel, gpu)
        prepared.append(Prepared(launch, program, kernel, tuple(values), gpu))
    return prepared


def _with_files(job: Job) -> Job:
    """A source that is a string finds its headers beside the Python file."""
    homes = [launch.source.parent for launch in job.launches if launch.text]
    launches = [
        one.model_copy(update={"source": text_file(one.text)}) if one.text else one for one in job.launches
    ]
    return job.model_copy(
        update={"launches": tuple(launches), "include_dirs": (*homes[:1], *job.include_dirs)}
    )


def _triton_request(job: Job, launch: Launch, arch: str) -> BuildRequest:
    imports, shape = tuple(python_files(launch.source)), triton_launch(job, launch)
    return BuildRequest(
        launch.source, arch, (launch.entry,), job.size | job.params, imports=imports, triton=shape
    )


def _numba_request(job: Job, launch: Launch, arch: str) -> BuildRequest:
    return BuildRequest(
        launch.source,
        arch,
        (launch.entry,),
        job.params,
        job.flags,
        clusters={launch.entry: launch.cluster} if launch.cluster else {},
        signature=numba_signature(job, launch),
        imports=tuple(code_files(job)),
    )


def _request(job: Job, source: Path, arch: str) -> BuildRequest:
    shapes: dict[str, Dim3 | None] = {}
    for launch in job.launches:
        if launch.source == source and shapes.setdefault(launch.entry, launch.cluster) != launch.cluster:
            raise InputError(f"every launch of {launch.entry} in {job.variant} must have the same `cluster`")
    clusters = {entry: shape for entry, shape in shapes.items() if shape}
    return BuildRequest(
        source, arch, tuple(sorted(shapes)), job.params, job.flags, job.include_dirs, clusters
    )


def compiler_notes(prepared: Sequence[Prepared]) -> list[str]:
    """For a profile's notes: which compiler built each source, and what it warned of."""
    programs = {step.program.source: step.program for step in prepared}.values()
    by_compiler: dict[str, list[str]] = {}
    for program in programs:
        by_compiler.setdefault(f"{program.arch} by {program.compiler}", []).append(program.source.name)
    notes = [f"Compiled for {how}: {', '.join(names)}." for how, names in by_compiler.items()]
    return notes + [f"The compiler warns: {text}" for program in programs for text in program.warnings[:3]]


def ptx_files(prepared: Sequence[Prepared]) -> dict[str, bytes]:
    """For a run's artifacts. MLflow previews only text files that it knows by their suffix."""
    files: dict[str, bytes] = {}
    for program in {step.program.ptx_path: step.program for step in prepared}.values():
        name = f"ptx/{program.source.stem}"
        name += f"-{len(files) + 1}" if f"{name}.ptx.txt" in files else ""
        files[f"{name}.ptx.txt"] = program.ptx_path.read_bytes()
    if warnings := dict.fromkeys(text for step in prepared for text in step.program.warnings):
        files[COMPILER_LOG] = "\n".join(warnings).encode(errors="replace")
    return files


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
