"""Check a kernel's config as a whole: what its parts say about each other and about the disk."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ado.config.source import anchor
from ado.config.validation import validate
from ado.measure.sources import require_files
from ado.model.arguments import at
from ado.model.job import Job
from ado.model.paths import map_paths
from ado.model.resolve import changed_size, resolve, resolve_size
from ado.model.spec import KernelSpec
from ado.system.errors import InputError, unknown


def load_kernel(data: dict[str, Any]) -> KernelSpec:
    # What is still relative was written on the command line.
    map_paths(data, lambda path: anchor(path, Path.cwd()))
    where = f"kernel {data.get('name')}"
    spec = validate(KernelSpec, data, where)
    with at(where):
        _check_order(spec)
        for runner, sizes in spec.size_on.items():
            with at(f"size_on.{runner}"):
                resolve_size(spec, sizes)
        with at("check_size"):
            changed_size(spec, resolve_size(spec, {}), spec.check_size)
        # A typo shows now, and not when an audit reaches that variant.
        for name in spec.variants:
            resolve(spec, name, "cpu")
            resolve(spec, name, "cuda")
    return spec


def check_job(job: Job) -> None:
    if job.skip_reason is None:
        with at(f"kernel {job.kernel}: variant {job.variant}"):
            require_files(job)


def check_params(spec: KernelSpec, params: Mapping[str, Any]) -> None:
    declared = dict(spec.params)
    for variant in spec.variants.values():
        declared |= variant.params
        for code in filter(None, (variant.cuda, variant.cpu)):
            declared |= code.params
    for name, value in params.items():
        if name not in declared:
            raise InputError(unknown(f"param of {spec.name}", name, declared))
        if isinstance(value, str) and not isinstance(declared[name], str):
            raise InputError(f"params.{name} needs a number, not '{value}'")


def _check_order(spec: KernelSpec) -> None:
    for name, variant in spec.variants.items():
        chain = [name]
        while variant.after is not None:
            if variant.after not in spec.variants:
                raise InputError(
                    f"variants.{chain[-1]}.after: {unknown('variant', variant.after, spec.variants)}"
                )
            if variant.after in chain:
                raise InputError(f"`after` goes in a circle: {' → '.join([*chain, variant.after])}")
            chain.append(variant.after)
            variant = spec.variants[variant.after]
