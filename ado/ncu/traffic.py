"""Bytes moved and ceilings at each level of memory, by the formulas of ncu's roofline sections.

A report without those sections often holds the same figure in another form, which is used then.
"""

from ado.hardware.architectures import L1_BYTES_PER_CYCLE, SECTOR_BYTES
from ado.ncu.arithmetic import sm_hertz
from ado.ncu.labels import ELAPSED
from ado.ncu.report import Counters

# A share is printed to two decimals, so a smaller one gives a ceiling that is over 0.5% off.
_SMALLEST_SHARE_PCT = 1.0
_L1_SPACES = ("_mem_lg", "_mem_lgds", "")  # Turing to Ada, Hopper on, Volta


def sm_count(counters: Counters) -> float | None:
    return counters.first("launch__sm_count", "device__attribute_multiprocessor_count")


def dram_part(counters: Counters, direction: str) -> float | None:
    for name, factor in (("bytes", 1), ("sectors", SECTOR_BYTES)):
        count = counters.first(f"dram__{name}_{direction}.sum", f"dram__{name}_op_{direction}.sum")
        if count is not None:
            return count * factor
    return None


def dram_bytes(counters: Counters) -> float | None:
    read, written = dram_part(counters, "read"), dram_part(counters, "write")
    if "dram__bytes.sum" in counters:
        return counters["dram__bytes.sum"]
    if read is not None and written is not None:
        return read + written
    return _product(counters.get("dram__bytes.sum.per_second"), counters.seconds)


def dram_rate(counters: Counters) -> float | None:
    """Bytes per second."""
    rate = counters.get("dram__bytes.sum.per_second")
    return (
        rate
        if rate is not None
        else _product(dram_bytes(counters), counters.seconds and 1 / counters.seconds)
    )


def l2_bytes(counters: Counters) -> float | None:
    rate = _l2(counters, "per_second")
    if rate is None:
        rate = _product(counters.get("lts__lts2xbar_cycles_active" + ELAPSED), 0.01, _l2_peak(counters))
    moved = _product(rate, counters.seconds)
    return moved if moved is not None else counters.get("lts__t_bytes.sum")


def l1_bytes(counters: Counters) -> float | None:
    cycles = counters.first(*(f"l1tex__lsu_writeback_active{space}.sum" for space in _L1_SPACES))
    options = (
        _product(_l1(counters, "per_second"), counters.seconds),
        _product(cycles, L1_BYTES_PER_CYCLE),
        counters.get("l1tex__t_bytes.sum"),
    )
    return next((moved for moved in options if moved is not None), None)


def peak_gbps(counters: Counters) -> dict[str, float]:
    """At the clocks that the launch ran at."""
    dram_share = counters.first("dram__cycles_active" + ELAPSED, "dram__throughput" + ELAPSED)
    dram = _product(
        counters.get("dram__bytes.sum.peak_sustained"), counters.get("dram__cycles_elapsed.avg.per_second")
    ) or _from_share(dram_rate(counters), dram_share or counters.get("gpu__dram_throughput" + ELAPSED))
    l1 = _product(
        _l1(counters, "peak_sustained") or _product(sm_count(counters), L1_BYTES_PER_CYCLE),
        counters.get("l1tex__cycles_elapsed.avg.per_second") or sm_hertz(counters),
    )
    peaks = {"dram": dram, "l2": _l2_peak(counters), "l1": l1}
    return {level: peak / 1e9 for level, peak in peaks.items() if peak and peak > 0}


def _l2_peak(counters: Counters) -> float | None:
    exact = _product(_l2(counters, "peak_sustained"), counters.get("lts__cycles_elapsed.avg.per_second"))
    # A slice looks up as many sectors in a cycle as it can send.
    looked_up = _product(
        counters.get("lts__t_sectors.sum"), SECTOR_BYTES, counters.seconds and 1 / counters.seconds
    )
    return exact or _from_share(looked_up, counters.get("lts__t_sectors" + ELAPSED))


def _l2(counters: Counters, rollup: str) -> float | None:
    direct = _product(counters.get(f"lts__lts2xbar_cycles_active.sum.{rollup}"), SECTOR_BYTES)
    return direct if direct is not None else counters.get(f"derived__lts__lts2xbar_bytes.sum.{rollup}")


def _l1(counters: Counters, rollup: str) -> float | None:
    cycles = counters.first(*(f"l1tex__lsu_writeback_active{space}.sum.{rollup}" for space in _L1_SPACES))
    derived = counters.first(
        *(f"derived__l1tex__lsu_writeback_bytes{space}.sum.{rollup}" for space in _L1_SPACES)
    )
    return derived if cycles is None else cycles * L1_BYTES_PER_CYCLE


def _from_share(rate: float | None, share_pct: float | None) -> float | None:
    return 100 * rate / share_pct if rate and share_pct and share_pct >= _SMALLEST_SHARE_PCT else None


def _product(*factors: float | None) -> float | None:
    result = 1.0
    for factor in factors:
        if factor is None:
            return None
        result *= factor
    return result
