"""The picture of a timeline, and the Pareto chart of its kernels."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ado.model.kernel_names import distinct_names
from ado.report.figure import GREY, PALETTE, new_figure, to_png
from ado.system.text import shorten
from ado.system.units import counted, duration, percent
from ado.timeline.breakdown import Breakdown, GpuTime, Phases
from ado.timeline.model import COMPUTE, PARETO_SHARE, Intervals, Kind, Operations, of_kind

_MOST_GPUS = 8
_MOST_KERNELS = 15
_LETTER_INCHES = 0.072
_COLUMNS = 800  # about one to a pixel
_ROWS = (
    ("kernels", COMPUTE, PALETTE[0]),
    ("NCCL", (Kind.COLLECTIVE,), PALETTE[3]),
    ("to device", (Kind.H2D,), PALETTE[2]),
    ("to host", (Kind.D2H,), PALETTE[4]),
    ("other copies", (Kind.D2D, Kind.PEER, Kind.OTHER_COPY, Kind.MEMSET), PALETTE[5]),
)
Row = tuple[str, Intervals, str, str]  # a label, when, a colour, and its share of the time


def timeline_picture(phases: Phases, title: str) -> bytes:
    panels = [(phases.whole, title)] + ([(phases.steady, "The steady state")] if phases.startup else [])
    rows = [
        [row for gpu in run.gpus[:_MOST_GPUS] for row in _rows(gpu, len(run.gpus) > 1)] for run, _ in panels
    ]
    figure, stack = _stacked_axes([len(panel) for panel in rows], [row[0] for row in rows[0]], 0.7)
    for axes, (run, name), panel in zip(stack, panels, rows, strict=True):
        scale = _draw(axes, run, panel)
        hidden = f" (the first {_MOST_GPUS} of {len(run.gpus)} GPUs)" if len(run.gpus) > _MOST_GPUS else ""
        axes.set_title(shorten(name, 70) + hidden, loc="left", fontsize=11)
        if phases.startup and run is phases.whole:
            start, end = (part.period.starts[0] / scale for part in (run, phases.steady))
            axes.axvspan(start, end, color=GREY, alpha=0.15, linewidth=0)
            axes.axvline(end, color="black", linestyle="--", linewidth=1)
            axes.set_title("shaded: start-up", loc="right", fontsize=9, color=GREY)
    return to_png(figure)


def _stacked_axes(rows: Sequence[int], labels: Sequence[str], right: float) -> tuple[Figure, list[Axes]]:
    """Panels with that many rows each. The margins are worked out here, which halves the time to draw."""
    width, row_height, above, below = 11.0, 0.3, 0.4, 0.55  # inches
    left = 0.25 + _LETTER_INCHES * max(map(len, labels))
    top = height = sum(row_height * count + above + below for count in rows)
    figure, stack = new_figure(width, height, layout=None), []
    for count in rows:
        bottom = top - above - row_height * count
        box = (left / width, bottom / height, (width - left - right) / width, row_height * count / height)
        stack.append(figure.add_axes(box))
        top = bottom - below
    return figure, stack


def _label_rows(axes: Axes, left: Sequence[str], right: Sequence[str]) -> None:
    """Row 0 is at the top."""
    axes.set(ylim=(len(left) - 0.5, -0.5), yticks=[])
    write = partial(axes.text, transform=axes.get_yaxis_transform(), verticalalignment="center")
    for row, (name, value) in enumerate(zip(left, right, strict=True)):
        write(-0.01, row, name, horizontalalignment="right", family="monospace", fontsize=8.5)
        write(1.01, row, value, fontsize=9)


def _rows(gpu: GpuTime, name_gpu: bool) -> list[Row]:
    work = gpu.lane.activities
    parts = [(name, Intervals.of(of_kind(work, *kinds)), colour) for name, kinds, colour in _ROWS]
    parts = [part for part in parts if len(part[1])]
    parts.append(("idle", gpu.lane.period - Intervals.of(work), PALETTE[1]))
    prefix = f"{gpu.gpu.label}: " if name_gpu else ""
    return [(prefix + name, when, colour, percent(when.total, gpu.span)) for name, when, colour in parts]


def _draw(axes: Axes, run: Breakdown, rows: Sequence[Row]) -> float:
    """A column's height is the share of its time that is filled, so a million kernels draw like ten."""
    first, last = run.period.starts[0], run.period.ends[-1]
    edges = np.unique(first + np.linspace(0, last - first, _COLUMNS + 1).round().astype("i8"))
    unit, scale = ("s", 1e9) if last >= 2e9 else ("ms", 1e6) if last >= 2e6 else ("µs", 1e3)
    for index, (_, when, colour, _) in enumerate(rows):
        filled = np.diff(when.before(edges)) / np.diff(edges)
        height = np.where(filled > 0, np.maximum(filled, 0.06), 0)  # a brief event stays visible
        floor = index + 0.4
        tops = floor - 0.8 * np.append(height, 0)
        axes.fill_between(edges / scale, floor, tops, step="post", color=colour, linewidth=0)
        axes.axhline(floor, color="#dddddd", linewidth=0.6, zorder=0)
    _label_rows(axes, [row[0] for row in rows], [row[3] for row in rows])
    axes.set_xlim(first / scale, last / scale)
    axes.ticklabel_format(axis="x", useOffset=False, style="plain")
    axes.set_xlabel(f"time in the trace ({unit})", fontsize=9)
    return scale


def pareto_chart(kernels: Operations, title: str) -> bytes:
    """`kernels` come longest first."""
    total, shown, few = kernels.total_ns, kernels[:_MOST_KERNELS], kernels.pareto_count
    labels = distinct_names([op.name for op in shown], 56)
    times = [op.total_ns for op in shown]
    colours = [PALETTE[0] if index < few else PALETTE[7] for index in range(len(shown))]
    if rest := kernels[_MOST_KERNELS:]:
        labels.append(counted(len(rest), "other kernel"))
        times.append(total - sum(times))
        colours.append("#cccccc")
    shares, places = 100 * np.array(times) / total, np.arange(len(times))
    figure, (axes,) = _stacked_axes([len(times)], labels, 1.45)
    axes.barh(places, shares, color=colours, height=0.7)
    axes.plot(np.cumsum(shares), places, color=PALETTE[1], marker="o", markersize=4)
    axes.axvline(100 * PARETO_SHARE, color=GREY, linestyle="--", linewidth=1)
    _label_rows(axes, labels, [f"{duration(ns)}  ({percent(ns, total)})" for ns in times])
    axes.set(xlim=(0, 103), xlabel="share of the kernel time (%), and its running total")
    verb = "makes" if few == 1 else "make"
    axes.set_title(
        f"{shorten(title, 40)}: {few} of {counted(len(kernels), 'kernel')} {verb} 80%", fontsize=11
    )
    return to_png(figure)
