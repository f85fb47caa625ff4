"""One variant at one size, with every expression worked out: all that a runner needs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ado.model.base import Strict
from ado.model.dtypes import numpy_dtype
from ado.model.expr import Value
from ado.model.spec import Function, InitSpec, KernelSpec, Tolerance

Dim3 = tuple[int, int, int]
Target = Literal["cpu", "cuda"]


class Buffer(Strict):
    dtype: str
    shape: tuple[int, ...]
    role: Literal["input", "output", "inout", "scratch"]
    init: InitSpec | None = None
    axes: tuple[int, ...] | None = None
    convert: Function | None = None
    restore: Function | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * numpy_dtype(self.dtype).itemsize

    @property
    def is_result(self) -> bool:
        return self.role in ("output", "inout")

    @property
    def needs_reset(self) -> bool:
        """The variant reads what it also writes, so every call must start from the same values."""
        return self.role == "inout" or (self.role != "input" and self.init is not None)


class Scalar(Strict):
    dtype: str
    value: bool | int | float


class Struct(Strict):
    """Passed by value, with C's alignment. A `str` member is a pointer to the buffer of that name."""

    fields: dict[str, Scalar | str]


class TensorMap(Strict):
    """A CUtensorMap, passed by value. Its axes are in the buffer's order, with the innermost last."""

    buffer: str
    dtype: str
    shape: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int = 0  # in bytes
    nan_fill: bool = False


Argument = Buffer | Scalar | Struct | TensorMap


class Launch(Strict):
    source: Path
    entry: str
    grid: Dim3
    block: Dim3
    args: tuple[str | Scalar, ...]  # a `str` is a key of Job.args
    shared_bytes: int = 0
    cluster: Dim3 | None = None
    text: str | None = None


class Job(Strict):
    spec: KernelSpec
    variant: str
    target: Target
    size: dict[str, int]
    params: dict[str, Value]
    formulas: dict[str, str] = {}  # of the params that follow from the sizes
    problem: dict[str, Argument]  # the arguments as the reference sees them
    args: dict[str, Argument]  # and as this variant does
    launches: tuple[Launch, ...] = ()
    function: Function | None = None  # set where `launches` is empty
    flags: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    graph: bool = False
    min_arch: str | None = None
    intended_races: tuple[str, ...] = ()  # buffers, and __shared__ or __device__ arrays
    flops: float | None = None
    bytes: float  # the least that any correct code moves, at this variant's dtypes
    sum_length: int = 1
    precision: str  # the roof that applies: a key of Device.tflops
    tolerance: Tolerance | None = None
    hypothesis: str | None = None
    skip_reason: str | None = None  # when set, nothing past `params` can be relied on

    @property
    def kernel(self) -> str:
        return self.spec.name

    @property
    def written_params(self) -> dict[str, Value]:
        """As they hold at any size."""
        return {**self.params, **self.formulas}

    @property
    def is_open(self) -> bool:
        """Of a kernel in Python, at a size whose arguments `Runner.fit` has yet to find."""
        return not (self.args or self.skip_reason)

    @property
    def buffers(self) -> dict[str, Buffer]:
        return buffers_of(self.args)

    @property
    def declares_precision(self) -> bool:
        return bool(self.spec.precision or self.spec.variants[self.variant].precision)

    @property
    def footprint(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers.values())


class Sizes(NamedTuple):
    """All that one run covers, where that is more than its job's own size."""

    timed: Sequence[dict[str, int]] = ()  # with the job's own
    edges: Sequence[dict[str, int]] = ()  # only checked


def buffers_of(args: Mapping[str, Argument]) -> dict[str, Buffer]:
    return {name: arg for name, arg in args.items() if isinstance(arg, Buffer)}
