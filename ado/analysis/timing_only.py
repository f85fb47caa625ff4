"""What a time alone can tell: the distance to a roof, but never the reason for it."""

from ado.analysis.roofline import NEAR_ROOF_PCT, memory_level, place
from ado.hardware.device import Device
from ado.model.profile import Diagnosis, Profile
from ado.system.units import format_number, format_speedup, format_time

_BOUND_PCT = 60.0  # further from its roof than this, a kernel is held back by something else


def diagnose_timing(profile: Profile, device: Device | None) -> Diagnosis:
    time, placement = profile.metrics.time(), place(profile)
    if time is None:
        return Diagnosis(summary="With no time and no unit's load, what limits it is unknown.")
    if device and device.gpu:
        launches_us = device.gpu.launch_us * (profile.metrics.get("launch.count") or 0)
        if 2 * launches_us >= time.value:
            summary = f"Launching alone takes about {format_time(launches_us)}, and the whole run "
            return Diagnosis(bound="launch", summary=summary + f"{format_time(time.value)}.")
    if placement is None:
        return Diagnosis(summary="With no roof and no counters, the time does not show what limits it.")
    roof = profile.precision if placement.binding == "compute" else memory_level(profile).upper()
    share = f"At {format_number(placement.pct_of_roof)}% of the {roof} roof"
    if placement.pct_of_roof >= NEAR_ROOF_PCT:
        means = "moving fewer bytes" if placement.binding == "memory" else "less work or a faster pipe"
        return Diagnosis(bound=placement.binding, summary=f"{share}: only {means} can gain much.")
    headroom = f"{share}, which leaves up to {format_speedup(placement.headroom)}"
    if placement.pct_of_roof >= _BOUND_PCT:
        return Diagnosis(bound=placement.binding, summary=f"{headroom}.")
    return Diagnosis(summary=f"{headroom}; timing alone cannot tell what holds it back.")
