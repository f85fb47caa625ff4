"""Call a variant's function or the reference on ado's buffers, and take in what it returns."""

import math
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from ado.measure.python import arrays
from ado.measure.python.arrays import Raw
from ado.measure.python.inputs import Made, first_made, is_module
from ado.measure.sources import code_files
from ado.measure.usercode import bind, load_function, seed_generators
from ado.model.job import Argument, Buffer, Job, Scalar, Struct, buffers_of
from ado.model.spec import Function
from ado.system.errors import InputError, Skipped, VariantError, WrongResult
from ado.system.text import read_text
from ado.toolchain import triton_jit
from ado.toolchain.errors import compile_error

_NO_GPU = re.compile("0 active drivers|cannot be accessed from Triton")
_EXACT = {("numpy", "ndarray"), ("cupy", "ndarray"), ("torch", "Tensor")}


def call_arguments(
    job: Job, args: Mapping[str, Argument], buffers: Mapping[str, Any], plain: bool = False
) -> dict[str, Any]:
    """All that a Python function may ask for by name. A struct arrives as a dict."""

    def number(scalar: Scalar) -> Any:
        # A Python float would make numba compute a float32 kernel in float64. Triton takes no other.
        return np.float32(scalar.value) if scalar.dtype == "float32" and not plain else scalar.value

    values: dict[str, Any] = {**job.size, **job.params}
    for name, arg in args.items():
        if isinstance(arg, Scalar):
            values[name] = number(arg)
        elif isinstance(arg, Struct):
            members = arg.fields.items()
            values[name] = {key: buffers.get(m) if isinstance(m, str) else number(m) for key, m in members}
    return values | dict(buffers)


@contextmanager
def explained_triton(job: Job) -> Iterator[None]:
    """Around a variant's first call."""
    try:
        yield
    except Exception as error:
        triton, function = sys.modules.get("triton"), job.function
        if triton and function and isinstance(error, triton.CompilationError):
            head = (error.src or "").partition("\n")[0]
            files = (path for path in code_files(job) if head in read_text(path))
            raise compile_error(str(error), triton_jit.describe(error, next(files, function.path))) from None
        if triton and job.target == "cpu" and _NO_GPU.search(str(error)):
            raise Skipped(
                "Triton needs a GPU; as a launch's source, its kernel runs in the emulator"
            ) from None
        raise


def instance(function: Function, job: Job, seed: int, device: str) -> Any:
    """What to call. A class is built from the sizes and params that it names, under the seed."""
    loaded: Any = load_function(function)
    if isinstance(loaded, type) and hasattr(loaded, "forward"):
        build = bind(function, {**job.size, **job.params})
        seed_generators(seed)
        loaded = build()
    return loaded.to(device) if is_module(loaded) else loaded


class _Caller(ABC):
    def __init__(self, job: Job, seed: int, function: Function | None, args: Mapping[str, Argument]) -> None:
        self.job, self.seed, self.function, self.args = job, seed, function, args
        self.library = job.spec.arrays
        self._instances: dict[bool, Any] = {}

    @cached_property
    def _made(self) -> Made:
        return first_made(self.job, self.seed)

    def bind(self, buffers: Mapping[str, Raw]) -> Callable[[], Any]:
        job, on_gpu = self.job, not all(isinstance(raw, np.ndarray) for raw in buffers.values())
        assert self.function
        if job.spec.inputs:
            given = {"device": "cuda" if on_gpu else "cpu", **self._made.around(buffers)}
        else:
            given = {name: arrays.for_library(raw, self.library) for name, raw in buffers.items()}
        available = call_arguments(job, self.args, given, plain=self._is_strict)
        if on_gpu not in self._instances:
            self._instances[on_gpu] = instance(self.function, job, self.seed, "cuda" if on_gpu else "cpu")
        return bind(self.function, available, self._instances[on_gpu])

    @abstractmethod
    def misshapen(self, name: str, got: tuple[int, ...], wanted: tuple[int, ...]) -> VariantError: ...

    @property
    def _is_strict(self) -> bool:
        return bool(self.job.spec.inputs or self.library)

    def _named(self, returned: Any, who: str) -> dict[str, Any]:
        """By result: one array, a tuple in the config's order, or a dict."""
        results = {name: b for name, b in buffers_of(self.args).items() if b.is_result}
        choices = [list(results)]
        if self._is_strict:  # what is changed in place need not be returned too
            choices.append([name for name, buffer in results.items() if buffer.role == "output"])
        for names in choices:
            if isinstance(returned, tuple | list if self._is_strict else tuple):
                if len(returned) == len(names):
                    return dict(zip(names, returned, strict=True))
            elif isinstance(returned, Mapping):
                if returned.keys() == set(names):
                    return dict(returned)
            elif returned is None:
                if not names:
                    return {}
            elif len(names) == 1:
                return {names[0]: returned}
        names = choices[0]
        wanted = f"the output {names[0]}" if len(names) == 1 else f"a dict with the keys {', '.join(names)}"
        raise VariantError(f"{who} must return {wanted}" + ", or a tuple in that order" * (len(names) > 1))

    def _taken(self, name: str, value: Any) -> Raw:
        """In the buffer's shape. One value may have any."""
        shape = buffers_of(self.args)[name].shape
        form = self._made.forms.get(name) if self.job.spec.inputs else None
        order = form.order if form else None
        value = value if arrays.library_of(value) else arrays.as_raw(value)
        wanted = tuple(shape[axis] for axis in np.argsort(order)) if order else shape
        if tuple(value.shape) != wanted and not math.prod(value.shape) == math.prod(shape) == 1:
            raise self.misshapen(name, tuple(value.shape), wanted)
        raw = arrays.as_raw(arrays.permuted(value, order)) if arrays.library_of(value) else value
        return raw if raw.shape == shape else raw.reshape(shape)


class Variant(_Caller):
    def __init__(self, job: Job, seed: int, on_gpu: bool = False) -> None:
        super().__init__(job, seed, job.function, job.args)
        self.on_gpu, self.library = on_gpu, job.spec.variants[job.variant].arrays or self.library
        if on_gpu and job.spec.found and not job.spec.found.on_gpu:
            raise Skipped(
                f"{job.kernel} makes its inputs on the host; make them on `device`, or use runner=cpu"
            )

    def bind(self, buffers: Mapping[str, Raw]) -> Callable[[], Any]:
        for name, form in self._made.forms.items() if self.job.spec.inputs else ():
            if form.order and self.job.buffers[name].axes:
                raise InputError(f"`axes` cannot reorder {name}, which is not made in row-major order")
        return super().bind(buffers)

    def is_plain(self, returned: Any) -> bool:
        """Whether it is sure to hold its values already."""
        values: Sequence[Any] = [returned]
        if type(returned) in (tuple, list, dict) or type(returned).__module__ == "torch.return_types":
            values = list(returned.values() if isinstance(returned, dict) else returned)
        return all(
            value is None or np.isscalar(value) or (type(value).__module__, type(value).__name__) in _EXACT
            for value in values
        )

    def results(self, returned: Any) -> dict[str, Raw]:
        results = {}
        for name, value in self._named(returned, "a function that returns anything").items():
            if self._is_strict:
                self._require_kind(name, value, self.job.buffers[name])
            results[name] = self._taken(name, value)
        return results

    def misshapen(self, name: str, got: tuple[int, ...], wanted: tuple[int, ...]) -> VariantError:
        return WrongResult(f"the returned {name} has the shape {got}, not {wanted}")

    def _require_kind(self, name: str, value: Any, buffer: Buffer) -> None:
        if isinstance(value, bool | int | float) and math.prod(buffer.shape) == 1:
            return
        if not hasattr(value, "dtype"):
            raise WrongResult(f"the returned {name} is a {type(value).__name__}, not an array")
        if arrays.is_on_gpu(value) != self.on_gpu or getattr(value, "is_meta", False):
            here = "cuda" if self.on_gpu else "cpu"
            raise WrongResult(
                f"the returned {name} is on the device {getattr(value, 'device', 'cpu')}, not {here}"
            )
        if (dtype := arrays.dtype_of(value)) != buffer.dtype:
            declare = (
                f'args={{"{name}": {{"dtype": "{dtype}"}}}}' if self.job.spec.inputs else "that in `args`"
            )
            raise WrongResult(
                f"the returned {name} has the dtype {dtype}, not {buffer.dtype}; "
                f"if that is meant, declare {declare}"
            )


class Reference(_Caller):
    def __init__(self, job: Job, seed: int) -> None:
        super().__init__(job, seed, job.spec.reference, job.problem)

    def __call__(self, inputs: Mapping[str, Raw]) -> dict[str, Raw]:
        found = self.job.spec.found
        given = {
            name: self._protected(name, arrays.on_device(raw) if found and found.on_gpu else raw)
            for name, raw in inputs.items()
        }
        if found:
            # The last call may have turned a module to another dtype.
            vars(self).pop("_made", None)
        results = {name: raw for name, raw in given.items() if self.job.buffers[name].role == "inout"}
        for name, value in self._named(self.bind(given)(), "the reference").items():
            results[name] = self._taken(name, value)
        return results

    def misshapen(self, name: str, got: tuple[int, ...], wanted: tuple[int, ...]) -> VariantError:
        return VariantError(f"the reference gives {name} the shape {got}, not {wanted}")

    def _protected(self, name: str, raw: Raw) -> Raw:
        """A reference that worked in place would change what the variant is given."""
        if self._is_strict or self.job.buffers[name].role == "inout":
            return raw.copy()
        if isinstance(raw, np.ndarray):
            raw = raw.view()
            raw.flags.writeable = False
        return raw
