"""Sums over lists of kernels and copies, which a timeline and a summary both have."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from ado.system.units import format_bytes, format_number, format_time
from ado.timeline.model import Kind, Memory, Operation

PARETO_SHARE = 0.8
SHORT_KERNEL_NS = 10_000  # about what its launch costs the host
MEMORY_NAMES = {
    Memory.UNSTATED: "",
    Memory.PAGEABLE: "pageable",
    Memory.PINNED: "pinned",
    Memory.MANAGED: "managed",
    Memory.FAULTED: "managed, on a page fault",
}


def only(operations: Iterable[Operation], *kinds: Kind) -> list[Operation]:
    return [op for op in operations if op.kind in kinds]


def total_ns(operations: Iterable[Operation]) -> float:
    return sum(op.total_ns for op in operations)


def total_count(operations: Iterable[Operation]) -> int:
    return sum(op.count for op in operations)


def total_bytes(operations: Sequence[Operation]) -> float | None:
    sizes = [op.bytes for op in operations if op.bytes is not None]
    return sum(sizes) if sizes and len(sizes) == len(operations) else None


def gbps(operations: Sequence[Operation]) -> float | None:
    size, time = total_bytes(operations), total_ns(operations)
    return size / time if size and time else None


def pareto_count(kernels: Sequence[Operation]) -> int:
    """How few of these, which come longest first, make 80% of their time."""
    enough = PARETO_SHARE * total_ns(kernels)
    running = accumulate(op.total_ns for op in kernels)
    return next((count for count, so_far in enumerate(running, 1) if so_far >= enough), 0)


def short_launches(kernels: Iterable[Operation]) -> int:
    return total_count(op for op in kernels if op.total_ns < SHORT_KERNEL_NS * op.count)


def describe_copies(copies: Sequence[Operation]) -> str:
    size, rate = total_bytes(copies), gbps(copies)
    text = counted(total_count(copies), "copy", "copies")
    text += f" of {format_bytes(size)} in all" if size else ""
    return text + (f", at {format_number(rate)} GB/s" if rate else "")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def duration(nanoseconds: float) -> str:
    return format_time(nanoseconds / 1e3)


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "n/a"
