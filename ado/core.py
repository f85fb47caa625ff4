"""Stored sources import `ado.core.errors`, so that name stays."""

import sys

from ado.system import errors

sys.modules[f"{__name__}.errors"] = errors
