"""Analysis-driven optimization of GPU kernels. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ado.api import audit, compare, history, run
    from ado.system.errors import AdoError

__all__ = ["AdoError", "audit", "compare", "history", "run"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line and the workers start fast."""
    if name not in __all__:
        raise AttributeError(f"module 'ado' has no attribute '{name}'")
    return getattr(importlib.import_module("ado.system.errors" if name == "AdoError" else "ado.api"), name)
