"""Numbers as any locale or spreadsheet writes them."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from ado.system.userfile import UserFile

DecimalMark = Literal[".", ","]

_ABSENT = frozenset(
    [
        "",
        "-",
        "--",
        "n/a",
        "na",
        "#n/a",
        "(!) n/a",
        "(!) nan",
        "no data",
        "none",
        "null",
        "nan",
        "-nan",
        "inf",
        "-inf",
    ]
)
_ONLY_GROUPS = " \u00a0\u202f\u2009'’"
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_PRINTF = re.compile(r"-?\d+\.\d{6}(?!\d)")  # which tools mix, unlocalised, with their other numbers
_NOT_DIGITS = str.maketrans("", "", _ONLY_GROUPS)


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
