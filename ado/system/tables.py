"""Delimited tables, as a tool wrote them or as a spreadsheet saved them again."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from ado.system.userfile import MAX_LINE_CHARACTERS, UserFile

_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Table:
    file: UserFile
    header: list[str]  # without the spaces around each name
    delimiter: str
    line: int  # of the header, from 1
    all_quoted: bool  # spreadsheets quote only what needs it

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each later row that is not blank, with its line. Rows may be shorter or longer than the header."""
        csv.field_size_limit(MAX_LINE_CHARACTERS)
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
    return next(csv.reader((line,), delimiter=delimiter, skipinitialspace=True), [])


def find_table(file: UserFile, is_header: Callable[[list[str]], bool], clue: str = "") -> Table | None:
    """The table under the first line that `is_header` accepts, past any titles and program output.

    `clue` is lower-case text that the header must hold; it spares splitting every other line.
    """
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    for number, line in enumerate(file.lines(), 1):
        if clue not in line.lower():
            continue
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if delimiter in line and is_header(header := [cell.strip() for cell in split(line, delimiter)]):
                return Table(file, header, delimiter, number, line.count('"') >= 2 * len(header))
    return None
