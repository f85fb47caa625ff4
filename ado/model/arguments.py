"""Work out a kernel's arguments, and a variant's changes to them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ado.model.dtypes import is_float
from ado.model.expr import Value, evaluate_count, evaluate_number
from ado.model.job import Argument, Buffer, Scalar, Struct, buffers_of
from ado.model.spec import ArgSpec, FieldSpec, InitSpec
from ado.system.errors import InputError, unknown

Names = Mapping[str, Value]


@contextmanager
def at(where: str) -> Iterator[None]:
    """Say which key of the config an error belongs to."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def resolve_args(
    specs: Mapping[str, ArgSpec], changes: Mapping[str, ArgSpec], names: Names, where: str
) -> dict[str, Argument]:
    merged = dict(specs)
    for name, change in changes.items():
        with at(f"{where}.{name}"):
            merged[name] = _changed(name, specs, change)
    pointers = [name for name, spec in merged.items() if spec.shape is not None]
    resolved: dict[str, Argument] = {}
    for name, spec in merged.items():
        with at(f"{where}.{name}"):
            resolved[name] = _argument(spec, pointers, names)
    if not any(buffer.is_result for buffer in buffers_of(resolved).values()):
        raise InputError(f"{where}: no buffer has `output: true` or `inout: true`, so nothing can be checked")
    return resolved


def resolve_field(spec: FieldSpec, buffers: Collection[str], names: Names) -> Scalar | str:
    if spec.pointer is None:
        return _scalar(spec.dtype, spec.value, names)
    if spec.pointer not in buffers:
        raise InputError(unknown("buffer", spec.pointer, buffers))
    return spec.pointer


def _changed(name: str, specs: Mapping[str, ArgSpec], change: ArgSpec) -> ArgSpec:
    given = {key: getattr(change, key) for key in change.model_fields_set}
    if name not in specs:
        if not change.scratch and change.value is None and change.fields is None:
            raise InputError(unknown("argument", name, specs) + " A new buffer needs `scratch: true`.")
        return change
    if specs[name].scratch or specs[name].shape is None:
        return specs[name].model_copy(update=given)
    if fixed := given.keys() & {"output", "inout", "scratch", "value", "fields"}:
        raise InputError(f"a variant cannot change `{min(fixed)}`, for it would solve another problem")
    if "init" in given and not specs[name].output:
        raise InputError("a variant cannot change an input's `init`, for it would solve another problem")
    if "shape" in given and not (change.convert or change.restore):
        raise InputError(
            "another shape needs `convert` (inputs) or `restore` (outputs); to transpose, use `axes`"
        )
    return specs[name].model_copy(update=given)


def _argument(spec: ArgSpec, pointers: Collection[str], names: Names) -> Argument:
    if [spec.shape, spec.value, spec.fields].count(None) != 2:
        raise InputError(
            "needs exactly one of `shape` (a buffer), `value` (a scalar) and `fields` (a struct)"
        )
    roles = [role for role in ("output", "inout", "scratch") if getattr(spec, role)]
    if spec.shape is None and roles:
        raise InputError(f"only a buffer can have `{roles[0]}: true`; for one value, write `shape: [1]`")
    if spec.fields is not None:
        return Struct(
            fields={key: resolve_field(field, pointers, names) for key, field in spec.fields.items()}
        )
    if spec.shape is None:
        return _scalar(spec.dtype, spec.value, names)
    if spec.dtype is None:
        raise InputError("needs a `dtype`")
    if len(roles) > 1:
        raise InputError(f"cannot be both `{roles[0]}` and `{roles[1]}`")
    shape = [evaluate_count(extent, names) for extent in spec.shape]
    if spec.axes is not None:
        if sorted(spec.axes) != list(range(len(shape))):
            raise InputError(f"`axes` must be a permutation of {list(range(len(shape)))}")
        shape = [shape[axis] for axis in spec.axes]
    role: Any = roles[0] if roles else "input"
    return Buffer(
        dtype=spec.dtype,
        shape=tuple(shape),
        role=role,
        init=spec.init and _init(spec.init, names),
        axes=tuple(spec.axes) if spec.axes else None,
        convert=spec.convert,
        restore=spec.restore,
    )


def _init(spec: InitSpec, names: Names) -> InitSpec:
    if sum(source is not None for source in (spec.distribution, spec.file, spec.function)) > 1:
        raise InputError("`init` takes only one of `distribution`, `file` and `function`")
    written = {key: getattr(spec, key) for key in ("low", "high", "mean", "std")}
    numbers = {key: evaluate_number(value, names) for key, value in written.items() if value is not None}
    if "high" in numbers and numbers.get("low", 0) >= numbers["high"]:
        raise InputError("`init.low` must be below `init.high`")
    return spec.model_copy(update=numbers)


def _scalar(dtype: str | None, expression: Value | None, names: Names) -> Scalar:
    if dtype is None or expression is None:
        raise InputError("a scalar needs a `dtype` and a `value`")
    value = evaluate_number(expression, names)
    if is_float(dtype):
        return Scalar(dtype=dtype, value=float(value))
    if dtype == "bool":
        return Scalar(dtype=dtype, value=bool(value))
    limits = np.iinfo(dtype)
    if not limits.min <= value <= limits.max or value != int(value):
        raise InputError(f"{value} does not fit in {dtype}")
    return Scalar(dtype=dtype, value=int(value))
