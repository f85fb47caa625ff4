"""A kernel's config as its author wrote it: expressions are still text, and paths may be relative."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from ado.model.base import Strict
from ado.model.dtypes import DType
from ado.model.expr import Value
from ado.model.profile import KernelFinding, Precision

Expr = Value
Rewrite = Callable[[str], str]
Library = Literal["numpy", "cupy", "torch"]


class Function(Strict):
    """A Python function, written `file.py:name`. Those of a kernel in Python are `KERNEL.PART`."""

    path: Path
    name: str

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        path, _, name = value.rpartition(":")
        if not path or not name.isidentifier():
            raise ValueError(f"write a function as file.py:name, not '{value}'")
        return {"path": path, "name": name}


class InitSpec(Strict):
    """Where a buffer's values come from: a distribution, a `.npy` file or a function."""

    distribution: Literal["normal", "uniform", "zeros", "ones", "arange"] | None = None
    low: Expr | None = None
    high: Expr | None = None
    mean: Expr = 0.0
    std: Expr = 1.0
    sorted: bool = False
    file: Path | None = None
    function: Function | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"distribution": value} if isinstance(value, str) else value


class FieldSpec(Strict):
    """A struct's member or a launch's literal: a typed value, or a pointer to a buffer."""

    dtype: DType | None = None
    value: Expr | None = None
    pointer: str | None = None


class ArgSpec(Strict):
    """A buffer (`shape`), a scalar (`value`), a struct passed by value (`fields`) or a `tensor_map`."""

    dtype: DType | None = None
    shape: list[Expr] | None = None
    value: Expr | None = None
    fields: dict[str, FieldSpec] | None = None
    output: bool = False
    inout: bool = False
    scratch: bool = False
    init: InitSpec | None = None
    # A variant's own layout of a kernel's buffer.
    axes: list[int] | None = None
    convert: Function | None = None
    restore: Function | None = None
    # A tensor map of that buffer, which a `dtype` and a `shape` view in another way.
    tensor_map: str | None = None
    box: list[Expr] | None = None
    swizzle: Expr | None = None
    fill: Literal["zero", "nan"] | None = None

    @property
    def is_buffer(self) -> bool:
        return self.shape is not None and self.tensor_map is None


class Tolerance(Strict):
    rtol: float = Field(0.0, ge=0)
    atol: float = Field(0.0, ge=0)


class LaunchSpec(Strict):
    source: Path
    entry: str
    grid: list[Expr] = Field(min_length=1, max_length=3)
    block: list[Expr] = Field(min_length=1, max_length=3)
    args: list[str | FieldSpec] = []
    shared_bytes: Expr = 0
    cluster: list[Expr] | None = Field(None, min_length=1, max_length=3)
    text: str | None = None  # CUDA C++ that `source`, a Python file, holds as a string


class CodeSpec(Strict):
    """What a variant runs on one kind of hardware. `params` and the rest add to the variant's own."""

    function: Function | None = None
    params: dict[str, Value] = {}
    args: dict[str, ArgSpec] = {}
    constraints: list[str] = []
    hypothesis: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"function": value}
        return {"launches": value} if isinstance(value, list) else value


class CudaSpec(CodeSpec):
    launches: list[LaunchSpec] = []
    flags: list[str] = []
    include_dirs: list[Path] = []
    graph: bool = False


class VariantSpec(Strict):
    after: str | None = None
    addresses: list[KernelFinding] = []
    hypothesis: str | None = None
    yardstick: bool = False
    intended_races: list[str] = []
    params: dict[str, Value] = {}
    constraints: list[str] = []
    args: dict[str, ArgSpec] = {}
    tolerance: Tolerance | None = None
    precision: Precision | None = None
    min_arch: str | None = Field(None, pattern=r"^sm_\d{2,3}[af]?$")
    arrays: Literal["torch"] | None = None
    cuda: CudaSpec | None = None
    cpu: CodeSpec | None = None


class Found(Strict):
    """The arguments of a kernel in Python at one size, which only running its functions can tell."""

    size: dict[str, int]
    params: dict[str, Value]  # those that its inputs and its reference name
    args: dict[str, ArgSpec]
    spare: tuple[str, ...] = ()  # inputs that the reference does without
    outline: str  # a hash of all that must be equal in every draw
    on_gpu: bool
    are_fixed: bool  # another seed gives no other values that fit the outline


class KernelSpec(Strict):
    name: str
    description: str = ""
    size: dict[str, Expr] = {}
    sizes: list[dict[str, Expr]] = []  # checked and timed; each overrides `size`
    edge_sizes: list[dict[str, Expr]] = []  # only checked
    size_on: dict[Literal["cpu", "cuda", "emulator"], dict[str, Expr]] = {}
    check_size: dict[str, Expr] = {}
    params: dict[str, Value] = {}
    constraints: list[str] = []
    args: dict[str, ArgSpec]
    inputs: Function | None = None  # of a kernel in Python: it makes the arguments, and `args` amends them
    arrays: Literal["torch"] | None = None  # what its functions get, in place of NumPy's and CuPy's
    reference: Function | None = None
    reference_on_gpu: bool = False  # it also works on CuPy arrays
    flops: Expr | None = None
    bytes: Expr | None = None
    sum_length: Expr | None = None
    tolerance: Tolerance | None = None
    precision: Precision | None = None
    variants: dict[str, VariantSpec] = Field(min_length=1)
    # A config is checked before its device is known, with the count of the emulator's default.
    _sms: int = 108
    _found: Found | None = None

    @property
    def found(self) -> Found | None:
        return self._found

    def with_found(self, found: Found) -> "KernelSpec":
        copy = self.model_copy()
        copy._found = found
        return copy

    @property
    def sms(self) -> int:
        return self._sms

    def ancestors(self, variant: str) -> list[str]:
        """The variants that it comes `after`, nearest first."""
        parent = self.variants[variant].after
        return [parent, *self.ancestors(parent)] if parent else []

    def with_sms(self, sms: int) -> "KernelSpec":
        copy = self.model_copy()
        copy._sms = sms
        return copy


def map_paths(kernel: Any, rewrite: Rewrite) -> None:
    """Rewrite each path of a raw kernel config in place. Malformed parts are left for validation."""
    _function(kernel, "inputs", rewrite)
    _function(kernel, "reference", rewrite)
    _args(kernel, rewrite)
    for variant in _values(_get(kernel, "variants")):
        _args(variant, rewrite)
        for target in ("cpu", "cuda"):
            code = _get(variant, target)
            if isinstance(code, str):
                _function(variant, target, rewrite)
            _function(code, "function", rewrite)
            _args(code, rewrite)
            for launch in _values(code if isinstance(code, list) else _get(code, "launches")):
                _path(launch, "source", rewrite)
            if isinstance(folders := _get(code, "include_dirs"), list):
                folders[:] = [rewrite(folder) if isinstance(folder, str) else folder for folder in folders]


def _args(owner: Any, rewrite: Rewrite) -> None:
    for arg in _values(_get(owner, "args")):
        _function(arg, "convert", rewrite)
        _function(arg, "restore", rewrite)
        _function(_get(arg, "init"), "function", rewrite)
        _path(_get(arg, "init"), "file", rewrite)


def _function(owner: Any, key: str, rewrite: Rewrite) -> None:
    value = _get(owner, key)
    if isinstance(value, str) and ":" in value:
        path, _, name = value.rpartition(":")
        owner[key] = f"{rewrite(path)}:{name}"
    _path(value, "path", rewrite)


def _path(owner: Any, key: str, rewrite: Rewrite) -> None:
    if isinstance(value := _get(owner, key), str):
        owner[key] = rewrite(value)


def _get(owner: Any, key: str) -> Any:
    return owner.get(key) if isinstance(owner, dict) else None


def _values(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return list(container.values())
    return container if isinstance(container, list) else []
