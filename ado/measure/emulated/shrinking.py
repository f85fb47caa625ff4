"""Smaller sizes at which to check a job that is too long to run whole."""

from collections.abc import Iterator

from ado.model.expr import evaluate
from ado.model.job import Job
from ado.model.resolve import resize, resolve
from ado.system.errors import InputError


def smaller_jobs(job: Job, share: float) -> Iterator[Job]:
    """The config's `check_size`, then ever smaller sizes, the first with at most `share` of the work."""
    wanted = share * _work(job)
    current: Job | None = job
    if job.spec.check_size:
        current = resize(job, job.spec.check_size)
        if current.skip_reason:
            raise InputError(f"the check_size of {job.kernel} {current.skip_reason}")
        yield current
        wanted = min(wanted, _work(current) / 4)
    while current and (current := _shrink(current)):
        if _work(current) <= wanted:
            yield current
            wanted = _work(current) / 4


def _work(job: Job) -> float:
    return job.flops or job.footprint


def _shrink(job: Job) -> Job | None:
    """Cut the largest size that can be cut. Sizes that the config derives from others follow them."""
    free = {name: value for name, value in job.size.items() if not _is_derived(job, name)}
    for name in sorted(free, key=free.__getitem__, reverse=True):
        for value in _candidates(free[name]):
            try:
                smaller = resolve(job.spec, job.variant, job.target, free | {name: value}, job.params)
            except InputError:
                continue
            if smaller.skip_reason is None and _work(smaller) < _work(job):
                return smaller
    return None


def _candidates(size: int) -> list[int]:
    """Taking off a power of two keeps the remainder by any tile, so that an awkward size stays awkward."""
    return [size - (1 << (size // 2).bit_length() - 1), size // 2] if size > 1 else []


def _is_derived(job: Job, name: str) -> bool:
    expression = job.spec.size[name]
    try:
        evaluate(expression, {})
    except InputError:
        return evaluate(expression, job.size) == job.size[name]
    return False
