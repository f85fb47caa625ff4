"""Notice what a Python variant leaves changed in its process."""

import sys
import threading
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from ado.system.errors import WrongResult

_CLOCKS = ("time", "cupy.cuda", "cupy.cuda.runtime")
_OWN = ("ado.measure", "ado.analysis")
_SHARED = ("builtins", "os", "sys")


class Watch:
    """Made before the variant's code is loaded."""

    def __init__(self) -> None:
        self._harness = {name: (space, dict(space)) for name, space in _harness()}
        self._libraries = {name: (space, dict(space)) for name, space in _libraries()}
        self._threads = set(threading.enumerate())

    def require_harness_intact(self) -> None:
        for owner, (space, then) in self._harness.items():
            for name, value in then.items():
                if space.get(name) is not value and (callable(value) or not name.startswith("__")):
                    raise WrongResult(f"it replaced {owner}.{name}, which ado times or checks with")

    def has_new_threads(self) -> bool:
        return not self._threads.issuperset(threading.enumerate())

    def left_traces(self) -> bool:
        """Whether another variant would find the process changed. Importing a module is no change."""
        changed = (
            value is not then.get(name) and not isinstance(value, ModuleType) and not name.startswith("__")
            for space, then in self._libraries.values()
            for name, value in list(space.items())
        )
        return self.has_new_threads() or _torch_is_changed() or any(changed)


def _modules() -> Iterator[tuple[str, ModuleType]]:
    return ((name, module) for name, module in list(sys.modules.items()) if type(module) is ModuleType)


def _harness() -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, module in _modules():
        if name in _CLOCKS or name.startswith(_OWN):
            yield name, vars(module)
            for key, value in vars(module).items():
                if isinstance(value, type) and (value.__module__ == name or name in _CLOCKS):
                    yield f"{name}.{key}", vars(value)


def _libraries() -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, module in _modules():
        is_public = name in _SHARED or name not in sys.stdlib_module_names
        if "." not in name and is_public and name != "pynvml":  # which ado itself calls
            yield name, vars(module)


def _torch_is_changed() -> bool:
    """PyTorch keeps these outside Python, and they change what another variant computes."""
    torch: Any = sys.modules.get("torch")
    return torch is not None and not (
        torch.get_float32_matmul_precision() == "highest"
        and torch.get_default_dtype() == torch.float32
        and torch.is_grad_enabled()
        and torch.backends.cudnn.allow_tf32
        and not torch.backends.cudnn.benchmark
    )
