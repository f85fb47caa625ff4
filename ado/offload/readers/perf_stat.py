"""The output of `perf stat`, for a terminal or with `-x`, in any locale."""

import re

from ado.offload.cpu_profile import PerfRun
from ado.system.tables import DecimalMark, Numbers, is_number
from ado.system.userfile import UserFile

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


def looks_like_perf_stat(file: UserFile) -> bool:
    text = file.without_margin(_LANDMARK).preview
    in_csv = any(_COMMON_EVENT.search(row[4]) for row in _CSV_ROW.finditer(text))
    return in_csv or "Performance counter stats for" in text


def read_perf_stat(file: UserFile, decimal: DecimalMark | None = None) -> list[PerfRun]:
    file.limit(MAX_BYTES)
    lines = list(file.without_margin(_LANDMARK).lines())
    reader = _Reader(file, decimal)
    has_titles = any(_TITLE.search(line) for line in lines)
    for number, line in enumerate(lines, 1):
        (reader.read_line if has_titles else reader.read_csv_row)(line, number)
    if has_titles and reader.runs[-1].elapsed_s is None and not lines[-1].endswith("\n"):
        raise file.error("the file is cut off", len(lines))
    runs = [run for run in reader.runs if run.counts or run.percentages]
    if not runs:
        raise file.error("this `perf stat` output holds no counts")
    return runs


class _Reader:
    def __init__(self, file: UserFile, decimal: DecimalMark | None) -> None:
        self.runs: list[PerfRun] = []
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
        self.runs.append(PerfRun(command))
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
