"""The roofline model: where a kernel sits under its device's ceilings."""

import math
from dataclasses import dataclass
from typing import Literal

from ado.model.metrics import Origin, Reading
from ado.model.profile import Profile
from ado.model.vocabulary import Metric, metric
from ado.system.units import format_bytes

NEAR_ROOF_PCT = 80.0
_MUCH_COPYING = 0.05


@dataclass(frozen=True)
class Placement:
    flops: float
    bytes: float
    time_us: float
    peak_tflops: float
    peak_gbps: float

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes

    @property
    def ridge(self) -> float:
        return 1e3 * self.peak_tflops / self.peak_gbps

    @property
    def tflops(self) -> float:
        return self.flops / self.time_us / 1e6

    @property
    def gbps(self) -> float:
        return self.bytes / self.time_us / 1e3

    @property
    def compute_floor_us(self) -> float:
        return self.flops / self.peak_tflops / 1e6

    @property
    def memory_floor_us(self) -> float:
        return self.bytes / self.peak_gbps / 1e3

    @property
    def floor_us(self) -> float:
        return max(self.compute_floor_us, self.memory_floor_us)

    @property
    def binding(self) -> Literal["compute", "memory"]:
        return "compute" if self.compute_floor_us > self.memory_floor_us else "memory"

    @property
    def pct_of_roof(self) -> float:
        return 100 * self.floor_us / self.time_us

    @property
    def headroom(self) -> float:
        return self.time_us / self.floor_us


def is_above_roof(pct_of_roof: float) -> bool:
    """A roof is itself known only to a few percent."""
    return pct_of_roof > 105


def flops_of(profile: Profile) -> Reading | None:
    """Declared FLOPs come first, so that doing needless work never looks like progress."""
    return profile.metrics.find("work.flops", metric(f"flops.{profile.precision}"), "compute.flops")


def tensor_precision(profile: Profile) -> str | None:
    """The tensor roof, if the counters show that most of the FLOPs were done under one."""
    roofs, counts = profile.roofs.tflops if profile.roofs else {}, profile.metrics
    shares = {name: counts.get(metric(f"flops.{name}")) or 0 for name in roofs if name.startswith("tensor")}
    most = max(shares, key=shares.__getitem__, default=None)
    return most if most and 2 * shares[most] > (counts.get("compute.flops") or math.inf) else None


def memory_level(profile: Profile) -> str:
    """The memory whose bandwidth is the ceiling: a cache, where the runner kept the data hot in one."""
    level = profile.details.get("resident_in")
    return level if profile.roofs and level in profile.roofs.gbps else "dram"


def binding_roof(profile: Profile, placement: Placement) -> str | None:
    """Its name, as in `fp32` or `DRAM`."""
    return profile.precision if placement.binding == "compute" else memory_level(profile).upper()


def bytes_of(profile: Profile) -> Reading | None:
    names: list[Metric] = ["dram.bytes", "work.bytes"] if memory_level(profile) == "dram" else ["work.bytes"]
    known = [found for name in names if (found := profile.metrics.find(name)) and found.value > 0]
    # ncu counts only the kernels' bytes, and copies may move most of the problem's.
    if profile.metrics.share_of_time("time.copy_us") > _MUCH_COPYING:
        known.sort(key=lambda found: -found.value)
    return known[0] if known else None


def place(profile: Profile) -> Placement | None:
    """None where the time, the traffic or the roofs are unknown. Unknown FLOPs leave just the memory roof."""
    time, flops, traffic, roofs = profile.metrics.time(), flops_of(profile), bytes_of(profile), profile.roofs
    if not (time and time.value > 0 and traffic and roofs and memory_level(profile) in roofs.gbps):
        return None
    peak = roofs.tflops.get(profile.precision or "")
    if flops and flops.value and not peak:
        return None
    bandwidth = roofs.gbps[memory_level(profile)]
    return Placement(
        flops.value if flops else 0.0, traffic.value, time.value, peak or float("inf"), bandwidth
    )


def add_roofline(profile: Profile) -> None:
    """Add `compute.tflops` and `roofline.*`, as far as the profile's metrics, roofs and precision allow."""
    metrics = profile.metrics
    time, flops, traffic = metrics.time(), flops_of(profile), bytes_of(profile)
    if time and flops and time.value > 0:
        metrics.put("compute.tflops", flops.value / time.value / 1e6, _derived(time, flops))
    if flops and traffic:
        metrics.put("roofline.intensity", flops.value / traffic.value, _derived(traffic, flops))
    placement = place(profile)
    if placement is None or time is None or traffic is None or profile.roofs is None:
        return
    # Modelled traffic taints the share only where the memory roof is the one that binds.
    basis = flops if flops and placement.binding == "compute" else traffic
    metrics.put("roofline.ridge", placement.ridge, profile.roofs.origin)
    metrics.put("roofline.floor_us", placement.floor_us, _derived(basis))
    metrics.put("roofline.pct_of_roof", placement.pct_of_roof, _derived(time, basis))
    metrics.put("roofline.headroom", placement.headroom, _derived(time, basis))
    if why := doubt(profile):
        profile.warnings.append(why)


def doubt(profile: Profile) -> str | None:
    """Why a time is too good to be true, if it is."""
    if profile.doubts:
        return profile.doubts[0]
    placement, traffic, roofs = place(profile), bytes_of(profile), profile.roofs
    if not (placement and traffic and roofs):
        return None
    if is_above_roof(placement.pct_of_roof):
        causes = {
            "compute": "the FLOP count is too high, or the code uses a faster pipe than its `precision` says",
            "memory": f"the byte count ({format_bytes(traffic.value)}) is too high, or a cache held the data",
        }
        share = f"{placement.pct_of_roof:.0f}% of the {placement.binding} roof"
        return f"Above the roof, at {share}: {causes[placement.binding]}, or it skips work."
    # Code that skips its reads also has little measured traffic, which lifts its roof.
    needed = profile.metrics.get("work.bytes") or 0
    if is_above_roof(100 * needed / max(roofs.gbps.values()) / 1e3 / placement.time_us):
        return f"Above every roof: no memory moves the problem's {format_bytes(needed)} in that time."
    return None


def _derived(main: Reading, *others: Reading) -> Origin:
    return "modelled" if any(reading.origin == "modelled" for reading in others) else main.origin
