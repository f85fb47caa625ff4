"""The parts that global, local and shared accesses have in the load of the memory units."""

from ado.analysis.load import Load
from ado.model.vocabulary import Metric

GLOBAL_REQUESTS: tuple[Metric, ...] = ("global.load.requests", "global.store.requests")
GLOBAL_SECTORS: tuple[Metric, ...] = ("global.load.sectors", "global.store.sectors")
LOCAL_REQUESTS: tuple[Metric, ...] = ("local.load.requests", "local.store.requests")
LOCAL_SECTORS: tuple[Metric, ...] = ("local.load.sectors", "local.store.sectors")
ATOMIC_REQUESTS: tuple[Metric, ...] = ("atomics.global.requests", "atomics.shared.requests")

SECTORS_PER_LINE = 4


def requests(load: Load) -> float:
    return load.total(*GLOBAL_REQUESTS, *LOCAL_REQUESTS, *ATOMIC_REQUESTS, "shared.requests")


def global_sectors(load: Load) -> float:
    return load.total(*GLOBAL_SECTORS) or load.total("global.sectors")


def ideal_sectors(load: Load) -> float:
    apart = load.total("global.load.sectors_ideal", "global.store.sectors_ideal")
    return max(apart, load.total("global.sectors_ideal"))


def ideal_load_sectors(load: Load) -> float:
    """Where only the ideal of both directions is known, the least that can be the loads' part of it."""
    known = load.value("global.load.sectors_ideal")
    if known is not None or load.value("global.store.sectors") is None:
        return known or 0.0
    return max(0.0, ideal_sectors(load) - load.total("global.store.sectors"))


def global_passes(load: Load) -> float:
    """The passes through L1 that global accesses take: one for each line of each request."""
    least = max(load.total(*GLOBAL_REQUESTS), global_sectors(load) / SECTORS_PER_LINE)
    return max(least, load.total("l1.lines") - local_passes(load))


def local_passes(load: Load) -> float:
    return max(load.total(*LOCAL_REQUESTS), load.total(*LOCAL_SECTORS) / SECTORS_PER_LINE)


def l1_passes(load: Load) -> float:
    return global_passes(load) + local_passes(load) + load.total("shared.wavefronts")


def remaining(whole: float, removed: float) -> float:
    """The share of `whole` that is left."""
    return min(1.0, max(0.0, 1 - removed / whole)) if whole > 0 else 1.0


def without_requests(load: Load, removed: float, addressing: float = 0) -> dict[str, float]:
    """How the pipes' work scales when memory instructions go, each with `addressing` integer ones."""
    instructions, issue = load.total("instructions.warp"), load.units.get("issue")
    # The integer pipe is half as wide as the schedulers.
    integer = instructions * load.units.get("alu", 0.0) / (2 * issue) if issue else 0.0
    addresses = min(addressing * removed, integer * removed / max(1.0, requests(load)))
    return {
        "lsu": remaining(requests(load), removed),
        "alu": remaining(integer, addresses),
        "issue": remaining(instructions, removed + addresses),
    }
