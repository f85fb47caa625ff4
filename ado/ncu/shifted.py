"""Put a summary's cells back in their columns.

ncu breaks a summary's lines after a fixed number of cells, and writes too few for some metrics, so that
every row after one of those starts in mid-line.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from ado.ncu.printed import dims

Row = tuple[int, list[str]]


def realigned(
    rows: Iterable[Row], width: int, shape_at: int, is_header: Callable[[list[str]], bool]
) -> Iterator[Row]:
    """`shape_at` is the first of the two columns for the block and the grid, by which a row is found."""
    own: list[Row] = []
    following = []
    for row in rows:
        if is_header(row[1]):
            following.append(row)
            break
        own.append(row)
    cells = [cell for _, row in own for cell in row]
    lines = [line for line, row in own for _ in row]
    is_shape = [cell.startswith("(") and dims(cell) is not None for cell in cells]
    starts = [at - shape_at for at in range(shape_at, len(cells) - 1) if is_shape[at] and is_shape[at + 1]]
    if not starts:
        yield from own
    for start, end in pairwise([*starts, len(cells)]):
        if end - start >= width or end == len(cells):
            yield lines[start], cells[start : start + width]
    yield from following
