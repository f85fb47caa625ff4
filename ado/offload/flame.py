"""A flame graph: each function is as wide as its share of the time, and stands on its caller."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from matplotlib.collections import PolyCollection

from ado.offload.cpu_profile import Frame, Stack
from ado.offload.shares import Shares
from ado.report.figure import PALETTE, new_figure, to_png
from ado.system.text import shorten

_NARROWEST = 0.002  # about two pixels
_MOST_LEVELS = 60
_LETTERS_ACROSS = 165
_WARM = ("#F6C177", "#F4B860", "#F8D49B", "#F2A65A", "#FADFAE")


class _Box(NamedTuple):
    frame: Frame
    level: int
    left: float
    width: float


def flame_graph(shares: Shares, title: str, marked: Collection[Frame] = ()) -> bytes:
    threads = shares.threads
    stacks = [
        ((Frame(thread), *stack) if len(threads) > 1 else stack, weight / shares.total)
        for thread, own in threads.items()
        for stack, weight in own.items()
    ]
    boxes = list(_boxes(stacks, 0, 0.0))
    levels = max((box.level for box in boxes), default=0) + 1
    figure = new_figure(12, 1.1 + 0.19 * levels)
    axes = figure.subplots()
    corners = [
        [(100 * (left + dx * width), level + dy) for dx, dy in ((0, 0), (1, 0), (1, 1), (0, 1))]
        for _, level, left, width in boxes
    ]
    colours = [PALETTE[5] if box.frame in marked else _colour(box.frame) for box in boxes]
    axes.add_collection(PolyCollection(corners, facecolors=colours, edgecolors="white", linewidths=0.5))
    for box in boxes:
        if (letters := int(box.width * _LETTERS_ACROSS) - 1) >= 4:
            label = shorten(" ".join(box.frame.name.split()), letters)
            text = axes.text(100 * box.left + 0.2, box.level + 0.45, label, fontsize=8, family="monospace")
            text.set(verticalalignment="center", in_layout=False)
    axes.set(xlim=(0, 100), ylim=(0, levels), yticks=[], xlabel="share of the samples (%)")
    axes.spines["left"].set_visible(False)
    notes = ["candidates are blue"] * bool(marked) + [f"cut at {_MOST_LEVELS} levels"] * (
        levels == _MOST_LEVELS
    )
    axes.set_title(shorten(title, 80) + (f" ({'; '.join(notes)})" if notes else ""), loc="left", fontsize=11)
    return to_png(figure)


def _boxes(stacks: list[tuple[Stack, float]], level: int, left: float) -> Iterator[_Box]:
    """The callees at one level, widest first, and theirs."""
    callees: dict[Frame, list[tuple[Stack, float]]] = defaultdict(list)
    for stack, share in stacks:
        if len(stack) > level and level < _MOST_LEVELS:
            callees[stack[level]].append((stack, share))
    widths = {frame: sum(share for _, share in own) for frame, own in callees.items()}
    for frame in sorted(widths, key=widths.__getitem__, reverse=True):
        if widths[frame] >= _NARROWEST:
            yield _Box(frame, level, left, widths[frame])
            yield from _boxes(callees[frame], level + 1, left)
        left += widths[frame]


def _colour(frame: Frame) -> str:
    return _WARM[zlib.crc32(frame.name.encode(errors="replace")) % len(_WARM)]
