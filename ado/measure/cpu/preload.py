"""Imported once by the workers' server: numba's start-up would otherwise cost every worker half a second."""

import importlib

from numba.core.registry import cpu_target

_OWN = ("ado.measure.cpu.execution", "ado.measure.cpu.eviction")

for module in (*_OWN, "threadpoolctl", "ml_dtypes"):
    importlib.import_module(module)
cpu_target.target_context.refresh()
cpu_target.typing_context.refresh()
