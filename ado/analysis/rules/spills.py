"""Values that live in local memory: spilled registers, or arrays indexed at run time."""

from ado.analysis.load import Load, total
from ado.analysis.rules import traffic
from ado.analysis.rules.advice import WORTHWHILE, Advice
from ado.hardware.architectures import SECTOR_BYTES
from ado.system.units import format_number

_GLARING = 0.1  # as a share of the memory instructions


def check(load: Load) -> Advice | None:
    local, spilled = load.total(*traffic.LOCAL_REQUESTS), load.total("launch.spill_bytes")
    if not local and not spilled:
        return None
    share = local / max(1.0, traffic.requests(load))
    parts = []
    if spilled:
        registers = f" at {load.show('launch.registers')} registers" if load.value("launch.registers") else ""
        parts.append(
            f"the compiler reports {load.show('launch.spill_bytes')} of spill loads and stores{registers}"
        )
    if local:
        label = load.label(*traffic.LOCAL_REQUESTS)
        parts.append(f"{format_number(local)} local accesses{label} are {share:.0%} of all accesses")
    scales = traffic.without_requests(load, local)
    scales["l1"] = traffic.remaining(traffic.l1_passes(load), traffic.local_passes(load))
    for level in ("l2", "dram"):
        moved = load.traffic(level) or 0.0
        # What global accesses cannot account for is local. L1 serves most local loads, but passes stores on.
        unexplained = (
            moved - SECTOR_BYTES * traffic.global_sectors(load) if traffic.global_sectors(load) else 0
        )
        stored = SECTOR_BYTES * load.total("local.store.sectors") if level == "l2" else 0
        caused = min(max(unexplained, stored), SECTOR_BYTES * load.total(*traffic.LOCAL_SECTORS))
        scales[level] = traffic.remaining(moved, caused)
    return Advice(
        "spills",
        load.gain(scales) if local else None,
        evidence="; ".join(parts),
        fix="Keep fewer values alive (a smaller tile, less unrolling), loosen __launch_bounds__ or "
        "maxrregcount, and index local arrays only with constants.",
        counter="launch.spill_bytes" if spilled else max(traffic.LOCAL_REQUESTS, key=load.total),
        location=load.hottest_line(lambda line: total(line, *traffic.LOCAL_SECTORS)),
        moves_roof=scales["dram"] < 1 / WORTHWHILE,
        glaring=bool(spilled) or share >= _GLARING,
    )
