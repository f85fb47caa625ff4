"""A sequence of launches so short that starting them is much of the time."""

from collections.abc import Sequence

from ado.analysis.load import Load
from ado.model.profile import Finding
from ado.system.units import format_time

_MUCH = 0.3


def check(loads: Sequence[Load]) -> Finding | None:
    time_us = sum(load.time_us or 0 for load in loads)
    launching_us = sum((load.time_us or 0) * load.fixed for load in loads)
    if len(loads) < 2 or not time_us or launching_us < _MUCH * time_us:
        return None
    return Finding(
        id="launch_overhead",
        speedup=None,  # what a graph saves depends on the host and the driver
        evidence=f"Starting {len(loads)} launches takes about {format_time(launching_us)} (modelled), "
        f"{launching_us / time_us:.0%} of the time.",
        fix="Fuse the launches, replay them as a CUDA graph (`graph: true`), or give each more work.",
        origin="modelled",
        counter="launch.count",
    )
