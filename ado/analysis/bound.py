"""What kind of limit a launch has reached, and whether it is one that no change of code gets past."""

from ado.analysis.load import MEMORY_UNITS, SATURATED, Load
from ado.analysis.rules.traffic import ideal_sectors
from ado.model.profile import Bound
from ado.model.vocabulary import Metric
from ado.system.units import format_time

_PACING = 0.6  # Nsight Compute calls a kernel latency-bound below this too
_FEW_WARPS_PCT = 35.0
_TIED = 1.05

# A full pipe of these is the problem's own work. A full L1 or integer pipe is the code's way of doing it.
_USEFUL_UNITS = ("dram", "l2", "fp32", "fp64", "fp16", "tensor")
# Without these, the rules that find wasted work had nothing to look at.
_NEEDED_TO_STOP: tuple[Metric, ...] = ("unit.fp64_pct", "unit.dram_pct", "instructions.warp")


def classify(load: Load) -> tuple[Bound, str]:
    """The bound, and a clause that gives the evidence for it."""
    assert load.busiest
    # Where DRAM is as good as tied with another unit, it is the limit that would remain.
    unit = "dram" if load.units.get("dram", 0.0) * _TIED >= max(load.peak, SATURATED) else load.busiest
    busiest = load.busy(unit)
    if load.fixed >= 0.5 and load.time_us:
        cost = format_time(load.fixed * load.time_us)
        return "launch", f"launching takes about {cost} (modelled), {load.fixed:.0%} of the time"
    if load.fixed >= 0.2:
        busiest += f", and launching takes {load.fixed:.0%} of the time (modelled)"
    if load.balance < 0.5 and load.pressure("dram") < _PACING:
        return "occupancy", f"the grid uses {load.total('launch.blocks'):.0f} of {load.sms:.0f} SMs"
    if load.pressure(unit) >= _PACING:
        return "memory" if unit in MEMORY_UNITS else "compute", busiest
    if all(unit in MEMORY_UNITS for unit in load.units) or not any(
        unit in MEMORY_UNITS for unit in load.units
    ):
        return "unknown", f"{busiest}, and the profile does not show the other units"
    warps = _resident_pct(load)
    if warps is not None and warps < _FEW_WARPS_PCT:
        return "occupancy", f"{warps:.0f}% occupancy does not hide the latencies: at the most, {busiest}"
    return "latency", f"warps mostly wait: at the most, {busiest}"


def is_finished(load: Load) -> bool:
    """Only to be asked once no rule expects a gain: a busy unit alone is not a finished kernel."""
    if any(load.value(name) is None for name in _NEEDED_TO_STOP) or not ideal_sectors(load):
        return False
    return load.fixed >= 0.95 or any(
        load.pressure(unit) * _balance(load, unit) >= SATURATED for unit in _USEFUL_UNITS
    )


def _balance(load: Load, unit: str) -> float:
    return 1.0 if unit in MEMORY_UNITS else load.balance


def _resident_pct(load: Load) -> float | None:
    theoretical = load.value("occupancy.theoretical_pct")
    expected = theoretical and theoretical * min(1.0, load.value("launch.waves") or 1.0)
    return load.value("occupancy.achieved_pct") or expected
