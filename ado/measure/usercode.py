"""Load and call the Python functions that a config names. Only workers do this."""

import gc
import importlib.util
import inspect
import os
import random
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from ado.measure.sources import python_files
from ado.model.spec import Function
from ado.system.errors import InputError, unknown
from ado.system.files import cache_dir, digest

_PREFIX = "ado_user_"
_INSTALLED = (sys.prefix, sys.base_prefix)


class Scope:
    """One variant's own copy of its modules, for a process that runs several.

    They are in `sys.modules` only inside the block, so two versions of one file can take turns.
    """

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}
        self._folders: list[str] = []
        self._outside: tuple[set[str], list[str]] = (set(), [])

    def __enter__(self) -> None:
        self._outside = set(sys.modules), list(sys.path)
        sys.modules.update(self._modules)
        sys.path[:0] = self._folders

    def __exit__(self, *error: object) -> None:
        modules, path = self._outside
        self._folders = [folder for folder in sys.path if folder not in path]
        sys.path[:] = path
        new = sys.modules.keys() - modules
        homes = {Path(sys.modules[name].__file__ or "").parent for name in new if name.startswith(_PREFIX)}
        homes |= {Path(folder) for folder in self._folders if not folder.startswith(_INSTALLED)}
        own = [name for name in new if name in self._modules or _is_from(name, homes)]
        self._modules = {name: sys.modules.pop(name) for name in own}


def _is_from(name: str, folders: Collection[Path]) -> bool:
    """Libraries stay loaded, also from a virtual environment inside one of these folders."""
    module = vars(sys.modules[name]) if isinstance(sys.modules[name], ModuleType) else {}
    place = Path(module.get("__file__") or next(iter(module.get("__path__") or ()), ""))
    top = name.partition(".")[0]
    inside = (
        place.is_relative_to(folder.absolute() / part) for folder in folders for part in (top, f"{top}.py")
    )
    return name.startswith(_PREFIX) or (top != "ado" and any(inside))


class EndOfDefinitions(BaseException):
    """A file that is being loaded has come to its own `ado.run` or `ado.audit`."""


loading: list[Path] = []


def end_definitions(*args: object, **keywords: object) -> NoReturn:
    raise EndOfDefinitions


def import_libraries(names: Collection[str]) -> None:
    """Ahead of any variant, which would else be blamed for what they change as they load."""
    if missing := [name for name in names if name not in sys.modules]:
        for name in missing:
            with suppress(ImportError, OSError):  # the file that needs it will say so
                importlib.import_module(name)
        gc.freeze()  # or each collection would take a tenth of a second


def load_function(function: Function) -> Callable[..., Any]:
    module, (name, _, part) = load_module(function.path), function.name.partition(".")
    if part:
        parts = getattr(getattr(module, name, None), "_functions", {})
        if part not in parts:
            raise InputError(
                f"loading {function.path.name} does not define {function.name}; "
                "it is read up to its first ado.run or ado.audit, and not as __main__"
            )
        return parts[part]
    if not hasattr(module, function.name):
        defined = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
        raise InputError(unknown(f"function in {function.path.name}", function.name, defined))
    return getattr(module, function.name)


def asked_for(function: Function, names: Collection[str]) -> set[str]:
    """Those of the names that `bind` would pass to it."""
    parameters = _parameters(load_function(function))
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name for name in names if takes_all or name in parameters}


def bind(function: Function, available: Mapping[str, Any], loaded: Any = None) -> Callable[[], Any]:
    """A call that passes the function, or `loaded` in its place, just the arguments that it names."""
    loaded = load_function(function) if loaded is None else loaded
    named = _parameters(loaded)
    positional = []
    keywords: dict[str, Any] = {}
    for name, parameter in named.items():
        if parameter.kind == parameter.VAR_KEYWORD:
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


def _parameters(loaded: Any) -> Mapping[str, inspect.Parameter]:
    """Of the Python function behind one of numba's, or behind an nn.Module that may be compiled."""
    loaded = getattr(loaded, "_orig_mod", loaded)
    if isinstance(loaded, type):
        return inspect.signature(loaded).parameters
    return inspect.signature(
        getattr(loaded, "py_func", None) or getattr(loaded, "forward", loaded)
    ).parameters


def seed_generators(seed: int) -> None:
    """The global ones, of each library that is loaded."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed_all(seed)
    if cupy_random := sys.modules.get("cupy.random"):
        # Only CuPy's own use of it should load cuRAND.
        os.environ["CUPY_SEED"] = str(seed)
        cupy_random.reset_states()


def load_module(path: Path) -> ModuleType:
    # Kernels share file names, so the path is part of the name. numba's cache needs that to be stable.
    name = f"{_PREFIX}{digest(bytes(path))[:12]}_{path.stem}"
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
    # Inductor's pool of compilers would outlast its variant, and load the machine during a timing.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    seed_generators(0)  # so that weights which the file makes are the same in every process
    loading.append(path)
    try:
        with _own_numba_cache(python_files(path)), suppress(EndOfDefinitions):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        loading.pop()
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

    key = digest(b"\0".join(path.read_bytes() for path in files))[:16]
    usual = os.environ.get("NUMBA_CACHE_DIR", "")
    point_at(str(cache_dir("numba") / key))
    try:
        yield
    finally:
        point_at(usual)
