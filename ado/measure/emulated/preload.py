"""Imported once by the workers' server, so that no worker waits for numba or the compiler's modules."""

import importlib

for module in ("ado.emulator.kernel", "ado.measure.emulated.work", "ml_dtypes"):
    importlib.import_module(module)
