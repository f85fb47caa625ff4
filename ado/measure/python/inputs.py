"""The inputs that a kernel in Python makes: each array in them, however nested, is one of ado's buffers."""

import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from ado.measure.python import arrays
from ado.measure.python.arrays import Raw
from ado.measure.usercode import bind, seed_generators
from ado.model.dtypes import DType
from ado.model.job import Job
from ado.model.spec import Library
from ado.system.errors import InputError
from ado.system.files import digest

_SLOW_S = 0.05  # to make one draw, which every sample would otherwise wait for
_TURNS = 3
_PLAIN = (bool, int, float, str, type(None), np.generic)


@dataclass(frozen=True)
class Form:
    """How a function expects to see a buffer."""

    library: Library | None
    order: tuple[int, ...] | None = None  # the buffer has the array's axes in this order
    requires_grad: bool = False

    def of(self, raw: Raw) -> Any:
        array = arrays.for_library(raw, self.library)
        array = arrays.permuted(array, self.order and np.argsort(self.order).tolist())
        return array.requires_grad_() if self.requires_grad else array


class Made:
    """What one call of the kernel's function returned."""

    def __init__(self, job: Job, seed: int, number: int, device: str) -> None:
        assert job.spec.inputs
        rng = np.random.default_rng([seed, number])
        params = {name: job.params[name] for name in job.spec.params}
        call = bind(job.spec.inputs, {**job.size, **params, "device": device, "rng": rng})
        seed_generators(int(rng.integers(1 << 62)))
        self.values = call()
        if not isinstance(self.values, Mapping) or not all(str(key).isidentifier() for key in self.values):
            raise InputError(
                f'{job.kernel} must return its inputs by name, as in {{"x": x}}, '
                f"and not a {type(self.values).__name__}"
            )
        self.leaves: dict[str, Any] = {}
        self._constants: list[object] = []
        self._map(self._note)
        self.on_gpu = any(map(arrays.is_on_gpu, self.leaves.values()))
        # Beside arrays on a GPU, one on the host is a constant, as are the lengths that a launch needs.
        for name, array in list(self.leaves.items()):
            if self.on_gpu and not arrays.is_on_gpu(array):
                self._constants.append(digest(arrays.as_raw(self.leaves.pop(name)).tobytes()))
        self.forms = {
            name: Form(arrays.library_of(a), arrays.memory_order(a), getattr(a, "requires_grad", False))
            for name, a in self.leaves.items()
        }
        shapes = [(name, tuple(array.shape), arrays.dtype_of(array)) for name, array in self.leaves.items()]
        self.outline = digest(repr((shapes, self.forms, self._constants)))

    def raw(self) -> dict[str, Raw]:
        """As copies, since the function may fill the same memory next time."""
        return {
            name: arrays.dense_copy(arrays.permuted(array, self.forms[name].order))
            for name, array in self.leaves.items()
        }

    def around(self, buffers: Mapping[str, Raw]) -> dict[str, Any]:
        """The same values, with these buffers in the place of their arrays. Others join them."""
        usual = Form(next((form.library for form in self.forms.values()), None))
        given = {name: self.forms.get(name, usual).of(raw) for name, raw in buffers.items()}
        self.values, self.leaves = self._map(lambda name, value: given.get(name, value)), {}
        return {name: array for name, array in given.items() if name not in self.forms} | self.values

    def _map(self, change: Callable[[str, Any], Any]) -> dict[str, Any]:
        return {name: _mapped(name, value, change) for name, value in self.values.items()}

    def _note(self, name: str, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            self._constants.append(value)
        elif arrays.library_of(value) and 0 not in value.shape:
            if (dtype := arrays.dtype_of(value)) not in get_args(DType):
                raise InputError(f"the input {name} is {dtype}, and ado has {' '.join(get_args(DType))}")
            self.leaves[name] = value
        return value


def _mapped(name: str, value: Any, change: Callable[[str, Any], Any]) -> Any:
    if type(value) is dict:
        return {key: _mapped(f"{name}.{key}", item, change) for key, item in value.items()}
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        items = [_mapped(f"{name}.{index}", item, change) for index, item in enumerate(value)]
        return getattr(value, "_make", type(value))(items)
    if is_module(value):
        for key, tensor in (*value.named_parameters(), *value.named_buffers()):
            if (changed := change(f"{name}.{key}", tensor)) is not tensor:
                tensor.data = changed.detach()
        return value
    return change(name, value)


def is_module(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def first_made(job: Job, seed: int) -> Made:
    """Again what the job's arguments were found from."""
    assert job.spec.found
    made = Made(job, seed, 0, "cuda" if job.spec.found.on_gpu else "cpu")
    if made.outline != job.spec.found.outline:
        raise InputError(
            f"{job.kernel} makes inputs of other shapes or scalars under the same seed; "
            "draw them from `rng` or from a library's global generator"
        )
    return made


class Draws:
    def __init__(self, job: Job, seed: int) -> None:
        self.job, self.seed = job, seed
        self._slow: list[dict[str, Raw]] = []  # the latest that were all slow to make
        self._first: dict[str, Raw] | None = None
        self.are_reused = False

    def arrays(self, number: int, is_timed: bool) -> dict[str, Raw]:
        found, start = self.job.spec.found, time.perf_counter()
        assert found
        if is_timed and len(self._slow) == _TURNS:
            self.are_reused = True
            return self._slow[number % _TURNS]
        made = (
            None if found.are_fixed else Made(self.job, self.seed, number, "cuda" if found.on_gpu else "cpu")
        )
        # Scalars and shapes stay those of the first draw, so arrays that go with others are of no use.
        if made is None or made.outline != found.outline:
            self._first = self._first or self._inputs(first_made(self.job, self.seed))
            return self._first
        raw = self._inputs(made)
        if is_timed:
            self._slow = [*self._slow, raw] if time.perf_counter() - start > _SLOW_S else []
        return raw

    def _inputs(self, made: Made) -> dict[str, Raw]:
        buffers = self.job.buffers
        return {name: raw for name, raw in made.raw().items() if buffers[name].role in ("input", "inout")}
