"""A problem's inputs and its reference's results on the GPU, kept from one variant to the next."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ado.measure.checking import Checker, Errors, Results, sample_step
from ado.measure.cuda import driver
from ado.measure.cuda.code import Code, files_digest
from ado.measure.cuda.harness import Array, Harness
from ado.measure.data import (
    SECRET,
    Arrays,
    Draw,
    Inputs,
    as_problem,
    inputs_of,
    read_by_functions,
    share_of_positive_rows,
)
from ado.measure.sources import all_files, python_files
from ado.measure.usercode import asked_for
from ado.model.job import Buffer, Job, buffers_of
from ado.system.errors import AdoError

_MOST_PROBLEMS = 8
_MOST_HOST_BYTES = 2 << 30


class Problem(Inputs):
    def __init__(self, job: Job, seed: int, on_device: set[str], budget: int) -> None:
        super().__init__(job, seed, elsewhere=on_device)
        # Three draws, with results that may be twice as wide as the variant's.
        self.nbytes = 6 * sum(
            buffer.nbytes for buffer in buffers_of(job.problem).values() if buffer.is_result
        )
        if job.spec.found and job.spec.found.on_gpu:
            self.nbytes += 6 * sum(buffer.nbytes for buffer in inputs_of(job).values())
        self.keeps_draws = self.nbytes <= budget
        self.host_reference: str | None = None  # why a reference that is meant for the GPU is not run there
        self._draws: dict[int, Draw] = {}

    def draw(self, number: int) -> Draw:
        if number > SECRET or not self.keeps_draws:
            return super().draw(number)
        if number not in self._draws:
            self._draws[number] = super().draw(number)
        return self._draws[number]

    @property
    def host_bytes(self) -> int:
        drawn = (array for draw in self._draws.values() for array in draw.arrays.values())
        return self.values.nbytes + sum(array.nbytes for array in drawn if isinstance(array, np.ndarray))


class Problems:
    """The latest ones, within a budget of device memory."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._kept: dict[str, Problem] = {}

    def find(self, code: Code, seed: int) -> Problem:
        on_device = drawn_on_device(code)
        key = _identity(code, seed, on_device)
        problem = self._kept.pop(key, None)
        if problem is None:
            problem = Problem(code.job, seed, on_device, self.budget)
            while self._kept and self._is_full(problem):
                del self._kept[next(iter(self._kept))]
            driver.release_memory()
        self._kept[key] = problem
        return problem

    def _is_full(self, new: Problem) -> bool:
        kept = self._kept.values()
        return (
            len(kept) >= _MOST_PROBLEMS
            or sum(problem.nbytes for problem in (*kept, new)) > self.budget
            or sum(problem.host_bytes for problem in kept) > _MOST_HOST_BYTES
        )


def drawn_on_device(code: Code) -> set[str]:
    """The inputs of a built-in distribution, unless Python code on the host is given them."""
    jobs = [part.job for part in (code, code.first) if part]
    inputs = set(inputs_of(code.job))
    for job in jobs:
        inputs -= read_by_functions(job) | {name for name, b in job.buffers.items() if needs_host(b)}
    return inputs


def needs_host(buffer: Buffer) -> bool:
    init = buffer.init
    return bool(buffer.convert or (init and (init.file or init.function or init.sorted)))


def _identity(code: Code, seed: int, on_device: set[str]) -> str:
    """All that the inputs and the reference's results depend on."""
    job, inits = code.job, [buffer.init for buffer in buffers_of(code.job.problem).values() if buffer.init]
    functions = [*filter(None, [job.spec.inputs, job.spec.reference, *(init.function for init in inits)])]
    files = [path for function in functions for path in python_files(function.path)]
    stamps = [(init.file.stat().st_size, init.file.stat().st_mtime_ns) for init in inits if init.file]
    params = {name: job.params[name] for function in functions for name in asked_for(function, job.params)}
    facts = [
        seed,
        sorted(on_device),
        params,
        stamps,
        job.model_dump(mode="json", include={"size", "problem", "sum_length"}),
    ]
    facts += [job.spec.reference and job.spec.reference.name, job.spec.reference_on_gpu, job.spec.arrays]
    if code.first:
        files += all_files(code.first.job)
        facts.append(code.first.job.model_dump(mode="json", exclude={"spec"}))
    return json.dumps(facts, sort_keys=True) + files_digest(files)


class DeviceChecker(Checker):
    def __init__(
        self, job: Job, run_first: Callable[[Job, Draw], Results], problem: Problem, harness: Harness
    ) -> None:
        super().__init__(job, run_first, problem.seed)
        self.problem, self.harness = problem, harness

    def evaluate(self, draw: Draw) -> dict[str, Any]:
        if self.job.spec.inputs:
            with driver.own_memory():
                return self._kept(self.on_reference(draw.arrays))
        if self.job.spec.reference_on_gpu and self.problem.host_reference is None:
            try:
                with driver.own_memory():
                    return self._kept(self.on_reference(self._on_device(draw)))
            except AdoError:
                raise
            except Exception as error:  # noqa: BLE001 - a missing cuBLAS, too little memory, or NumPy alone
                self.problem.host_reference = f"{type(error).__name__}: {str(error).strip()[:120]}"
        return self._kept(self.on_reference(self.inputs(draw)))

    def inputs(self, draw: Draw) -> Arrays:
        drawn = {name: self._drawn(name, draw) for name in self.problem.elsewhere}
        return {name: self.on_host(array) for name, array in {**draw.arrays, **drawn}.items()}

    def as_problem(self, job: Job, name: str, array: Any) -> Array:
        buffer = job.buffers[name]
        if buffer.restore:
            return Array.upload(as_problem(job, name, array.download()))
        return self.harness.dense(array.transposed(np.argsort(buffer.axes)) if buffer.axes else array)

    def on_host(self, array: Any) -> np.ndarray:
        return self.harness.dense(array).download() if isinstance(array, Array) else np.asarray(array)

    def sample(self, array: Any) -> np.ndarray:
        step = sample_step(array.size)
        return self.harness.dense(replace(array, shape=(-(-array.size // step),), strides=(step,))).download()

    def errors(self, actual: Any, expected: Any, rtol: float, atol: float, limit: float) -> Errors:
        return self.harness.compare(actual, expected, rtol, atol, limit)

    def _on_device(self, draw: Draw) -> dict[str, Array]:
        drawn = {name: self._drawn(name, draw) for name in self.problem.elsewhere}
        return drawn | {name: Array.upload(array) for name, array in draw.arrays.items()}

    def _drawn(self, name: str, draw: Draw) -> Array:
        buffer = buffers_of(self.job.problem)[name]
        positive = share_of_positive_rows(self.job, name)
        self.harness.draw(array := Array.like(buffer), name, buffer, self.problem.seed, draw.number, positive)
        return array

    def _kept(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """As copies, since a reference may hand out the same memory again."""
        kept = {}
        for name, value in results.items():
            view = Array.view_of(value)
            kept[name] = (
                self.harness.convert(Array.empty(view.shape, view.dtype), view)
                if view
                else Array.upload(value)
            )
        driver.synchronize()
        return kept
