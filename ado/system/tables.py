"""Delimited tables and their numbers, as a tool wrote them in any locale or a spreadsheet saved them."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from ado.system.userfile import MAX_LINE_CHARACTERS, UserFile

_DELIMITERS = ",;\t|"

DecimalMark = Literal[".", ","]

_ABSENT = {
    "", "-", "--", "n/a", "na", "#n/a", "(!) n/a", "(!) nan", "no data", "none", "null",
    "nan", "-nan", "inf", "-inf",
}  # fmt: skip
_ONLY_GROUPS = " \u00a0\u202f\u2009'’"
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_PRINTF = re.compile(r"-?\d+\.\d{6}(?!\d)")  # which tools mix, unlocalised, with their other numbers
_NOT_DIGITS = str.maketrans("", "", _ONLY_GROUPS)


@dataclass(frozen=True)
class DelimitedTable:
    file: UserFile
    header: list[str]  # without the spaces around each name
    delimiter: str
    line: int  # of the header, from 1
    all_quoted: bool  # spreadsheets quote only what needs it

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each later row that is not blank, with its line. Rows may be shorter or longer than the header."""
        width = len(self.header)
        for number, line in enumerate(islice(self.file.lines(), self.line, None), self.line + 1):
            cells = split(line, self.delimiter)
            if not line.endswith("\n") and self._is_unfinished(line, cells, width):
                raise self.file.error("the file is cut off inside its last row", number)
            if any(cells):
                width = min(len(cells), len(self.header))
                yield number, cells

    def _is_unfinished(self, line: str, cells: list[str], width: int) -> bool:
        """An open quote, or a row that starts like data and has under half the cells of the one before."""
        return line.count('"') % 2 == 1 or (line.lstrip('"')[:1].isdigit() and 2 * len(cells) < width)


def split(line: str, delimiter: str) -> list[str]:
    """A line at a time, so that a stray quote in a program's own output cannot swallow the rows after it."""
    if line.startswith('"'):
        # Where every cell is quoted and none holds a quote, this is several times faster.
        row = line.rstrip("\n")
        open_ended = row.endswith(delimiter)
        cells = row[1 : -2 if open_ended else -1].split(f'"{delimiter}"')
        if row.count('"') == 2 * len(cells) and row[-2 if open_ended else -1] == '"':
            return [*cells, ""] if open_ended else cells
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    return next(csv.reader((line,), delimiter=delimiter, skipinitialspace=True), [])


def find_table(
    file: UserFile, is_header: Callable[[list[str]], bool], clue: str = ""
) -> DelimitedTable | None:
    """The table under the first line that `is_header` accepts, past any titles and program output.

    `clue` is lower-case text that the header must hold; it spares splitting every other line.
    """
    for number, line in enumerate(file.lines(), 1):
        if clue not in line.lower():
            continue
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if delimiter in line and is_header(header := [cell.strip() for cell in split(line, delimiter)]):
                return DelimitedTable(file, header, delimiter, number, line.count('"') >= 2 * len(header))
    return None


def _pattern(decimal: str, group: str) -> str:
    # Groups of two before the last one are India's.
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{group}{_ONLY_GROUPS}]\d{{2,3}})*[{group}{_ONLY_GROUPS}]\d{{3}}"
    return rf"[-+]?(?=[{decimal}]?\d)(?:{whole})(?:[{decimal}]\d*)?(?:[eE][-+]?\d{{1,3}})?"


_WITH_POINT = re.compile(_pattern(".", ","), re.ASCII)
_WITH_COMMA = re.compile(_pattern(",", "."), re.ASCII)


class Numbers:
    """Reads the numbers of one file. `1,234` is settled by the file's other numbers, and never by a guess.

    `decimal` is the user's word on the matter. `never_three_decimals` is a reader's: its tool wrote the
    file, and prints no such fractions, so that the mark in `1,234` or `1.234` groups thousands.
    """

    def __init__(
        self, file: UserFile, decimal: DecimalMark | None = None, never_three_decimals: bool = False
    ) -> None:
        self._file = file
        self._decimal = decimal
        self._never_three_decimals = never_three_decimals
        self._marks: set[str] = set()

    def learn(self, cells: Iterable[str]) -> None:
        """Look at cells before parsing any, since the one that shows the decimal mark may come last."""
        for cell in cells:
            if ("." in cell or "," in cell) and not (self._never_three_decimals and _PRINTF.match(cell)):
                text = _trimmed(cell)
                point, comma = _WITH_POINT.fullmatch(text), _WITH_COMMA.fullmatch(text)
                if bool(point) != bool(comma):
                    self._marks.add("." if point else ",")

    def parse(self, cell: str, line: int | None = None) -> int | float | None:
        """None where the cell says that there is no value; an error where it is no number."""
        if len(cell) < 20 and cell.isascii() and cell.isdigit():
            return int(cell)
        text = _trimmed(cell)
        if text.lower() in _ABSENT:
            return None
        mark = self._mark_of(text, line)
        plain = text.translate(_NOT_DIGITS).replace("," if mark == "." else ".", "").replace(",", ".")
        if not math.isfinite(value := float(plain)):
            raise self._file.error(f"{cell[:40]!r} is too large a number", line)
        return int(plain) if len(plain) < 20 and plain.lstrip("+-").isdigit() else value

    def _mark_of(self, text: str, line: int | None) -> str:
        if not _AMBIGUOUS.fullmatch(text):
            if _WITH_POINT.fullmatch(text):
                return "."
            if _WITH_COMMA.fullmatch(text):
                return ","
            raise self._file.error(f"{text[:40]!r} is not a number", line)
        if self._decimal:
            return self._decimal
        if len(self._marks) == 1:
            return next(iter(self._marks))
        if self._never_three_decimals:
            return "." if "," in text else ","
        why = "the file uses both decimal marks" if self._marks else "no other number shows the decimal mark"
        raise self._file.error(
            f"{text!r} is ambiguous, because {why}; pass --decimal point or --decimal comma", line
        )


def is_number(cell: str) -> bool:
    """Whether `Numbers.parse` takes the cell, as a value or as the lack of one."""
    text = _trimmed(cell)
    return bool(_WITH_POINT.fullmatch(text) or _WITH_COMMA.fullmatch(text)) or text.lower() in _ABSENT


def _trimmed(cell: str) -> str:
    return cell.strip().removesuffix("%").rstrip().replace("\u2212", "-")
