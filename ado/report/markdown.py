"""Markdown in which users' text stays text."""

import re
from collections.abc import Callable

from ado.report.tables import Table
from ado.system.text import shorten, visible


def escape(text: str) -> str:
    """Character references work in every dialect, inside tables too, where backslashes do not."""
    # An underscore inside a word, a lone full stop and the like mean nothing, and would cost five characters.
    special = r"[\\`*\[\]<>&|~#$@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)|(?<=www)\."
    escaped = re.sub(special, lambda found: f"&#{ord(found[0])};", visible(" ".join(text.split())))
    return re.sub(r"^(\d+)([.)])(?= |$)", lambda item: f"{item[1]}&#{ord(item[2])};", escaped)


def fenced(code: str, language: str = "") -> str:
    """A fence longer than any run of backticks in the code."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", code))])
    return f"{fence}{language}\n{visible(code.rstrip())}\n{fence}"


def table(source: Table, link: Callable[[str], str] | None = None, padded: bool = True) -> str:
    """With `link`, the cells of the column `run` lead to their runs. Only MLflow needs them `padded`."""
    rows = [[escape(shorten(cell, 100)) for cell in row] for row in source.rows]
    if link and "run" in source.columns:
        column = source.columns.index("run")
        for row, run_id in zip(rows, source.run_ids, strict=True):
            row[column] = f"[{row[column]}]({link(run_id)})"
    header = [escape(column) for column in source.columns]
    # MLflow's tables have no padding, so the widest cell of each column brings its own.
    for index in range(len(header) - 1 if padded else 0):
        widest = max(range(len(rows)), key=lambda row: len(source.rows[row][index]), default=None)
        for line in [header] if widest is None else [header, rows[widest]]:
            line[index] += "&emsp;&ensp;"
    lines = [header, [":---"] * len(header), *rows]
    heading = f"**{escape(source.title)}**\n\n" if source.title else ""
    return heading + "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""
