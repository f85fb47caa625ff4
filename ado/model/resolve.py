"""Work out a spec's expressions for one variant and size."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ado.model.arguments import Names, at, resolve_args, resolve_field
from ado.model.dtypes import epsilon, is_float
from ado.model.expr import Value, evaluate, evaluate_count, evaluate_number
from ado.model.job import Argument, Dim3, Job, Launch, Scalar, Target, buffers_of
from ado.model.spec import CodeSpec, CudaSpec, Expr, KernelSpec, LaunchSpec
from ado.system.errors import InputError, unknown

_PRECISIONS = {"float64": "fp64", "float32": "fp32"}
# Its tolerance still tells fp32 from TF32 and fp16.
_LONGEST_LIKELY_AXIS = 16_384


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
    names = {**sizes, **values}
    common: dict[str, Any] = {"spec": spec, "variant": variant, "target": target, "size": sizes}
    reason = _skip_reason(spec, variant, target, code, names)
    if reason or code is None:
        return Job(**common, params=values, problem={}, args={}, bytes=0, precision="", skip_reason=reason)

    where = f"variants.{variant}"
    problem = resolve_args(spec.args, {}, names, "args")
    args = resolve_args(spec.args, {**chosen.args, **code.args}, names, f"{where}.args")
    cuda = code if isinstance(code, CudaSpec) else CudaSpec()
    if bool(cuda.launches) == bool(code.function):
        needs = "a function" if target == "cpu" else "either launches or a function"
        raise InputError(f"{where}.{target} needs {needs}")
    launches = [
        _launch(launch, args, names, f"{where}.cuda[{index}]") for index, launch in enumerate(cuda.launches)
    ]
    flops = _amount(spec.flops, names, "flops")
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
        flops=flops,
        bytes=_least_bytes(spec, problem, args, names),
        sum_length=declared or _likely_sum_length(problem, flops),
        precision=chosen.precision or spec.precision or _default_precision(args),
        tolerance=chosen.tolerance or spec.tolerance,
        hypothesis=code.hypothesis or chosen.hypothesis,
    )


def resize(job: Job, size: Mapping[str, Expr]) -> Job:
    """The same variant and params at another size."""
    return resolve(job.spec, job.variant, job.target, changed_size(job.spec, job.size, size), job.params)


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


def _launch(spec: LaunchSpec, args: Mapping[str, Argument], names: Names, where: str) -> Launch:
    passed: list[str | Scalar] = []
    with at(f"{where}.args"):
        for arg in spec.args:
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
        return sum(buffer.nbytes * passes[buffer.role] for buffer in buffers_of(arguments).values())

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
