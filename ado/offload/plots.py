"""The flame graph of a profile, and the plot of a validation."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, NullFormatter

from ado.offload.estimate import Crossing, Projection
from ado.offload.stacks import Shares, Stack, StackFrame
from ado.report.figure import GREY, PALETTE, new_figure, to_png
from ado.system.text import shorten
from ado.system.units import format_number, format_time

_NARROWEST = 0.002  # about two pixels
_MOST_LEVELS = 60
_LETTERS_ACROSS = 165
_WARM = ("#F6C177", "#F4B860", "#F8D49B", "#F2A65A", "#FADFAE")


class _Box(NamedTuple):
    frame: StackFrame
    level: int
    left: float
    width: float


def flame_graph(shares: Shares, title: str, marked: Collection[StackFrame] = ()) -> bytes:
    """Each function is as wide as its share of the time, and stands on its caller."""
    threads = shares.threads
    stacks = [
        ((StackFrame(thread), *stack) if len(threads) > 1 else stack, weight / shares.total)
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
    callees: dict[StackFrame, list[tuple[Stack, float]]] = defaultdict(list)
    for stack, share in stacks:
        if len(stack) > level and level < _MOST_LEVELS:
            callees[stack[level]].append((stack, share))
    widths = {frame: sum(share for _, share in own) for frame, own in callees.items()}
    for frame in sorted(widths, key=widths.__getitem__, reverse=True):
        if widths[frame] >= _NARROWEST:
            yield _Box(frame, level, left, widths[frame])
            yield from _boxes(callees[frame], level + 1, left)
        left += widths[frame]


def _colour(frame: StackFrame) -> str:
    return _WARM[zlib.crc32(frame.name.encode(errors="replace")) % len(_WARM)]


def crossover_plot(crossing: Crossing, estimate: Projection, title: str) -> bytes:
    """The predicted break-even batch beside the one that a sweep found."""
    batches, *times = zip(*crossing.samples, strict=True)
    figure = new_figure(10, 5)
    axes = figure.subplots()
    kernel = "modelled by the emulator" if crossing.is_modelled else "measured"
    labels = ("CPU, measured", f"GPU call: kernel {kernel},\nlaunch and transfers declared")
    smooth = np.geomspace(batches[0], batches[-1], 100)
    predicted = [pair for batch in smooth if (pair := estimate.times_us(batch))]
    for side, name in enumerate(("CPU", "GPU call")):
        face = "white" if side and crossing.is_modelled else PALETTE[side]
        axes.plot(batches, times[side], "o-", color=PALETTE[side], markerfacecolor=face, label=labels[side])
        if predicted:
            line = [pair[side] for pair in predicted]
            axes.plot(smooth, line, "--", color=PALETTE[side], linewidth=1, label=f"{name}, predicted")
    unseen = f"below {batches[0]:,}" if crossing.always_ahead else f"not up to {batches[-1]:,}"
    for name, batch, style, colour, otherwise in (
        ("predicted", estimate.break_even, "--", GREY, "never"),
        ("found", crossing.batch, "-", "black", unseen),
    ):
        label = f"break-even, {name}: {format_number(batch) if batch else otherwise}"
        if batch:
            axes.axvline(batch, linestyle=style, color=colour, linewidth=1, label=label)
        else:
            axes.plot([], [], " ", label=label)
    axes.set(xscale="log", yscale="log", xlabel="items in a call", ylabel="time of a call")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_time(int(value) or value)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="#eeeeee")
    axes.set_title(shorten(title, 70), loc="left", fontsize=11)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return to_png(figure)
