"""The output of `perf stat`, for a terminal or with `-x`, in any locale, and the bound that it shows."""

import re
from dataclasses import dataclass, field

from ado.model.metrics import Metrics
from ado.model.profile import Diagnosis
from ado.model.record import RunRecord
from ado.model.vocabulary import metric
from ado.system.tables import DecimalMark, Numbers, is_number
from ado.system.userfile import UserFile

KERNEL = "cpu_profile"  # of every CPU profile, so that any two can be compared
MAX_BYTES = 10**8
_NUMBER = r"\d(?:[\d.,'’]| (?=\d{3}\b))*"
_TITLE = re.compile(r"Performance counter stats for (.*?)(?: \(\d+ runs\))?:\s*$")
_COUNT = re.compile(rf"\s*({_NUMBER})\s+(?:(msec|ns|Joules|MiB)\s+)?([A-Za-z][^\s#]*)")
_ELAPSED = re.compile(rf"\s*({_NUMBER})(?: \+- \S+)? seconds time elapsed")
_PERCENTAGE = re.compile(r"#\s*(\d+[.,]?\d*)\s*%\s+(?:tma_)?([A-Za-z][\w -]*?)\s*(?:\(|<|$)")
_CSV_ROW = re.compile(r"^(\d[\d.,]*?)([,;\t|])(\w*)\2([\w./:-]+)\2(?:[\d.,]+%\2)?\d+\2\d", re.MULTILINE)
_COMMON_EVENT = re.compile(r"\b(cycles|instructions|task-clock|cache-misses|page-faults|topdown-\w+)\b")
_LANDMARK = re.compile(
    rf"Performance counter stats for|(?<![\d.,])\d[\d.]*([,;])\w*\1[\w/]*?{_COMMON_EVENT.pattern}"
)
_MODIFIERS = re.compile(r"(:[a-zA-Z]{1,4})?(/[a-zA-Z]*)?$")
_ALIASES = {"cpu-cycles": "cycles", "topdown.slots": "slots", "cpu-clock": "task-clock"}

# Top-down analysis divides the pipeline's slots among these. Each has perf's name and its raw event.
_TOPDOWN = {
    "retiring": "topdown-retiring",
    "bad_speculation": "topdown-bad-spec",
    "frontend_bound": "topdown-fe-bound",
    "backend_bound": "topdown-be-bound",
    "memory_bound": "topdown-mem-bound",
    "core_bound": "",
}
_MISS_RATES = {
    "cache_miss_pct": ("cache-misses", "cache-references"),
    "llc_miss_pct": ("llc-load-misses", "llc-loads"),
    "branch_miss_pct": ("branch-misses", "branches"),
}
_STALLED_PCT = 40.0
_MEMORY_PCT = 20.0
_FLOWING_PCT = 50.0
_LOW_IPC = 1.0


@dataclass
class _Block:
    """One block of `perf stat` output. Events lose their PMU and modifiers: cpu_core/cycles:u/ is cycles."""

    command: str
    counts: dict[str, float] = field(default_factory=dict)
    percentages: dict[str, float] = field(default_factory=dict)  # as perf derives them: backend_bound, ...
    elapsed_s: float | None = None


def looks_like_perf_stat(file: UserFile) -> bool:
    text = file.without_margin(_LANDMARK).preview
    in_csv = any(_COMMON_EVENT.search(row[4]) for row in _CSV_ROW.finditer(text))
    return in_csv or "Performance counter stats for" in text


def read_perf_stat(file: UserFile, name: str, decimal: DecimalMark | None = None) -> list[RunRecord]:
    """`name` is for the runs whose command the file does not give."""
    if not looks_like_perf_stat(file):
        raise file.error("not the output of `perf stat`")
    file.limit(MAX_BYTES)
    lines = list(file.without_margin(_LANDMARK).lines())
    reader = _Reader(file, decimal)
    has_titles = any(_TITLE.search(line) for line in lines)
    for number, line in enumerate(lines, 1):
        (reader.read_line if has_titles else reader.read_csv_row)(line, number)
    if has_titles and reader.runs[-1].elapsed_s is None and not lines[-1].endswith("\n"):
        raise file.error("the file is cut off", len(lines))
    runs = [_record(run, name) for run in reader.runs if run.counts or run.percentages]
    if not runs:
        raise file.error("this `perf stat` output holds no counts")
    return runs


class _Reader:
    def __init__(self, file: UserFile, decimal: DecimalMark | None) -> None:
        self.runs: list[_Block] = []
        self._numbers = Numbers(file, decimal, never_three_decimals=True)
        self._seen: set[str] = set()

    def read_line(self, line: str, number: int) -> None:
        if title := _TITLE.search(line):
            self._begin(title[1].strip("'"))
        elif not self.runs or self.runs[-1].elapsed_s is not None:
            return  # the program's own output, or the user and system times
        elif elapsed := _ELAPSED.match(line):
            self.runs[-1].elapsed_s = _fraction(elapsed[1])
        else:
            if (count := _COUNT.match(line)) and is_number(count[1]):
                self._add(count[3], count[1], count[2] or "", number)
            # On a hybrid CPU the big cores' figure is the one to keep.
            if (share := _PERCENTAGE.search(line.rstrip())) and "cpu_atom" not in line:
                name = re.sub(r"[ -]", "_", share[2].lower())
                self.runs[-1].percentages.setdefault(name, _fraction(share[1]))

    def read_csv_row(self, line: str, number: int) -> None:
        if row := _CSV_ROW.match(line):
            if not self.runs or row[4] in self._seen:
                self._begin("")
            self._add(row[4], row[1], row[3], number)

    def _begin(self, command: str) -> None:
        self.runs.append(_Block(command))
        self._seen = set()

    def _add(self, event: str, text: str, unit: str, number: int) -> None:
        """Counts of both kinds of core, or of user and kernel, add up. An event listed again does not."""
        if event in self._seen:
            return
        self._seen.add(event)
        name = _MODIFIERS.sub("", re.sub(r"^\w+/(?=.+/)", "", event)).lower()
        name = _ALIASES.get(name, name)
        value = self._numbers.parse(text, number) or 0
        if name == "task-clock" and unit != "msec" and isinstance(value, int):
            value /= 1e6  # newer versions count nanoseconds
        counts = self.runs[-1].counts
        counts[name] = counts.get(name, 0) + value


def _fraction(text: str) -> float:
    """perf never groups the digits of a share or of a time in seconds."""
    digits = re.sub(r"[^\d.]", "", text.replace(",", "."))
    whole, point, fraction = digits.rpartition(".")
    return float(whole.replace(".", "") + point + fraction)


def _record(run: _Block, unnamed: str) -> RunRecord:
    record = RunRecord(kernel=KERNEL, variant=run.command[:200] or unnamed, runner="perf", device="cpu")
    counts = record.profile.details["counts"] = run.counts
    values = {
        "cycles": counts.get("cycles"),
        "instructions": counts.get("instructions"),
        "ipc": _ratio(counts.get("instructions"), counts.get("cycles")),
        "elapsed_us": run.elapsed_s and run.elapsed_s * 1e6,
        "task_clock_us": _ratio(counts.get("task-clock"), 1e-3),
    }
    for name, (misses, accesses) in _MISS_RATES.items():
        values[name] = _ratio(counts.get(misses), counts.get(accesses, 0) / 100)
    for name, event in _TOPDOWN.items():
        values[f"{name}_pct"] = run.percentages.get(
            name, _ratio(counts.get(event), counts.get("slots", 0) / 100)
        )
    for name, value in values.items():
        record.profile.metrics.put(metric(f"cpu.{name}"), value, "measured")
    record.diagnosis = _diagnose(record.profile.metrics)
    return record


def _diagnose(metrics: Metrics) -> Diagnosis:
    """From the most direct evidence that the counters give."""
    memory, backend, retiring = (
        metrics.get(metric(f"cpu.{name}_pct")) for name in ("memory_bound", "backend_bound", "retiring")
    )
    ipc = metrics.get("cpu.ipc")
    rate = "" if ipc is None else f" It runs {ipc:.2f} instructions per cycle."
    if memory is not None:
        waits = memory >= max(_MEMORY_PCT, metrics.get("cpu.core_bound_pct") or 0)
        summary = f"{memory:.1f}% of the pipeline's slots wait for memory.{rate}"
        return Diagnosis(bound="memory" if waits else "compute", summary=summary)
    if backend is not None:
        summary = (
            f"{backend:.1f}% of the pipeline's slots wait in the back end, which is mostly for memory.{rate}"
        )
        if backend >= _STALLED_PCT:
            return Diagnosis(bound="memory", summary=f"{summary} `perf stat -M TopdownL2` would confirm it.")
        if retiring is not None and retiring + backend < _FLOWING_PCT:
            return Diagnosis(
                summary=f"Most slots go to branches and fetching, not to memory or arithmetic.{rate}"
            )
        return Diagnosis(bound="compute", summary=f"Only {summary}")
    if ipc is not None:
        reading = (
            "so it mostly waits, likely for memory" if ipc < _LOW_IPC else "so it seldom waits for memory"
        )
        summary = f"It runs {ipc:.2f} instructions per cycle, {reading}. `perf stat -M TopdownL2` tells more."
        return Diagnosis(bound="memory" if ipc < _LOW_IPC else "compute", summary=summary)
    return Diagnosis(
        summary="There are no cycles and instructions here, which virtual machines often withhold."
    )


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
