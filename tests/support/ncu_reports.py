"""Small ncu reports written for tests, and NVIDIA's real ones."""

import csv
import io
from pathlib import Path

from ado.importing.files import read_files
from ado.model.reader import ImportOptions

ELAPSED = ".avg.pct_of_peak_sustained_elapsed"
IDENTITY = ["ID", "Process ID", "Kernel Name", "Block Size", "Grid Size", "CC"]

# Metric, unit and value, as ncu prints them in an English locale.
COPY = [
    ("gpu__time_duration.sum", "us", "1,250.50"),
    ("sm__throughput" + ELAPSED, "%", "12.25"),
    ("gpu__compute_memory_throughput" + ELAPSED, "%", "81.50"),
    ("dram__bytes_read.sum", "Mbyte", "400.25"),
    ("dram__bytes_write.sum", "byte", "1,024"),
    ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", "sector", "12,507,813"),
    ("launch__registers_per_thread", "register/thread", "32"),
]
COPY_METRICS = {
    "profile.time_us": 1250.5,
    "sol.sm_pct": 12.25,
    "dram.bytes": 400_251_024,
    "global.load.sectors": 12_507_813,
    "launch.registers": 32,
}


def launch(name="copy(float *, int)", metrics=COPY, grid=64, duration=None):
    values = [(n, u, duration if duration and "time_duration" in n else v) for n, u, v in metrics]
    return name, grid, values


def wide_rows(launches):
    header = [
        IDENTITY + [m[0] for m in launches[0][2]],
        [""] * len(IDENTITY) + [m[1] for m in launches[0][2]],
    ]
    return header + [_identity(i, *each[:2]) + [m[2] for m in each[2]] for i, each in enumerate(launches)]


def long_rows(launches):
    rows = [[*_identity(i, *each[:2]), *metric] for i, each in enumerate(launches) for metric in each[2]]
    return [[*IDENTITY, "Metric Name", "Metric Unit", "Metric Value"], *rows]


def as_csv(rows, delimiter=",", quoting=csv.QUOTE_ALL):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_console(launches):
    rule = f"    {'-' * 70} {'-' * 15} {'-' * 20}"
    lines = ["[7] app@host"]
    for name, grid, metrics in launches:
        lines.append(f"  {name} ({grid}, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 8.0")
        rows = [
            f"    {n:<70} {u:>15} {v:>20}"
            for n, u, v in [("Metric Name", "Metric Unit", "Metric Value"), *metrics]
        ]
        lines += ["    Section: Command line profiler metrics", rule, rows[0], rule, *rows[1:], rule, ""]
    return "\n".join(lines) + "\n"


def write(content, name="report.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def read(content, **options):
    """The records in a file, or in a text."""
    path = content if isinstance(content, Path) else write(content)
    return [run.record for run in read_files([path], ImportOptions(**options))]


def profile_of(counters):
    """Of one launch of a millisecond with these metrics, in base units."""
    metrics = [("gpu__time_duration.sum", "ms", "1"), *((name, "", str(n)) for name, n in counters.items())]
    return read(as_csv(long_rows([launch(metrics=metrics)])))[0].profile


def sample(nsight, name):
    return next(nsight.glob(f"extras/samples/*/{name}.ncu-rep"))


def _identity(index, name, grid):
    return [str(index), "7", name, "(256, 1, 1)", f"({grid}, 1, 1)", "8.0"]
