"""Numbers as people read them."""

import math
from collections.abc import Mapping, Sequence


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


def size_labels(sizes: Sequence[Mapping[str, object]]) -> list[str]:
    """Only what tells them apart."""
    varied = [name for name in sizes[0] if any(size.get(name) != sizes[0][name] for size in sizes)]
    return [format_size({name: size[name] for name in varied or size if name in size}) for size in sizes]


def format_sizes(sizes: Sequence[Mapping[str, object]]) -> str:
    """As in `m=8 n=1024,4096`, or where several names vary, `(m=8 n=16) (m=32 n=64)`."""
    fixed = {name: n for name, n in sizes[0].items() if all(size.get(name) == n for size in sizes)}
    varied = [name for name in sizes[0] if name not in fixed]
    if len(varied) > 1:
        return " ".join(filter(None, (format_size(fixed), *(f"({label})" for label in size_labels(sizes)))))
    return format_size({**sizes[0], **{name: ",".join(str(size[name]) for size in sizes) for name in varied}})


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
