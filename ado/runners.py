"""Stored sources import `ado.runners.cpu.simd`, so that name stays."""

import sys

from ado.measure import cpu
from ado.measure.cpu import simd

sys.modules[f"{__name__}.cpu"] = cpu
sys.modules[f"{__name__}.cpu.simd"] = simd
