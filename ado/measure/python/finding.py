"""Find the arguments of a kernel in Python, by making its inputs and calling its reference once."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from ado.measure.python import arrays
from ado.measure.python.calls import instance
from ado.measure.python.inputs import Made
from ado.measure.usercode import asked_for, bind, load_module
from ado.model.dtypes import DType, epsilon, is_float, plain_dtype
from ado.model.expr import evaluate_number
from ado.model.job import Job
from ado.model.resolve import at, resolve
from ado.model.spec import ArgSpec, Found, Function, InitSpec, VariantSpec
from ado.system.errors import InputError, unknown


def closed(job: Job, seed: int, again: bool = False) -> Job:
    """In a worker: an open job, or `again` one that a GPU has closed, with inputs on the host."""
    if not (job.is_open or again):
        return job
    found = find(job, seed, "cpu", asks_first=False)
    if known := job.spec.found:  # it may have asked the first variant
        args = {
            name: arg.model_copy(update={"dtype": known.args[name].dtype})
            if arg.output and name in known.args
            else arg
            for name, arg in found.args.items()
        }
        found = found.model_copy(update={"args": args})
    return resolve(job.spec.with_found(found), job.variant, job.target, job.size, job.written_params)


def find(job: Job, seed: int, device: str, asks_first: bool) -> Found:
    """With `asks_first`, the first variant may be called too, for dtypes that the reference leaves open."""
    return _Search(job, seed, device).run(asks_first)


class _Search:
    def __init__(self, job: Job, seed: int, device: str) -> None:
        assert job.spec.inputs
        self.job, self.spec, self.seed, self.device, self.inputs = (
            job,
            job.spec,
            seed,
            device,
            job.spec.inputs,
        )
        self.made = Made(job, seed, 0, device)
        self.raw = self.made.raw()
        self.args: dict[str, dict[str, Any]] = {
            name: {"dtype": raw.dtype.name, "shape": raw.shape, "init": InitSpec(function=self.inputs)}
            for name, raw in self.raw.items()
        }
        self.first, self.first_params = self._first_variant()

    def run(self, asks_first: bool) -> Found:
        made, spec = self.made, self.spec
        if not self.raw and not spec.args:
            raise InputError("its inputs hold no array of PyTorch, CuPy or NumPy")
        if made.on_gpu and self.device == "cpu":
            raise InputError(
                "it makes its inputs on a GPU, which this runner does not use; make them on `device`"
            )
        is_wide = any(raw.dtype == np.float64 for raw in self.raw.values())
        for name, value in made.values.items():
            if isinstance(value, np.number | np.bool):
                self.args[name] = {"dtype": value.dtype.name, "value": value.item()}
            elif isinstance(value, int | float):
                dtype = "float64" if is_wide and isinstance(value, float) else plain_dtype(value)
                self.args[name] = {"dtype": dtype, "value": value}
        spare = self._find_results(asks_first)
        other = Made(self.job, self.seed, 1, self.device)
        # The smallest come first, and any difference settles it.
        by_size, others = sorted(self.raw, key=lambda name: self.raw[name].nbytes), other.raw()
        named = {
            name for f in filter(None, (self.inputs, spec.reference)) for name in asked_for(f, spec.params)
        }
        return Found(
            size=self.job.size,
            params={name: self.job.params[name] for name in sorted(named)},
            args=self._amended(),
            spare=spare,
            outline=made.outline,
            on_gpu=made.on_gpu,
            are_fixed=other.outline != made.outline or all(_same(self.raw[n], others[n]) for n in by_size),
        )

    def _first_variant(self) -> tuple[Function | None, dict[str, Any]]:
        """From the file, since a stored config holds only the variants that its run needed."""
        kernel = self.inputs.name.partition(".")[0]
        declared = getattr(getattr(load_module(self.inputs.path), kernel), "_variants", None)
        if not declared:
            return None, {}
        name, keys = next(iter(declared.items()))
        if "cuda" in keys or "args" in keys:
            return None, {}
        function = Function(path=self.inputs.path, name=f"{kernel}.variants.{name}")
        alone = self.spec.model_copy(update={"variants": {name: VariantSpec(params=keys.get("params", {}))}})
        return function, resolve(alone, name, self.job.target, self.job.size).params

    def _call(self, function: Function, params: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """What it returned, by name, and the inputs that it changed."""
        job, copies = self.job, {name: raw.copy() for name, raw in self.raw.items()}
        names = {**job.size, **params, **{name: job.params[name] for name in self.spec.params}}
        scalars = {
            n: evaluate_number(a.value, names) for n, a in self.spec.args.items() if a.value is not None
        }
        values = Made(job, self.seed, 0, self.device).around(copies)
        device = "cuda" if self.made.on_gpu else "cpu"
        loaded = instance(function, job.model_copy(update={"params": names}), self.seed, device)
        returned = bind(function, {"device": device, **names, **scalars, **values}, loaded)()
        changed = [name for name in copies if not _same(copies[name], self.raw[name])]
        if isinstance(returned, Mapping):
            return dict(returned), changed
        items = list(returned) if isinstance(returned, tuple | list) else [returned] * (returned is not None)
        own = [next((name for name in changed if values.get(name) is item), None) for item in items]
        declared = [name for name, arg in self.spec.args.items() if arg.output or arg.inout]
        numbered = ["out"] if own.count(None) == 1 else [f"out{index}" for index in range(own.count(None))]
        declared = [name for name in declared if name not in own]
        free = iter(declared if len(declared) == len(numbered) else numbered)
        return {name or next(free): item for name, item in zip(own, items, strict=True)}, changed

    def _find_results(self, asks_first: bool) -> tuple[str, ...]:
        """Returns the inputs that the reference does without."""
        function = self.spec.reference or self.first
        if not self.spec.reference and any(
            a.inout or (a.output and (a.shape or n in self.raw)) for n, a in self.spec.args.items()
        ):
            return ()
        if function is None:
            raise InputError("it needs a reference, or outputs that are declared in `args`")
        who = (
            "the reference"
            if self.spec.reference
            else "the first variant, which stands in for the reference,"
        )
        results, changed = self._call(function, {} if self.spec.reference else self.first_params)
        if not (results or changed):
            raise InputError(f"{who} returns nothing, and changes no input")
        read = asked_for(function, [name.partition(".")[0] for name in self.raw])
        for name in dict.fromkeys([*results, *changed]):
            if name in self.raw:
                role = {"inout": True} if name.partition(".")[0] in read else {"output": True, "init": None}
                self.args[name] = self.args.pop(name) | role
                continue
            value = results[name]
            if not (hasattr(value, "dtype") or isinstance(value, int | float)):
                raise InputError(f"{who} returns a {type(value).__name__} as {name}, and not an array")
            value = value if hasattr(value, "dtype") else np.asarray(value)
            if (dtype := arrays.dtype_of(value)) not in get_args(DType):
                raise InputError(f"{who} returns {name} as {dtype}, and ado has {' '.join(get_args(DType))}")
            self.args[name] = {"dtype": dtype, "shape": tuple(value.shape), "output": True}
        if self.spec.reference:
            self._narrow([name for name in results if name not in self.raw], asks_first)
        return tuple(n for n in self.raw if n.partition(".")[0] not in read and n not in (*results, *changed))

    def _narrow(self, outputs: list[str], asks_first: bool) -> None:
        """A reference may be more precise than the kernel: the first variant tells, or else the inputs."""
        floats = sorted((r for r in self.raw.values() if is_float(r.dtype.name)), key=lambda r: -r.nbytes)
        dtypes = [raw.dtype.name for raw in floats]
        loosest = min(max(map(epsilon, dtypes), default=0), epsilon("bfloat16"))
        usual = "float32" if not dtypes or dtypes[0].startswith("float8") else dtypes[0]
        declared = {name for name, arg in self.spec.args.items() if arg.dtype}
        own = {name: self.args[name]["dtype"] for name in outputs if name not in declared}
        unsure = [n for n, dtype in own.items() if dtype != "bool" and epsilon(dtype) < (loosest or 1)]
        first: dict[str, Any] = {}
        if unsure and asks_first and self.first:
            try:
                first = self._call(self.first, self.first_params)[0]
            except InputError:  # it names an output's buffer, or a name that its own run will refuse
                first = {}
        for name in unsure:
            given = arrays.dtype_of(first[name]) if hasattr(first.get(name), "dtype") else ""
            if not is_float(own[name]):
                self.args[name]["dtype"] = given if "int" in given else own[name]
            elif is_float(given) and epsilon(own[name]) <= epsilon(given) <= (loosest or epsilon(usual)):
                self.args[name]["dtype"] = given
            else:
                self.args[name]["dtype"] = max(own[name], usual, key=epsilon)

    def _amended(self) -> dict[str, ArgSpec]:
        """By what the kernel's `args` declare."""
        args = dict(self.args)
        for name, declared in self.spec.args.items():
            given = {key: getattr(declared, key) for key in declared.model_fields_set}
            with at(f"args.{name}"):
                if name in self.raw and (fixed := given.keys() & {"dtype", "shape", "axes", "value"}):
                    raise InputError(
                        f"its `{min(fixed)}` is that of the array which the kernel's function makes"
                    )
                if name not in args and not (declared.output or declared.scratch) and declared.is_buffer:
                    raise InputError("an input must come from the kernel's function")
                if name not in args and given.keys() <= {"dtype", "init"}:
                    raise InputError(unknown("argument", name, args))
            if declared.output or declared.scratch:
                given = {"inout": False, "init": None} | given
            args[name] = args.get(name, {}) | given
        return {name: ArgSpec(**keys) for name, keys in args.items()}


def _same(a: arrays.Raw, b: arrays.Raw) -> bool:
    first, second = (arrays.on_host(raw).reshape(-1) for raw in (a, b))
    return np.array_equal(first.view(f"u{first.itemsize}"), second.view(f"u{first.itemsize}"))
