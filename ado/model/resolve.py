"""Work out a spec's expressions and arguments for one variant and size."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ado.model.dtypes import epsilon, is_float, plain_dtype
from ado.model.expr import Value, evaluate, evaluate_count, evaluate_number, names_in
from ado.model.job import Argument, Buffer, Dim3, Job, Launch, Scalar, Struct, Target, TensorMap, buffers_of
from ado.model.spec import ArgSpec, CodeSpec, CudaSpec, Expr, FieldSpec, InitSpec, KernelSpec, LaunchSpec
from ado.system.errors import InputError, unknown

_PRECISIONS = {"float64": "fp64", "float32": "fp32"}
# Its tolerance still tells fp32 from TF32 and fp16.
_LONGEST_LIKELY_AXIS = 16_384
_MAP_KEYS = {"box", "swizzle", "fill"}
Names = Mapping[str, Value]


def resolve(
    spec: KernelSpec,
    variant: str,
    target: Target,
    size: Mapping[str, Expr] | None = None,
    params: Mapping[str, Value] | None = None,
) -> Job:
    """`size` and `params` override the spec's. A param that this variant lacks is left out."""
    if variant not in spec.variants:
        raise InputError(unknown(f"variant of {spec.name}", variant, spec.variants))
    chosen = spec.variants[variant]
    code = chosen.cpu if target == "cpu" else chosen.cuda
    sizes = resolve_size(spec, size or {})
    values = {**spec.params, **chosen.params, **(code.params if code else {})}
    values |= {name: value for name, value in (params or {}).items() if name in values}
    if clash := sizes.keys() & values.keys():
        raise InputError(f"'{min(clash)}' is both a size and a param of {spec.name}; rename one")
    names = {"sms": spec.sms if target == "cuda" else 1, **sizes, **values}
    formulas = _work_out_params(values, names, names.keys() - values.keys())
    values = {name: names[name] for name in values}
    common: dict[str, Any] = {"spec": spec, "variant": variant, "target": target, "size": sizes}
    common["formulas"] = formulas
    reason = _skip_reason(spec, variant, target, code, names)
    if reason or code is None:
        return Job(**common, params=values, problem={}, args={}, bytes=0, precision="", skip_reason=reason)

    where = f"variants.{variant}"
    flops = _amount(spec.flops, names, "flops")
    if (specs := _arg_specs(spec, sizes, values)) is None:
        for index, launch in enumerate(code.launches if isinstance(code, CudaSpec) else ()):
            _launch(launch.model_copy(update={"args": []}), {}, names, f"{where}.cuda[{index}]", False)
        return Job(**common, params=values, problem={}, args={}, bytes=0, precision="", flops=flops)
    problem = resolve_args(specs, {}, names, "args")
    args = resolve_args(specs, {**chosen.args, **code.args}, names, f"{where}.args")
    cuda = code if isinstance(code, CudaSpec) else CudaSpec()
    if bool(cuda.launches) == bool(code.function):
        needs = "a function" if target == "cpu" else "either launches or a function"
        raise InputError(f"{where}.{target} needs {needs}")
    launches = [
        _launch(launch, args, names, f"{where}.cuda[{index}]", takes_names=bool(spec.inputs))
        for index, launch in enumerate(cuda.launches)
    ]
    with at("sum_length"):
        declared = None if spec.sum_length is None else evaluate_count(spec.sum_length, names)
    return Job(
        **common,
        params=values,
        problem=problem,
        args=args,
        launches=tuple(launches),
        function=code.function,
        flags=tuple(cuda.flags),
        include_dirs=tuple(cuda.include_dirs),
        graph=cuda.graph,
        min_arch=chosen.min_arch,
        intended_races=tuple(chosen.intended_races),
        flops=flops,
        bytes=_least_bytes(spec, problem, args, names),
        sum_length=declared or _likely_sum_length(problem, flops),
        precision=chosen.precision or spec.precision or _default_precision(args),
        tolerance=chosen.tolerance or spec.tolerance,
        hypothesis=code.hypothesis or chosen.hypothesis,
    )


def _arg_specs(spec: KernelSpec, size: Names, params: Names) -> Mapping[str, ArgSpec] | None:
    if spec.inputs is None:
        return spec.args
    found = spec.found
    return found.args if found and found.size == size and found.params.items() <= params.items() else None


def resize(job: Job, size: Mapping[str, Expr]) -> Job:
    """The same variant and params at another size."""
    return resolve(
        job.spec, job.variant, job.target, changed_size(job.spec, job.size, size), job.written_params
    )


def with_sms(job: Job, sms: int) -> Job:
    """The same job for a GPU of that many SMs."""
    if sms == job.spec.sms:
        return job
    return resolve(job.spec.with_sms(sms), job.variant, job.target, job.size, job.written_params)


def changed_size(spec: KernelSpec, size: Mapping[str, int], changes: Mapping[str, Expr]) -> dict[str, int]:
    """An expression in `changes` sees the sizes before the change, as in `min(n, 100)`."""
    with at("size"):
        changed = {name: evaluate_count(value, size) for name, value in changes.items()}
    return resolve_size(spec, {**size, **changed})


def resolve_size(spec: KernelSpec, overrides: Mapping[str, Expr]) -> dict[str, int]:
    """A size may be an expression over the sizes before it."""
    for name in overrides:
        if name not in spec.size:
            raise InputError(unknown(f"size of {spec.name}", name, spec.size))
    sizes: dict[str, int] = {}
    for name, expression in {**spec.size, **overrides}.items():
        with at(f"size.{name}"):
            sizes[name] = evaluate_count(expression, sizes)
    return sizes


def _work_out_params(params: Names, names: dict[str, Value], sizes: Collection[str]) -> dict[str, str]:
    """Puts the value of each formula over sizes into `names`. Other text is a macro's, and stays as it is."""
    formulas: dict[str, str] = {}
    for name, text in params.items():
        used = names_in(text) if isinstance(text, str) else set()
        if used & {*sizes, *formulas} and not any(isinstance(names.get(other, ""), str) for other in used):
            with at(f"params.{name}"):
                value = evaluate_number(text, names)
            is_whole = isinstance(value, float) and value.is_integer() and "." not in str(text)
            names[name], formulas[name] = int(value) if is_whole else value, str(text)
    return formulas


def _skip_reason(
    spec: KernelSpec, variant: str, target: str, code: CodeSpec | None, names: Names
) -> str | None:
    if code is None:
        return f"no {target} code in the config"
    for constraint in (*spec.constraints, *spec.variants[variant].constraints, *code.constraints):
        with at(f"a constraint of {variant}"):
            if not evaluate(constraint, names):
                return f"breaks the constraint {constraint}"
    return None


def _launch(
    spec: LaunchSpec, args: Mapping[str, Argument], names: Names, where: str, takes_names: bool
) -> Launch:
    """With `takes_names`, a size or a param may be passed as it is."""
    passed: list[str | Scalar] = []
    with at(f"{where}.args"):
        for arg in spec.args:
            if takes_names and isinstance(arg, str) and arg not in args and arg in names:
                arg = FieldSpec(dtype=plain_dtype(names[arg]), value=arg)
            if isinstance(arg, str) and arg not in args:
                hint = f"; to pass its value, write {{dtype: int32, value: {arg}}}" if arg in names else ""
                raise InputError(unknown("argument", arg, args) + hint)
            passed.append(arg if isinstance(arg, str) else resolve_field(arg, buffers_of(args), names))
    with at(f"{where}.shared_bytes"):
        shared_bytes = evaluate_count(spec.shared_bytes, names, minimum=0)
    return Launch(
        source=spec.source,
        entry=spec.entry,
        grid=_dim3(spec.grid, names, f"{where}.grid"),
        block=_dim3(spec.block, names, f"{where}.block"),
        args=tuple(passed),
        shared_bytes=shared_bytes,
        cluster=_dim3(spec.cluster, names, f"{where}.cluster") if spec.cluster else None,
        text=spec.text,
    )


def _dim3(expressions: Sequence[Expr], names: Names, where: str) -> Dim3:
    with at(where):
        x, y, z, *_ = [evaluate_count(expression, names) for expression in expressions] + [1, 1]
    return x, y, z


def _amount(expression: Expr | None, names: Names, where: str) -> float | None:
    if expression is None:
        return None
    with at(where):
        value = float(evaluate_number(expression, names))
        if not 0 <= value < math.inf:
            raise InputError(f"cannot be {value}")
    return value


def _least_bytes(
    spec: KernelSpec, problem: Mapping[str, Argument], args: Mapping[str, Argument], names: Names
) -> float:
    def once_through(arguments: Mapping[str, Argument]) -> int:
        passes = {"input": 1, "output": 1, "inout": 2, "scratch": 0}
        spare = spec.found.spare if spec.found else ()
        return sum(
            b.nbytes * passes[b.role] for name, b in buffers_of(arguments).items() if name not in spare
        )

    declared = _amount(spec.bytes, names, "bytes")
    # A declared figure is for the kernel's own dtypes, so it shrinks with a narrower variant.
    return once_through(args) if declared is None else declared * once_through(args) / once_through(problem)


def _likely_sum_length(problem: Mapping[str, Argument], flops: float | None) -> int:
    """The most terms that the shapes and the FLOPs suggest for one output."""
    buffers = buffers_of(problem).values()
    outputs = min(math.prod(buffer.shape) for buffer in buffers if buffer.is_result)
    inputs = [buffer.shape for buffer in buffers if buffer.role in ("input", "inout")]
    # A square product has the shapes of a plain addition, and a scan those of a copy.
    axes = [min(extent, _LONGEST_LIKELY_AXIS) for shape in inputs for extent in shape]
    return math.ceil(max(1, (flops or 0) / outputs, *(math.prod(s) / outputs for s in inputs), *axes))


def _default_precision(args: Mapping[str, Argument]) -> str:
    """The widest float's pipe. Narrow floats count as fp32, which is what most code computes them in."""
    floats = [buffer.dtype for buffer in buffers_of(args).values() if is_float(buffer.dtype)]
    return _PRECISIONS.get(min(floats, key=epsilon, default=""), "fp32")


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
    pointers = [name for name, spec in merged.items() if spec.is_buffer]
    resolved: dict[str, Argument] = {}
    for name, spec in sorted(merged.items(), key=lambda item: item[1].tensor_map is not None):
        with at(f"{where}.{name}"):
            if spec.tensor_map is None:
                resolved[name] = _argument(spec, pointers, names)
            else:
                resolved[name] = _tensor_map(spec, spec.tensor_map, buffers_of(resolved), names)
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
        if not change.scratch and (change.value, change.fields, change.tensor_map) == (None,) * 3:
            raise InputError(unknown("argument", name, specs) + " A new buffer needs `scratch: true`.")
        return change
    if specs[name].scratch or not specs[name].is_buffer:
        return specs[name].model_copy(update=given)
    if fixed := given.keys() & {"output", "inout", "scratch", "value", "fields", "tensor_map"}:
        raise InputError(f"a variant cannot change `{min(fixed)}`, for it would solve another problem")
    if "init" in given and not specs[name].output:
        raise InputError("a variant cannot change an input's `init`, for it would solve another problem")
    if "shape" in given and not (change.convert or change.restore):
        raise InputError(
            "another shape needs `convert` (inputs) or `restore` (outputs); to transpose, use `axes`"
        )
    return specs[name].model_copy(update=given)


def _tensor_map(spec: ArgSpec, name: str, buffers: Mapping[str, Buffer], names: Names) -> TensorMap:
    """The driver's rules wait for a launch, so that a size or a param which breaks one costs only its run."""
    if name not in buffers:
        raise InputError(unknown("buffer", name, buffers))
    if foreign := spec.model_fields_set - {"tensor_map", "dtype", "shape", *_MAP_KEYS}:
        raise InputError(f"a tensor map cannot have `{min(foreign)}`; that belongs to its buffer, {name}")
    if spec.box is None:
        raise InputError(f"a tensor map needs a `box`: the tile of {name} that one copy moves")
    buffer = buffers[name]
    return TensorMap(
        buffer=name,
        dtype=spec.dtype or buffer.dtype,
        shape=tuple(evaluate_count(extent, names) for extent in spec.shape or buffer.shape),
        box=tuple(evaluate_count(side, names, minimum=0) for side in spec.box),
        swizzle=evaluate_count(spec.swizzle or 0, names, minimum=0),
        nan_fill=spec.fill == "nan",
    )


def _argument(spec: ArgSpec, pointers: Collection[str], names: Names) -> Argument:
    if stray := spec.model_fields_set & _MAP_KEYS:
        raise InputError(f"only a tensor map has `{min(stray)}`; name its buffer with `tensor_map`")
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
