"""The reports of `nsys stats`: `cuda_gpu_trace` as a timeline, and the summaries as totals."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ado.system.tables import DecimalMark, Numbers
from ado.system.userfile import UserFile
from ado.timeline.model import (
    TRANSFERS,
    UNKNOWN,
    HostMemory,
    Names,
    Operation,
    Operations,
    Summary,
    Timeline,
    TracedGpu,
    checked,
    copy_kind,
    host_memory,
    kernel_kind,
    new_activities,
)
from ado.timeline.nsys_tables import NAME_COLUMNS, Columns, read_tables

MAX_BYTES = 10**9
_COUNT = ("instances", "count", "operations", "num calls", "calls")
_MEMORY_OPERATION = re.compile(r"\[CUDA .*mem(cpy|set)", re.IGNORECASE)
_API_CALL = re.compile(r"(cuda|cu|hip)[A-Z]\w+")
# Other reports with the very columns of the kernel summary.
_OTHER_REPORT = re.compile(
    r"nvtx|openacc|openmp|opengl|vulkan|mpi|dx1\d|operating system|osrt|os runtime", re.I
)
_REPORT_NAME = re.compile(
    r"(?:^|_)(?:cuda_?api|cuda_gpu_|gpukern|gpumem|gputrace|gpusum|nvtx|osrt|openacc|um_)"
)
NO_KERNELS = "does not contain CUDA kernel data"  # what nsys prints in place of the table
_DEVICE = re.compile(r"(.*?)\s*\((\d+)\)")


class Stats:
    """The tables of one file, by what they hold. Where two hold the same, as views of one run, the first."""

    def __init__(self, file: UserFile, decimal: DecimalMark | None = None) -> None:
        file.limit(MAX_BYTES)
        self.file = file
        self.trace: Columns | None = None
        self.kernels: list[Operation] = []
        self.copies: list[Operation] = []
        self.sizes: dict[str, float | None] = {}
        self.calls_ns: dict[str, float] = {}
        self.warnings: list[str] = []
        tables, numbers = list(read_tables(file)), Numbers(file, decimal)
        # A table of sizes may hold only numbers like 96.000, which another table settles, or the delimiter.
        numbers.learn(cell for table in tables for _, cells in table.rows for cell in cells[:-1])
        numbers.learn("0.5" for table in tables if table.delimiter == ",")
        for table in tables:
            columns = Columns(table, file, numbers)
            if not table.rows or not columns.has(*NAME_COLUMNS) or _is_other_report(columns):
                continue
            if columns.has("start") and columns.has("grdx", "strm"):
                self.trace = self.trace or columns
            elif columns.has("total time") and columns.has(*_COUNT):
                self._add_times(columns)
            elif columns.has("total"):
                self.sizes = dict(
                    zip(columns.texts(*NAME_COLUMNS), columns.sizes("total", "kib"), strict=True)
                )

    @property
    def contents(self) -> set[str]:
        parts = {"trace": self.trace, "kernels": self.kernels, "copies": self.copies, "sizes": self.sizes}
        return {name for name, part in (parts | {"calls": self.calls_ns}).items() if part}

    def joins(self, others: Sequence["Stats"]) -> bool:
        """Another report on the same run: `nsys stats --output NAME` writes NAME_REPORT.csv for each."""
        if any(self.contents & other.contents for other in others):
            return False
        mine, theirs = (_REPORT_NAME.split(stats.file.path.name)[0] for stats in (self, others[0]))
        return mine == theirs and self.file.path.parent == others[0].file.path.parent

    def _add_times(self, columns: Columns) -> None:
        names, categories = columns.texts(*NAME_COLUMNS), columns.texts("category")
        is_api = columns.has("num calls", "calls")
        kernels, copies, calls = [], [], {}
        rows = zip(names, categories, columns.counts(*_COUNT), columns.times_ns("total time"), strict=True)
        for name, category, count, total in rows:
            if _MEMORY_OPERATION.match(name):
                copies.append(Operation(name, copy_kind(name), count, total, memory=host_memory(name)))
            elif not is_api and category != "CUDA_API":
                kernels.append(Operation(name, kernel_kind(name), count, total))
            elif _API_CALL.fullmatch(name):
                calls[name] = total
        if kernels and not self.kernels:
            self._check_complete(columns)
        elif kernels and sum(op.count for op in kernels) != sum(op.count for op in self.kernels):
            self.warnings.append("The file holds kernel summaries of several runs; only the first was read.")
        self.kernels, self.copies = self.kernels or _merged(kernels), self.copies or copies
        self.calls_ns = self.calls_ns or calls

    def _check_complete(self, columns: Columns) -> None:
        """Shares have one decimal, so each row may hide 0.05%."""
        shares = columns.percentages("time")
        if abs(sum(shares) - 100) > 1 + 0.05 * len(shares) and any(share % 1 for share in shares):
            self.warnings.append(f"The table's rows add up to {sum(shares):.0f}%: some are missing or added.")


def combine(parts: Sequence[Stats]) -> Timeline | Summary:
    """The files that `nsys stats --output` wrote for one run, or a single file."""
    for part in parts:
        if part.trace:
            return _timeline(part.trace, part.file)
    sizes = {name: size for part in parts for name, size in part.sizes.items()}
    operations = [
        replace(op, bytes=sizes.get(op.name)) for part in parts for op in part.kernels + part.copies
    ]
    calls = {name: total for part in parts for name, total in part.calls_ns.items()}
    if not operations and not calls and NO_KERNELS not in parts[0].file.preview:
        raise parts[0].file.error(
            "this `nsys stats` output has no GPU times; ask for --report cuda_gpu_trace or cuda_gpu_kern_sum"
        )
    summary = Summary(
        Operations(operations), calls, warnings=[text for part in parts for text in part.warnings]
    )
    summary.notes += _cut_names([op.name for op in operations])
    return summary


def _is_other_report(columns: Columns) -> bool:
    report = re.split(r"[/\\]", columns.table.title)[-1]  # not the folders of a path
    return columns.has("range", "nvtx range", "style") or bool(_OTHER_REPORT.search(report))


def _merged(kernels: list[Operation]) -> list[Operation]:
    """`cuda_gpu_kern_gb_sum` has a row per launch shape. Names that were cut may be different kernels."""
    groups = defaultdict(list)
    for op in kernels:
        groups[op.name].append(op)
    merged = []
    for name, ops in groups.items():
        if _is_cut(name):
            merged += [replace(op, name=f"{name} #{n}" if n > 1 else name) for n, op in enumerate(ops, 1)]
        else:
            merged.append(
                Operation(name, ops[0].kind, sum(op.count for op in ops), sum(op.total_ns for op in ops))
            )
    return merged


def _is_cut(name: str) -> bool:
    return name.endswith(("…", "..."))


def _cut_names(names: Sequence[str]) -> list[str]:
    cut = sum(map(_is_cut, names))
    return (
        [f"nsys cut {cut} long kernel names to fit its table; --format csv keeps them whole."] if cut else []
    )


def _timeline(columns: Columns, file: UserFile) -> Timeline:
    names = Names()
    activities = new_activities(len(columns.table.rows))
    activities["name"] = [names[name] for name in columns.texts(*NAME_COLUMNS)]
    kinds = [copy_kind(name) if _MEMORY_OPERATION.match(name) else kernel_kind(name) for name in names]
    activities["kind"] = np.array(kinds, "i1")[activities["name"]]
    # Before the header named units, a start was in seconds.
    in_seconds = all(re.fullmatch(r"\d+[.,]\d{4,}", cell) for cell in columns.texts("start"))
    activities["start"] = np.round(columns.times_ns("start", "s" if in_seconds else "ns"))
    activities["end"] = activities["start"] + np.round(columns.times_ns("duration")).astype("i8")
    activities["bytes"] = [UNKNOWN if size is None else round(size) for size in columns.sizes("bytes", "b")]
    sides = zip(
        columns.texts(*NAME_COLUMNS), columns.texts("srcmemkd"), columns.texts("dstmemkd"), strict=True
    )
    activities["memory"] = [
        host_memory(" ".join(texts)) if kind in TRANSFERS else HostMemory.UNSTATED
        for kind, texts in zip(activities["kind"].tolist(), sides, strict=True)
    ]
    cells = columns.texts("device")
    devices = {cell: index for index, cell in enumerate(sorted(set(cells)))}
    activities["gpu"] = [devices[cell] for cell in cells]
    gpus = [_gpu(cell) for cell in devices]
    timeline = Timeline(gpus, list(names), activities, notes=_cut_names(list(names)))
    timeline.notes.append(
        "The table has no API calls, so gaps have no cause; the .nsys-rep or .sqlite has them."
    )
    return checked(timeline, file)


def _gpu(cell: str) -> TracedGpu:
    found = _DEVICE.fullmatch(cell)
    return TracedGpu(f"GPU {found[2]}", found[1] or None) if found else TracedGpu("GPU 0", cell or None)
