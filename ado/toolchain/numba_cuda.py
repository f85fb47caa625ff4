"""A numba.cuda kernel to PTX. This runs the user's Python file, so only workers may call it."""

import ast
import re
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from ado.hardware.architectures import capability
from ado.model.expr import Value
from ado.system.errors import InputError, unknown
from ado.toolchain.errors import compile_error
from ado.toolchain.frontend import Translation
from ado.toolchain.program import BuildRequest

_INSTALL = "pip install numba-cuda, or ado's extra `numba-cuda`"
_PLACE = re.compile(r'File "([^"]+)", line (\d+)')


def version() -> str:
    """numba's own CUDA target is deprecated, but serves where it finds a toolkit."""
    found = [f"{wheel.name} {wheel.version}" for name in ("numba", "numba-cuda") for wheel in _wheels(name)]
    return ", ".join(found)


def translate(request: BuildRequest, text: str) -> Translation:
    import numba
    from numba import cuda

    (entry,) = request.entries
    module = _load(request.source, text, request.macros)
    if entry not in vars(module):
        functions = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
        raise InputError(unknown(f"kernel in {request.source.name}", entry, functions))
    kernel = vars(module)[entry]
    function = getattr(kernel, "py_func", kernel)
    if (count := function.__code__.co_argcount) != len(request.signature):
        raise InputError(f"{entry} takes {count} arguments, and the config passes {len(request.signature)}")
    chosen = getattr(kernel, "targetoptions", {})
    options = {name: chosen[name] for name in ("fastmath", "launch_bounds") if chosen.get(name)}
    signature = tuple(_numba_type(numba, dtype, rank) for dtype, rank in request.signature)
    try:
        ptx, _ = cuda.compile_ptx(
            function,
            signature,
            cc=divmod(capability(request.arch), 10),
            lineinfo=True,
            device=False,
            **options,
        )
    except Exception as error:  # noqa: BLE001 - numba and numba-cuda share no base class of errors
        raise _explained(error, request.source) from None
    symbol = re.findall(r"\.entry\s+([\w$]+)", ptx)[0]
    return Translation(ptx, version(), symbols={entry: symbol})


def _wheels(name: str) -> list[metadata.Distribution]:
    return list(metadata.distributions(name=name))[:1]


def _load(path: Path, text: str, params: Mapping[str, Value]) -> ModuleType:
    """Params are globals, which numba takes as constants. Each replaces the file's own assignment to it."""
    tree = ast.parse(text, path)
    tree.body = [node for node in tree.body if _assigned(node) not in params]
    module = sys.modules[f"ado_kernels_{path.stem}"] = ModuleType(f"ado_kernels_{path.stem}")
    vars(module).update(params, __file__=str(path))
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True
    exec(compile(tree, path, "exec"), vars(module))
    return module


def _assigned(node: ast.stmt) -> str | None:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None


def _numba_type(numba: Any, dtype: str, rank: int | None) -> Any:
    element = getattr(numba.types, "boolean" if dtype == "bool" else dtype, None)
    if element is None:
        raise InputError(f"numba has no {dtype}")
    return element if rank is None else numba.types.Array(element, rank, "C")


def _explained(error: Exception, source: Path) -> Exception:
    log = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    if "nvvm" in type(error).__name__.lower() and not _wheels("numba-cuda"):
        return InputError(f"compiling {source.name} needs numba-cuda: {_INSTALL}")
    lines = [line.strip() for line in log.splitlines() if line.strip() and not line.startswith("Failed in")]
    place = _PLACE.search(log)
    where = f"{Path(place[1]).name}:{place[2]}" if place else source.name
    return compile_error(log, f"{where}: {lines[0] if lines else type(error).__name__}")
