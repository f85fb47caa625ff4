"""Load and call the Python functions that a config names. Only workers do this."""

import hashlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ado.measure.sources import python_files
from ado.model.spec import Function
from ado.system.cache import cache_dir
from ado.system.errors import InputError, unknown


def load_function(function: Function) -> Callable[..., Any]:
    module = _load_module(function)
    if not hasattr(module, function.name):
        defined = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
        raise InputError(unknown(f"function in {function.path.name}", function.name, defined))
    return getattr(module, function.name)


def bind(function: Function, available: Mapping[str, Any]) -> Callable[[], Any]:
    """A call that passes the function just the arguments, sizes and params that it names."""
    loaded = load_function(function)
    positional = []
    keywords: dict[str, Any] = {}
    for name, parameter in inspect.signature(getattr(loaded, "py_func", loaded)).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            named = inspect.signature(loaded).parameters
            keywords |= {key: value for key, value in available.items() if key not in named}
        elif parameter.kind == parameter.VAR_POSITIONAL:
            continue
        elif name not in available and parameter.default is parameter.empty:
            raise InputError(f"{function.path.name}:{function.name}: {unknown('argument', name, available)}")
        elif parameter.kind == parameter.KEYWORD_ONLY:
            keywords[name] = available.get(name, parameter.default)
        else:
            # numba dispatches positional arguments faster, and that time would be measured.
            positional.append(available.get(name, parameter.default))
    return partial(loaded, *positional, **keywords)


def _load_module(function: Function) -> ModuleType:
    path = function.path
    # Kernels share file names, so the path is part of the name. numba's cache needs that to be stable.
    name = f"ado_user_{hashlib.sha256(str(path).encode()).hexdigest()[:12]}_{path.stem}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None:
        raise InputError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    # A .pyc is keyed on size and whole seconds, so a quick edit would run the old code.
    sys.dont_write_bytecode = True
    with _own_numba_cache(python_files(path)):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@contextmanager
def _own_numba_cache(files: Sequence[Path]) -> Iterator[None]:
    """Functions decorated in the block get a cache that is keyed on all these files.

    numba notices an edit only to the jitted function's own file, so it would run a helper's old code.
    """

    def point_at(folder: str) -> None:
        os.environ["NUMBA_CACHE_DIR"] = folder
        if "numba" in sys.modules:
            sys.modules["numba"].config.reload_config()

    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()[:16]
    usual = os.environ.get("NUMBA_CACHE_DIR", "")
    point_at(str(cache_dir("numba") / digest))
    try:
        yield
    finally:
        point_at(usual)
