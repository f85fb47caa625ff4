"""Refuse a size that cannot fit, before anything is allocated."""

from pathlib import Path

import psutil

from ado.model.job import Job, buffers_of
from ado.system.errors import InputError
from ado.system.units import format_bytes, format_size


def require_host_memory(job: Job) -> None:
    # Two draws of the inputs, a copy in the variant's layout, and the reference's results in float64.
    problem = buffers_of(job.problem)
    converted = sum(buffer.nbytes for name, buffer in job.buffers.items() if buffer != problem.get(name))
    results = sum(buffer.nbytes for buffer in problem.values() if buffer.is_result)
    needed = job.footprint + 2 * sum(buffer.nbytes for buffer in problem.values()) + converted + 2 * results
    require_memory(job, needed, _host_memory(), "host memory, with the copies that checking needs")


def require_memory(job: Job, needed: int, available: int, what: str) -> None:
    if needed > available:
        raise InputError(
            f"{job.kernel} at {format_size(job.size)} needs {format_bytes(needed)} of {what}, "
            f"and {format_bytes(available)} are available; choose a smaller size"
        )


def _host_memory() -> int:
    """Containers and Slurm jobs are killed at their control group's limit, whatever the host has."""
    limits = [psutil.virtual_memory().available]
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            folders = (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents)
            files = [Path("/sys/fs/cgroup", controllers, folder, name) for folder in folders]
            texts = [file.read_text().strip() for file in files if file.exists()]
            limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)
