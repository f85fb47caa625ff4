"""A warp's global accesses touch more sectors than their bytes need."""

from ado.analysis.load import Load, total
from ado.analysis.rules import traffic
from ado.analysis.rules.advice import WORTHWHILE, Advice
from ado.hardware.architectures import SECTOR_BYTES
from ado.model.metrics import Metrics
from ado.model.vocabulary import metric
from ado.system.units import format_number

_KINDS = {"global.load": "loads", "global.store": "stores", "global": "accesses"}
_WASTEFUL = 1.1
_GLARING = 1.5  # a mere misalignment costs 1.25 times the ideal
_WIDEST_REQUEST = 16  # sectors: 32 threads of 16 bytes


def check(load: Load) -> Advice | None:
    excess = _excess(load.metrics)
    sectors = load.total("global.sectors") if "global" in excess else traffic.global_sectors(load)
    ideal = sectors - sum(excess.values())
    if ideal <= 0 or sectors < _WASTEFUL * ideal:
        return None
    passes = max(load.total(*traffic.GLOBAL_REQUESTS), ideal / traffic.SECTORS_PER_LINE)
    scales = {"l1": traffic.remaining(traffic.l1_passes(load), traffic.global_passes(load) - passes)}
    # Caches already absorb much of the waste: a level gains only what it moves beyond the ideal.
    needed = SECTOR_BYTES * (ideal + load.total(*traffic.LOCAL_SECTORS))
    for level in ("l2", "dram"):
        if moved := load.traffic(level):
            scales[level] = min(1.0, needed / moved)
        elif level == "l2":
            scales[level] = ideal / sectors
    return Advice(
        "uncoalesced",
        load.gain(scales),
        evidence="Global "
        + "; ".join(_describe(load, kind, extra) for kind, extra in excess.items() if extra),
        fix="Let neighbouring threads touch neighbouring addresses: put threadIdx.x on the contiguous index, "
        "store structures as arrays, or reorder through a shared tile.",
        counter=metric(f"{max(excess, key=excess.__getitem__)}.sectors"),
        location=load.hottest_line(lambda line: sum(_excess(line).values())),
        moves_roof=scales.get("dram", 1.0) < 1 / WORTHWHILE,
        glaring=sectors >= _GLARING * ideal,
    )


def _excess(metrics: Metrics) -> dict[str, float]:
    """Sectors beyond the ideal, by kind. Exported reports give the ideal for both directions together."""
    apart = ["global.load", "global.store"]
    told_apart = all(metrics.find(metric(f"{kind}.sectors_ideal")) for kind in apart)
    kinds = ["global"] if metrics.find("global.sectors_ideal") and not told_apart else apart
    excess = {}
    for kind in kinds:
        # With no ideal at all, count only what no access width could explain.
        least = total(metrics, metric(f"{kind}.sectors_ideal")) or _WIDEST_REQUEST * _requests(metrics, kind)
        excess[kind] = max(0.0, total(metrics, metric(f"{kind}.sectors")) - least) if least > 0 else 0.0
    return excess


def _requests(metrics: Metrics, kind: str) -> float:
    return 0 if kind == "global" else total(metrics, metric(f"{kind}.requests"))


def _describe(load: Load, kind: str, excess: float) -> str:
    sectors, requests = load.total(metric(f"{kind}.sectors")), _requests(load.metrics, kind)
    per, unit = (requests, " per request") if requests else (1.0, "")
    taken, needed = (format_number(round(count / per, 2)) for count in (sectors, sectors - excess))
    if not load.total(metric(f"{kind}.sectors_ideal")):
        needed = f"at most {needed}"
    return f"{_KINDS[kind]} touch {taken} sectors{unit} where {needed} would do"
