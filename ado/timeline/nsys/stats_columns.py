"""The columns of an `nsys stats` table, under the names and units that any version gives them."""

import re

from ado.system.tables import Numbers
from ado.system.userfile import UserFile
from ado.timeline.nsys.stats_tables import StatsTable

_TO_NS = {"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9}
_TO_NS |= {"nsec": 1, "usec": 1e3, "msec": 1e6, "sec": 1e9, "nanoseconds": 1}
_TO_BYTES = {"b": 1, "byte": 1, "bytes": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9}
_TO_BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30}
_HEADING = re.compile(r"(.*?)\s*(?:\((.*)\))?", re.DOTALL)
_UNIT_IN_TITLE = re.compile(r"(\w+)\)")
_LARGEST = 2.0**61


class Columns:
    def __init__(self, table: StatsTable, file: UserFile, numbers: Numbers) -> None:
        self.table = table
        self._file = file
        self._places: dict[str, tuple[int, str]] = {}
        for index, heading in enumerate(table.header):
            if found := _HEADING.fullmatch(heading.lower()):
                self._places[found[1]] = index, found[2] or ""
        self._numbers = numbers

    def has(self, *names: str) -> bool:
        return any(name in self._places for name in names)

    def texts(self, *names: str) -> list[str]:
        """The first of these columns that exists, or empty cells."""
        index = next((self._places[name][0] for name in names if name in self._places), None)
        return ["" if index is None else cells[index] for _, cells in self.table.rows]

    def counts(self, *names: str) -> list[int]:
        # A count has no fraction, so the mark in 1,234 groups thousands.
        numbers = Numbers(self._file, never_three_decimals=True)
        return [round(value) for value in self._required(names, self._values(names, 1, numbers))]

    def times_ns(self, name: str, default_unit: str = "ns") -> list[float]:
        scale = self._scale(name, _TO_NS, default_unit)
        numbers = Numbers(self._file, never_three_decimals=True) if scale == 1 else self._numbers
        return self._required((name,), self._values((name,), scale, numbers))

    def percentages(self, name: str) -> list[float]:
        return [value or 0.0 for value in self._values((name,), 1, self._numbers)]

    def sizes(self, name: str, default_unit: str) -> list[float | None]:
        return self._values((name,), self._scale(name, _TO_BYTES, default_unit), self._numbers)

    def _scale(self, name: str, scales: dict[str, float], default_unit: str) -> float:
        """Old versions give the unit in the title, or nowhere."""
        in_title = [word for word in _UNIT_IN_TITLE.findall(self.table.title.lower()) if word in scales]
        unit = self._places.get(name, (0, ""))[1] or next(iter(in_title), default_unit)
        if unit not in scales:
            raise self._file.error(f"the column '{name}' has the unknown unit '{unit[:20]}'")
        return scales[unit]

    def _values(self, names: tuple[str, ...], scale: float, numbers: Numbers) -> list[float | None]:
        values: list[float | None] = []
        for (line, _), cell in zip(self.table.rows, self.texts(*names), strict=True):
            value = numbers.parse(cell, line)
            if value is not None and not abs(value * scale) < _LARGEST:
                raise self._file.error(f"{cell[:40]!r} is too large for '{names[0]}'", line)
            if value is not None and value < 0 and names[0] != "start":
                raise self._file.error(f"'{names[0]}' cannot be negative", line)
            values.append(None if value is None else value * scale)
        return values

    def _required(self, names: tuple[str, ...], values: list[float | None]) -> list[float]:
        if None in values:
            raise self._file.error(f"the row has no '{names[0]}'", self.table.rows[values.index(None)][0])
        return [value for value in values if value is not None]
