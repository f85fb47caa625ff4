"""Every file that a job's result depends on, found without running any of them."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from ado.model.job import Job, buffers_of
from ado.model.resolve import resolve
from ado.model.spec import Function, KernelSpec
from ado.system.errors import InputError, unknown
from ado.system.files import cache_dir, digest, write_atomically
from ado.toolchain.includes import local_files

_HEAVY = re.compile(rb"(?:(?<=import )|(?<=from )|(?<=, ))(?:torch|triton)\b|\.compile\b")


def reference_job(job: Job) -> Job:
    """The job whose output stands in for a missing reference.

    It keeps its own params, since a sweep's points must be checked against something fixed.
    """
    shaping = job.spec.found.params if job.spec.found else {}
    candidates = (resolve(job.spec, name, job.target, job.size, shaping) for name in job.spec.variants)
    return next((other for other in candidates if other.skip_reason is None), job)


def code_files(job: Job) -> list[Path]:
    """The variant's own code, with what it includes or imports from beside it."""
    files = list(python_files(job.function.path)) if job.function else []
    for launch in job.launches:
        is_python = launch.source.suffix == ".py"
        files += python_files(launch.source) if is_python else local_files(launch.source, job.include_dirs)
        if launch.text:
            files += local_files(text_file(launch.text), (launch.source.parent, *job.include_dirs))[1:]
    return list(dict.fromkeys(files))


def text_file(text: str) -> Path:
    """CUDA C++ that was given as a string, where a compiler can read it."""
    if not (path := cache_dir("strings") / digest(text)[:32] / "string.cu").exists():
        write_atomically(path, text.encode())
    return path


def libraries(files: Iterable[Path]) -> tuple[str, ...]:
    """Those that these files use and that take seconds to import, which is worth doing once and ahead."""
    words = set()
    for path in files:
        if path.suffix == ".py" and path.is_file():
            words |= {word for file in python_files(path) for word in _HEAVY.findall(file.read_bytes())}
    wanted = {"torch": b"torch" in words, "triton": b"triton" in words}
    # Its import also rewrites parts of PyTorch, which must not be laid to a variant.
    wanted["torch._inductor.compile_fx"] = {b"torch", b".compile"} <= words
    return tuple(name for name in wanted if wanted[name] and find_spec(name.partition(".")[0]))


def before_a_fork(names: Iterable[str]) -> tuple[str, ...]:
    """Importing Inductor starts CUDA, which does not survive one."""
    return tuple(name for name in names if "." not in name)


def libraries_in(job: Job) -> tuple[str, ...]:
    functions = [*_functions(job), *filter(None, [job.function])]
    asks = job.spec.arrays or job.spec.variants[job.variant].arrays
    return (*libraries({function.path for function in functions}), *["torch"] * bool(asks))


def libraries_of(spec: KernelSpec) -> tuple[str, ...]:
    """Of a kernel in Python, or one that asks for tensors. Any other may use them in a yardstick alone."""
    if spec.inputs:
        return libraries([spec.inputs.path])
    return ("torch",) if spec.arrays and find_spec("torch") else ()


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
        if defined is not None and function.name.partition(".")[0] not in defined:
            raise InputError(unknown(f"function in {function.path.name}", function.name, defined))


def _functions(job: Job) -> Iterator[Function]:
    yield from filter(None, [job.spec.inputs, job.spec.reference])
    for buffer in (*buffers_of(job.problem).values(), *job.buffers.values()):
        yield from filter(None, (buffer.convert, buffer.restore, buffer.init and buffer.init.function))


def _data_files(job: Job) -> list[Path]:
    return [buffer.init.file for buffer in job.buffers.values() if buffer.init and buffer.init.file]


def _syntax_nodes(path: Path) -> list[ast.AST] | None:
    """None for a file with a syntax error, which fails only the runs that load it."""
    return _parsed(path.read_bytes())


@lru_cache(maxsize=64)
def _parsed(text: bytes) -> list[ast.AST] | None:
    try:
        return list(ast.walk(ast.parse(text)))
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


def python_files(entry: Path, folder: Path | None = None) -> list[Path]:
    """The file, and the modules and packages that it imports from its own folder, which is on sys.path."""
    files, folder = [entry], folder or entry.parent
    for path in files:
        for node in _syntax_nodes(path) or ():
            if isinstance(node, ast.Import):
                base, modules = folder, [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level < len(path.parents):
                base = path.parents[node.level - 1] if node.level else folder
                modules = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
            else:
                continue
            files += [
                found for module in modules for found in _module_files(base, module) if found not in files
            ]
            files[:] = dict.fromkeys(files)
    return files


def _module_files(folder: Path, module: str) -> Iterator[Path]:
    for part in (
        module.split(".") if module.partition(".")[0] != "ado" else ()
    ):  # whose folder may be this one
        yield from (path for path in (folder / f"{part}.py", folder / part / "__init__.py") if path.is_file())
        folder /= part
