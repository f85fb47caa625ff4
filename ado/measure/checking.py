"""Hold a variant's results against the reference, and catch the usual false wins."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ado.measure.data import Arrays, HostData, as_problem, call_arguments, make_data, named_results
from ado.measure.sources import reference_job
from ado.measure.usercode import bind
from ado.model.dtypes import epsilon, is_float
from ado.model.job import Job, buffers_of
from ado.model.metrics import Metrics, Origin
from ado.system.errors import VariantError, WrongResult

# Runs a job once on fresh copies of `initial`, and returns all its buffers.
RunOnce = Callable[[Job, HostData], Mapping[str, np.ndarray]]

_CHUNK = 1 << 20  # elements compared at a time, which bounds the float64 temporaries
_ROUNDINGS = 4  # epsilons allowed for each source of error: about nine standard deviations
_FEW = 1024  # fewer outputs than this say little about their own typical size
_TF32_EPSILON = 2.0**-10


class Checker:
    def __init__(self, job: Job, data: HostData, seed: int, run_once: RunOnce) -> None:
        """`run_once` is used only where the kernel has no reference."""
        self.job, self.data = job, data
        self.notes: list[str] = []
        self._scales: dict[str, float] = {}
        self._worst = (0.0, 0.0)
        self.expected = self._reference(data.inputs) if job.spec.reference else self._first(seed, run_once)

    def check(self, buffers: Mapping[str, np.ndarray], when: str = "") -> None:
        """Raise `WrongResult` unless the inputs are untouched and every result is within tolerance."""
        for name, buffer in self.job.buffers.items():
            if buffer.role == "input" and not _same_bytes(buffers[name], self.data.initial[name]):
                raise WrongResult(
                    f"the input {name} was overwritten{when}; if that is meant, mark it `inout`"
                )
        for name, expected in self.expected.items():
            actual = as_problem(self.job, name, buffers[name])
            problem = self._compare(name, actual, expected)
            if problem and self._widen_scale(name):
                problem = self._compare(name, actual, expected)
            if problem:
                raise WrongResult(problem + when)

    def metrics(self, origin: Origin = "measured") -> Metrics:
        metrics = Metrics()
        metrics.put("check.max_error", self._worst[0], origin)
        metrics.put("check.tolerance_used_pct", 100 * self._worst[1], origin)
        metrics.put("convert.time_us", self.data.convert_us, "measured")
        return metrics

    def _reference(self, inputs: Arrays) -> Arrays:
        job = self.job
        assert job.spec.reference
        # A reference that worked in place would change what the variant is given.
        frozen = {name: _read_only(array) for name, array in inputs.items()}
        frozen |= {name: inputs[name].copy() for name in inputs if job.buffers[name].role == "inout"}
        returned = bind(job.spec.reference, call_arguments(job, job.problem, frozen))()
        results = {
            name: np.asarray(array) for name, array in named_results(job, returned, "the reference").items()
        }
        for name, array in results.items():
            shape = buffers_of(job.problem)[name].shape
            if array.shape != shape and not array.size == math.prod(shape) == 1:
                raise VariantError(f"the reference gives {name} the shape {array.shape}, not {shape}")
            results[name] = array.reshape(shape)
        return results

    def _first(self, seed: int, run_once: RunOnce) -> Arrays:
        job = self.job
        first = reference_job(job)
        self.notes.append(f"The kernel has no reference: the output of {first.variant} stands in for it.")
        buffers = run_once(first, make_data(first, seed))
        names = [name for name, buffer in first.buffers.items() if buffer.is_result]
        expected = {name: np.array(as_problem(first, name, buffers[name])) for name in names}
        for name, array in expected.items():
            if is_float(array.dtype.name) and np.isnan(array).any():
                error = WrongResult if first.variant == job.variant else VariantError
                raise error(f"{first.variant}, which stands in for the reference, leaves NaN in {name}")
        return expected

    def _tolerance(self, name: str) -> tuple[float, float]:
        job = self.job
        if job.tolerance:
            return job.tolerance.rtol, job.tolerance.atol
        dtype = job.buffers[name].dtype
        if not is_float(dtype):
            return 0.0, 0.0
        # Rounding of the inputs and the output costs the same at any length; that of the sums grows with it.
        storage = max(epsilon(buffer.dtype) for buffer in job.buffers.values())
        storage = max(storage, _TF32_EPSILON if job.precision == "tensor_tf32" else 0)
        sums = min(epsilon(dtype), epsilon("float32")) * math.sqrt(job.sum_length)
        rtol = _ROUNDINGS * (storage + sums)
        if name not in self._scales:
            self._scales[name] = _typical_size(self.expected[name])
        return rtol, rtol * self._scales[name]

    def _compare(self, name: str, actual: np.ndarray, expected: np.ndarray) -> str | None:
        if actual.shape != expected.shape:
            return f"{name} has the shape {actual.shape}, not {expected.shape}"
        rtol, atol = self._tolerance(name)
        exact = not is_float(actual.dtype.name) and rtol == atol == 0
        wrong, unwritten, first, worst = 0, 0, 0, self._worst
        for start, got, want in _chunks(actual, expected, exact):
            bad = got != want
            if not exact:
                with np.errstate(all="ignore"):
                    error, allowed = np.abs(got - want), atol + rtol * np.abs(want)
                    # NaN fails every comparison, so ask "is it close?" and never "is it far?".
                    bad &= ~((error <= allowed) & np.isfinite(want))
                    bad &= ~(np.isnan(got) & np.isnan(want))
                    used = np.fmax.reduce(error / allowed, initial=worst[1])
                    worst = float(np.fmax.reduce(error, initial=worst[0])), float(used)
                unwritten += int(np.count_nonzero(np.isnan(got[bad])))
            if not wrong and bad.any():
                first = start + int(bad.argmax())
            wrong += int(np.count_nonzero(bad))
        if not wrong:
            self._worst = worst
            return None
        index = tuple(int(i) for i in np.unravel_index(first, expected.shape))
        text = f"{wrong:,} of {expected.size:,} elements of {name} are wrong"
        if unwritten:
            text += f" ({unwritten:,} are NaN: never written, or computed from unwritten memory)"
        limits = "" if exact else f" (rtol {rtol:.2g}, atol {atol:.2g})"
        return (
            f"{text}; the first, at {list(index)}, is {actual[index]} and should be {expected[index]}{limits}"
        )

    def _widen_scale(self, name: str) -> bool:
        """A few outputs can all be small by cancellation, so ask how far noise in the inputs moves them."""
        job, expected = self.job, self.expected[name]
        if (
            expected.size >= _FEW
            or job.tolerance
            or not job.spec.reference
            or not epsilon(job.buffers[name].dtype)
        ):
            return False
        noise, rng, moves = 2.0**-6, np.random.default_rng(0), []
        for _ in range(4):
            nudged = {
                key: (array * (1 + noise * rng.standard_normal(array.shape, np.float32))).astype(array.dtype)
                if is_float(array.dtype.name)
                else array
                for key, array in self.data.inputs.items()
            }
            moves.append(self._reference(nudged)[name].astype(np.float64) - expected.astype(np.float64))
        self._scales[name] = max(self._scales[name], _typical_size(np.array(moves)) / noise)
        return True


def _chunks(a: np.ndarray, b: np.ndarray, exact: bool) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    a, b = a.reshape(-1), b.reshape(-1)
    for start in range(0, a.size, _CHUNK):
        x, y = a[start : start + _CHUNK], b[start : start + _CHUNK]
        yield (start, x, y) if exact else (start, x.astype(np.float64), y.astype(np.float64))


def _typical_size(array: np.ndarray) -> float:
    """The root mean square of an even sample, without the outliers that would excuse every other element."""
    flat = array.reshape(-1)
    step = flat.size // 65_537 + 1
    sample = np.abs(flat[:: step | 1].astype(np.float64))
    sample = sample[np.isfinite(sample) & (sample > 0)]
    if not sample.size:
        return 0.0
    return float(np.sqrt(np.mean(np.square(np.minimum(sample, 10 * np.median(sample))))))


def _same_bytes(a: np.ndarray, b: np.ndarray) -> bool:
    bits = f"u{a.itemsize}"
    return all(np.array_equal(x, y) for _, x, y in _chunks(a.view(bits), b.view(bits), exact=True))


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
