"""Requests, sectors and wavefronts, each beside what a perfect access pattern would need."""

from collections.abc import Iterator

from ado.hardware.architectures import SECTOR_BYTES
from ado.model.vocabulary import Metric, metric
from ado.ncu.report import Counters, Launch

Found = Iterator[tuple[Metric, float | None]]

_DIRECTIONS = {"load": "ld", "store": "st"}
_SECTORS = "memory_l2_theoretical_sectors_global"
_WAVEFRONTS = "memory_l1_wavefronts_shared"


def accesses(launch: Launch) -> Found:
    counters = launch.counters
    for space in ("global", "local"):
        for direction, op in _DIRECTIONS.items():
            for kind in ("requests", "sectors"):
                yield (
                    metric(f"{space}.{direction}.{kind}"),
                    counters.get(f"l1tex__t_{kind}_pipe_lsu_mem_{space}_op_{op}.sum"),
                )
    for direction in _DIRECTIONS:
        yield metric(f"global.{direction}.sectors_ideal"), _ideal_sectors(launch, direction)
    yield "global.sectors", counters.get(_SECTORS)
    yield "global.sectors_ideal", counters.get(_SECTORS + "_ideal")
    yield "l1.lines", counters.get("memory_l1_tag_requests_global")
    atomics = (f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum" for op in ("atom", "red"))
    yield "atomics.global.requests", counters.total(*atomics)
    yield "atomics.shared.requests", counters.get("smsp__inst_executed_op_shared_atom.sum")
    yield from _shared(counters)


def uses_noisy_conflict_counter(counters: Counters) -> bool:
    return _WAVEFRONTS not in counters and bool(_hardware(counters, "bank_conflicts_pipe_lsu"))


def _ideal_sectors(launch: Launch, direction: str) -> float | None:
    """The source counters have one total for loads and stores, which only a .ncu-rep can split."""
    counters, op = launch.counters, _DIRECTIONS[direction]
    sectors = counters.get(f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum")
    if not sectors:
        return sectors
    asked, ideal = (
        sum(line.metrics.get(metric(f"global.{direction}.{name}")) or 0 for line in launch.lines)
        for name in ("sectors", "sectors_ideal")
    )
    if asked:
        return sectors * ideal / asked
    if counters.total(_SECTORS, _SECTORS + "_ideal") is not None:
        return sectors if counters[_SECTORS] == counters[_SECTORS + "_ideal"] else None
    used = f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{op}"
    share = counters.get(f"{used}.pct", 0) / 100 or counters.get(f"{used}.ratio", 0) / SECTOR_BYTES
    # A broadcast uses few of its sector's bytes, and still cannot do with less than one sector.
    requests = counters.get(f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum", 0)
    return min(max(sectors * share, requests), sectors) if share > 0 else None


def _shared(counters: Counters) -> Found:
    requests = counters.total(
        "smsp__sass_inst_executed_op_shared_ld.sum", "smsp__sass_inst_executed_op_shared_st.sum"
    )
    if requests is None:
        requests = counters.total("sass__inst_executed_shared_loads", "sass__inst_executed_shared_stores")
    yield "shared.requests", requests and requests + counters.get("smsp__inst_executed_op_ldsm.sum", 0)
    if _WAVEFRONTS in counters:
        yield "shared.wavefronts", counters[_WAVEFRONTS]
        yield "shared.wavefronts_ideal", counters.get(_WAVEFRONTS + "_ideal")
        return
    wavefronts, conflicts = (
        _hardware(counters, "pipe_lsu_wavefronts"),
        _hardware(counters, "bank_conflicts_pipe_lsu"),
    )
    yield "shared.wavefronts", wavefronts
    if wavefronts is not None and conflicts is not None and conflicts <= wavefronts:
        yield "shared.wavefronts_ideal", wavefronts - conflicts


def _hardware(counters: Counters, event: str) -> float | None:
    name = f"l1tex__data_{event}_mem_shared"
    parts = [counters[key] for op in ("ld", "st") if (key := f"{name}_op_{op}.sum") in counters]
    return sum(parts) if parts else counters.get(f"{name}.sum")
