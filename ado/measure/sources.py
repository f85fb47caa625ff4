"""Every file that a job's result depends on, found without running any of them."""

import ast
from collections.abc import Iterator
from pathlib import Path

from ado.model.job import Job, buffers_of
from ado.model.resolve import resolve
from ado.model.spec import Function
from ado.system.errors import InputError, unknown
from ado.toolchain.includes import local_files


def reference_job(job: Job) -> Job:
    """The job whose output stands in for a missing reference.

    It keeps its own params, since a sweep's points must be checked against something fixed.
    """
    candidates = (resolve(job.spec, name, job.target, job.size) for name in job.spec.variants)
    return next((other for other in candidates if other.skip_reason is None), job)


def code_files(job: Job) -> list[Path]:
    """The variant's own code, with what it includes or imports from beside it."""
    files = list(python_files(job.function.path)) if job.function else []
    for launch in job.launches:
        is_python = launch.source.suffix == ".py"
        files += python_files(launch.source) if is_python else local_files(launch.source, job.include_dirs)
    return list(dict.fromkeys(files))


def all_files(job: Job) -> list[Path]:
    files = []
    for part in [job] if job.spec.reference else [job, reference_job(job)]:
        files += code_files(part) + _data_files(part)
        files += [path for function in _functions(part) for path in python_files(function.path)]
    return list(dict.fromkeys(files))


def require_files(job: Job) -> None:
    functions = [*_functions(job), *filter(None, [job.function])]
    for path in [
        *(f.path for f in functions),
        *(launch.source for launch in job.launches),
        *_data_files(job),
    ]:
        if not path.is_file():
            beside = [other.name for other in path.parent.glob(f"*{path.suffix}")]
            hint = unknown("file", path.name, beside) if beside else "paths are relative to the YAML file"
            raise InputError(f"{path} does not exist: {hint}")
    for function in functions:
        defined = _defined_names(function.path)
        if defined is not None and function.name not in defined:
            raise InputError(unknown(f"function in {function.path.name}", function.name, defined))


def _functions(job: Job) -> Iterator[Function]:
    yield from filter(None, [job.spec.reference])
    for buffer in (*buffers_of(job.problem).values(), *job.buffers.values()):
        yield from filter(None, (buffer.convert, buffer.restore, buffer.init and buffer.init.function))


def _data_files(job: Job) -> list[Path]:
    return [buffer.init.file for buffer in job.buffers.values() if buffer.init and buffer.init.file]


def _syntax_nodes(path: Path) -> list[ast.AST] | None:
    """None for a file with a syntax error, which fails only the runs that load it."""
    try:
        return list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return None


def _defined_names(path: Path) -> list[str] | None:
    """None where the text alone cannot tell."""
    nodes = _syntax_nodes(path)
    names = [node.name for node in nodes or () if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [
        node.id for node in nodes or () if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
    names += [node.asname or node.name for node in nodes or () if isinstance(node, ast.alias)]
    return None if nodes is None or "*" in names else names


def python_files(entry: Path) -> list[Path]:
    """The file, and the modules and packages that it imports from its own folder, which is on sys.path."""
    files = [entry]
    for path in files:
        for node in _syntax_nodes(path) or ():
            if isinstance(node, ast.Import):
                base, modules = entry.parent, [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level < len(path.parents):
                base = path.parents[node.level - 1] if node.level else entry.parent
                modules = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
            else:
                continue
            files += [
                found for module in modules for found in _module_files(base, module) if found not in files
            ]
            files[:] = dict.fromkeys(files)
    return files


def _module_files(folder: Path, module: str) -> Iterator[Path]:
    for part in module.split("."):
        yield from (path for path in (folder / f"{part}.py", folder / part / "__init__.py") if path.is_file())
        folder /= part
