"""Atomics that queue for the same address, or that are most of the memory traffic."""

from ado.analysis.load import Load, total
from ado.analysis.rules import traffic
from ado.analysis.rules.advice import Advice
from ado.hardware.architectures import WARP
from ado.model.vocabulary import metric
from ado.system.units import format_number

_MANY = 0.2  # as a share of the memory instructions


def check(load: Load) -> Advice | None:
    on_global, on_shared = (load.total(name) for name in traffic.ATOMIC_REQUESTS)
    share = (on_global + on_shared) / max(1.0, traffic.requests(load))
    if not on_global + on_shared and load.busiest != "atomic":
        return None
    # Combining within a block leaves one atomic for each block where there was one for each thread.
    kept = 1 / max(WARP, load.total("launch.threads"))
    hottest, blocks = load.value("atomics.global.hottest"), load.total("launch.blocks")
    if hottest and hottest <= blocks:
        kept = 1 / 4  # they are combined already, so what is left is to give a block more work
    scales = {"atomic": kept, "l1": traffic.remaining(traffic.l1_passes(load), _shared_replays(load))}
    if not hottest and on_global >= _MANY * traffic.requests(load) and load.busiest == "l2":
        scales["l2"] = 1 - share * (1 - kept)
    space = "shared" if on_shared > on_global and load.busiest != "atomic" else "global"
    counter = metric(f"atomics.{space}.requests")
    return Advice(
        "atomics",
        load.gain(scales),
        evidence=_describe(load, space, share),
        fix="Combine values in registers, shuffles and shared memory, and issue one atomic per block; "
        "for a histogram, keep a private copy per warp or block.",
        counter=counter if load.value(counter) else "unit.atomic_pct",
        location=load.hottest_line(lambda line: total(line, counter)),
        glaring="atomic" not in load.units and share >= _MANY,
    )


def _shared_replays(load: Load) -> float:
    return min(load.total("atomics.shared.conflicts"), load.total("shared.wavefronts"))


def _describe(load: Load, space: str, share: float) -> str:
    parts = []
    if count := load.value(metric(f"atomics.{space}.requests")):
        parts.append(f"{format_number(count)} {space} atomics, {share:.0%} of the memory instructions")
    if space == "shared" and _shared_replays(load):
        parts.append(f"{load.show('atomics.shared.conflicts')} threads repeat an address of their warp")
    elif load.value("atomics.global.hottest"):
        parts.append(f"{load.show('atomics.global.hottest')} updates queue for one address")
    elif "atomic" in load.units:
        parts.append(load.busy("atomic"))
    return "; ".join(parts)
