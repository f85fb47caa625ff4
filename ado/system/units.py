"""Numbers as people read them."""

import math
from collections.abc import Mapping


def format_number(value: float) -> str:
    """Three significant digits, but every digit before the point."""
    if not math.isfinite(value) or value == 0 or abs(value) >= 100 or isinstance(value, int):
        return f"{value:,.0f}"
    if abs(value) < 1e-3:
        return f"{value:.2e}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:.{2 - math.floor(math.log10(abs(rounded)))}f}"


def format_time(microseconds: float) -> str:
    for unit, factor in (("s", 1e6), ("ms", 1e3)):
        if abs(microseconds) >= factor:
            return f"{format_number(microseconds / factor)} {unit}"
    return f"{format_number(microseconds)} µs"


def format_bytes(count: float) -> str:
    for unit, factor in (("PB", 1e15), ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= factor:
            return f"{format_number(count / factor)} {unit}"
    return f"{count:.0f} B"


def format_speedup(factor: float) -> str:
    return f"{format_number(float(factor))}×"


def format_size(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def format_metric(name: str, value: float) -> str:
    """A metric's name ends in its unit."""
    if name.endswith("_us"):
        return format_time(value)
    if name.endswith("bytes"):
        return format_bytes(value)
    if name.endswith(("_pct", "pct_of_roof")) or "stall." in name:
        return f"{format_number(value)}%"
    if name.endswith(".cv"):
        return f"{format_number(100 * value)}%"
    units = {
        "gbps": " GB/s",
        "tflops": " TFLOP/s",
        "intensity": " FLOP/B",
        "ridge": " FLOP/B",
        "headroom": "×",
        "joules": " J",
    }
    return format_number(value) + units.get(name.rpartition(".")[2], "")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def duration(nanoseconds: float) -> str:
    return format_time(nanoseconds / 1e3)


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "n/a"
