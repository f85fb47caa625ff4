"""Read-only access to an export, whose tables and columns differ from version to version."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ado.system.userfile import UserFile
from ado.timeline.model import UNKNOWN

MAGIC = b"SQLite format 3\0"


class Database:
    """A table that is missing reads as empty, and a missing column as unknown."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.tables = {name for (name,) in listed}

    def columns(self, table: str) -> set[str]:
        return {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")}

    def rows(self, table: str, *columns: str, where: str = "1") -> Iterator[tuple[Any, ...]]:
        return self._select(table, [self._first(table, column) for column in columns], where)

    def integers(self, table: str, **columns: str) -> np.ndarray:
        """A record array with a field per keyword. `a|b` takes the first of two columns that has a value."""
        terms = [f"ifnull({self._first(table, column)}, {UNKNOWN})" for column in columns.values()]
        return np.fromiter(self._select(table, terms, "1"), np.dtype([(name, "i8") for name in columns]))

    def strings(self, ids: np.ndarray) -> dict[int, str]:
        """Only those asked for: the table also holds the program's whole output."""
        found: dict[int, str] = {}
        for first in range(0, len(ids), 10_000):
            listed = ",".join(map(str, ids[first : first + 10_000].tolist()))
            rows = self.rows("StringIds", "id", "value", where=f"id IN ({listed})")
            found |= {key: str(value) for key, value in rows}
        return found

    def _first(self, table: str, choices: str) -> str:
        present = self.columns(table)
        names = [f'"{name}"' for name in choices.split("|") if name in present]
        return f"coalesce({', '.join(names)})" if len(names) > 1 else next(iter(names), "NULL")

    def _select(self, table: str, terms: list[str], where: str) -> Iterator[tuple[Any, ...]]:
        if table not in self.tables:
            return iter(())
        return self._connection.execute(f"SELECT {', '.join(terms)} FROM {table} WHERE {where}")


@contextmanager
def open_database(path: Path, file: UserFile) -> Iterator[Database]:
    """`file` is what the user named, which errors blame. Nothing is written beside it, not even a lock."""
    # SQLite itself pads a last page that is cut short with zeros.
    if path.stat().st_size % _page_size(path):
        raise file.error("the database is cut off or damaged (it ends inside a page)")
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            yield Database(connection)
    except (sqlite3.Error, ValueError, TypeError, OverflowError) as error:
        # The last three come from text or huge numbers where nsys writes integers.
        reason = " ".join(str(error).split())[:120]
        raise file.error(f"the database is cut off or damaged ({reason})") from None


def _page_size(path: Path) -> int:
    with path.open("rb") as stream:
        size = int.from_bytes(stream.read(18)[16:], "big")
    return size if size > 1 else 65536
