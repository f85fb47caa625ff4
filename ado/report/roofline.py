"""The roofline picture, with the path that an audit has taken so far."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from ado.analysis.roofline import Placement, bytes_of, flops_of, memory_level, place
from ado.model.profile import Roofs
from ado.model.record import AuditRecord, RunRecord
from ado.model.vocabulary import metric
from ado.report import story
from ado.report.figure import DECISION_COLOURS, GREY, PALETTE, layered_png, new_figure
from ado.system.text import shorten
from ado.system.units import format_number

Placed = list[tuple[RunRecord, Placement]]

_LEVEL_COLOURS = {"dram": "#222222", "l3": PALETTE[3], "l2": PALETTE[5], "l1": PALETTE[4]}
_MOST_POINTS = 14
_MOST_ROOFS = 5
_USUAL_ROOFS = ("fp64", "fp32", "tensor_tf32", "tensor_fp16")
_LINE_HEIGHT = 0.052  # of a label, as a share of the axes


def audit_png(audit: AuditRecord) -> bytes | None:
    best = audit.best
    path = [run for run in audit.runs if run is not best and (run.decision or run.yardstick)]
    return roofline_png([*path, *filter(None, [best])], f"Audit {audit.name}")


def roofline_png(path: Sequence[RunRecord], title: str | None = None) -> bytes | None:
    """The last run is the subject. None where no run can be placed."""
    placed = [(run, placement) for run in path if run.status == "ok" and (placement := place(run.profile))]
    if not placed:
        return None
    placed = placed if len(placed) <= _MOST_POINTS else [placed[0], *placed[1 - _MOST_POINTS :]]
    run, placement = placed[-1]
    readings = {
        "Time": run.profile.metrics.time(),
        "FLOPs": flops_of(run.profile),
        "bytes": bytes_of(run.profile),
    }
    origins = [f"{name} {reading.origin}" for name, reading in readings.items() if reading and reading.value]
    assert run.profile.roofs
    captions = (shorten(title or run.title, 80), f"{', '.join(origins)}, roofs {run.profile.roofs.origin}.")
    if placement.flops:
        return _roofline([pair for pair in placed if pair[1].flops], run.profile.roofs, captions)
    return _bandwidth(placed, captions)


def _new_axes(captions: tuple[str, str], box: tuple[float, float, float, float]) -> tuple[Figure, Axes]:
    figure = new_figure(8.4, 5.4, layout=None)
    figure.text(0.02, 0.955, captions[0], size=12, weight="bold")
    figure.text(0.02, 0.015, captions[1], size=9, color="#444444")
    return figure, figure.add_axes(box)


def _draw_setting(axes: Axes, run: RunRecord) -> None:
    axes.text(
        0.02,
        0.918,
        shorten(story.setting(run.model_copy(update={"sizes": []})), 105),
        size=9.5,
        transform=axes.figure.transFigure,
    )


def _roofline(placed: Placed, roofs: Roofs, captions: tuple[str, str]) -> bytes:
    run, last = placed[-1]
    used = frozenset(run.profile.precision for run, _ in placed)
    if len(roofs.tflops) > _MOST_ROOFS:
        counted = {name for name in roofs.tflops if run.profile.metrics.get(metric(f"flops.{name}"))}
        shown = used | counted | set(_USUAL_ROOFS)
        roofs = roofs.model_copy(update={"tflops": {k: v for k, v in roofs.tflops.items() if k in shown}})
    traffic = {level: run.profile.metrics.find(metric(f"{level}.bytes")) for level in ("l2", "l1")}
    caches = {
        level: last.flops / t.value for level, t in traffic.items() if level in roofs.gbps and t and t.value
    }
    xs = [*caches.values(), *(x for _, p in placed for x in (p.intensity, p.ridge))]
    left = _rounded(min(min(xs) / 4, 1e3 * last.peak_tflops / max(roofs.gbps.values()) / 2), math.floor)
    # The labels take the right two fifths.
    right = max(max(xs) * 3, left * (max(p.intensity for _, p in placed) / left) ** (1 / 0.55))
    bottom = _rounded(min(min(p.tflops, p.peak_tflops) for _, p in placed) / 3, math.floor)
    limits = (
        left,
        _rounded(right, math.ceil),
        bottom,
        _rounded(max(*roofs.tflops.values(), last.tflops) * 2, math.ceil),
    )

    def front(axes: Axes) -> None:
        for level, intensity in caches.items():
            axes.plot(intensity, last.tflops, "D", ms=6, mfc="white", color=_LEVEL_COLOURS[level])
        _draw_path(axes, placed)
        _draw_setting(axes, run)

    arguments = (captions, limits, roofs.model_dump_json(), used, memory_level(run.profile), (*caches,))
    return layered_png(_roofs, arguments, front)


def _rounded(limit: float, to_whole: Callable[[float], int]) -> float:
    """To a third of a decade, so that a sweep's runs share their axes."""
    return float(10 ** (to_whole(3 * math.log10(limit)) / 3))


def _roofs(
    captions: tuple[str, str],
    limits: Sequence[float],
    as_json: str,
    used: Collection[str],
    bound: str,
    caches: Collection[str],
) -> Figure:
    figure, axes = _new_axes(captions, (0.09, 0.2, 0.73, 0.68))
    roofs, left = Roofs.model_validate_json(as_json), limits[0]
    peak = max(roofs.tflops.values())
    axes.set(xscale="log", yscale="log", xlim=limits[:2], ylim=limits[2:])
    axes.set(xlabel="Arithmetic intensity (FLOP per byte)", ylabel="TFLOP/s")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(numticks=9))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())
    axes.grid(color="#eeeeee")
    for level, gbps in sorted(roofs.gbps.items(), key=lambda item: -item[1]):
        colour, label = _LEVEL_COLOURS.get(level, GREY), f"{level.upper()} {format_number(gbps)} GB/s"
        axes.plot(
            [left, 1e3 * peak / gbps],
            [left * gbps / 1e3, peak],
            lw=1 + (level == bound),
            label=label,
            color=colour,
        )
        if level in caches:
            axes.plot([], [], "D", ms=6, mfc="white", label=f"at {level.upper()}", color=colour)
    _draw_compute_roofs(axes, roofs, used)
    spacing: dict[str, Any] = {"handlelength": 1.3, "columnspacing": 1.1, "handletextpad": 0.4}
    axes.legend(
        loc="upper left", bbox_to_anchor=(-0.11, -0.135), ncols=7, fontsize=8.5, frameon=False, **spacing
    )
    return figure


def _draw_compute_roofs(axes: Axes, roofs: Roofs, used: Collection[str]) -> None:
    by_peak: dict[str, list[str]] = {}
    for name, peak in sorted(roofs.tflops.items(), key=lambda item: (item[1], item[0] not in used)):
        if peak > axes.get_ylim()[0]:
            by_peak.setdefault(format_number(peak), []).append(name)
    peaks = [roofs.tflops[names[0]] for names in by_peak.values()]
    for (figure, names), peak, height in zip(by_peak.items(), peaks, _spread(axes, peaks), strict=True):
        colour, width = ("#222222", 2) if names[0] in used else ("#aaaaaa", 0.8)
        start = 1e3 * peak / max(roofs.gbps.values())
        axes.plot([start, axes.get_xlim()[1]], [peak, peak], color=colour, lw=width)
        # Precisions with one peak share a line; the first of them names it.
        text = f"{names[0]} {figure}"
        ink = "#222222" if names[0] in used else GREY
        axes.text(1.015, height, text, transform=axes.transAxes, va="center", size=9, color=ink)


def _draw_path(axes: Axes, placed: Placed) -> None:
    kept = [p for run, p in placed if run.decision in ("baseline", "kept")]
    axes.plot([p.intensity for p in kept], [p.tflops for p in kept], color=DECISION_COLOURS["kept"], lw=1.2)
    ordered = sorted(placed, key=lambda pair: pair[1].tflops)
    left, right = axes.get_xlim()
    beside = math.log(max(p.intensity for _, p in placed) / left) / math.log(right / left) + 0.045
    for (run, point), height in zip(ordered, _spread(axes, [p.tflops for _, p in ordered]), strict=True):
        colour = _colour(run)
        marker = "X" if run.decision == "rejected" else "*" if run.yardstick else "o"
        share = f"{point.pct_of_roof:.{int(point.pct_of_roof < 10)}f}% of roof"
        outcome = f", {run.decision}" if run.decision in ("rejected", "undecided") else ""
        size, layer = (12, 2) if run.yardstick else (10, 2) if marker == "X" else (7.5, 3)
        axes.plot(point.intensity, point.tflops, marker, ms=size, zorder=layer, color=colour, mec="white")
        axes.annotate(
            f"{shorten(run.label, 18)}, {share}{outcome}",
            (point.intensity, point.tflops),
            (beside, height),
            textcoords="axes fraction",
            va="center",
            size=9,
            bbox={"fc": "white", "ec": "none", "pad": 1},
            arrowprops={"arrowstyle": "-", "color": colour, "lw": 0.6, "relpos": (0, 0.5), "patchA": None},
        )


def _spread(axes: Axes, ascending: Sequence[float]) -> list[float]:
    """A height for each value's label, as a share of the axes: near its value and clear of the others."""
    bottom, top = axes.get_ylim()
    heights = [math.log(value / bottom) / math.log(top / bottom) for value in ascending]
    for index in range(1, len(heights)):
        heights[index] = max(heights[index], heights[index - 1] + _LINE_HEIGHT)
    ceiling = 0.98
    for index in reversed(range(len(heights))):
        heights[index] = min(heights[index], ceiling)
        ceiling = heights[index] - _LINE_HEIGHT
    return heights


def _colour(run: RunRecord) -> str:
    return DECISION_COLOURS.get(run.decision or "", GREY if run.yardstick else PALETTE[0])


def _bandwidth(placed: Placed, captions: tuple[str, str]) -> bytes:
    """A kernel that only moves data has no intensity, so its one roof is bandwidth."""
    run, last = placed[-1]
    rates = [p.bytes / p.time_us / 1e3 for _, p in placed]
    labels = [
        f"{format_number(rate)} GB/s, {p.pct_of_roof:.0f}%"
        for rate, (_, p) in zip(rates, placed, strict=True)
    ]

    def front(axes: Axes) -> None:
        bars = axes.barh(range(len(placed)), rates, color=[_colour(run) for run, _ in placed], height=0.55)
        axes.bar_label(bars, labels, padding=4, size=9, bbox={"fc": "white", "ec": "none", "pad": 1})
        _draw_setting(axes, run)

    names = tuple(shorten(run.label, 22) for run, _ in placed)
    arguments = (captions, names, memory_level(run.profile), last.peak_gbps, max(last.peak_gbps, *rates))
    return layered_png(_bandwidth_roof, arguments, front)


def _bandwidth_roof(
    captions: tuple[str, str], names: Sequence[str], level: str, peak: float, most: float
) -> Figure:
    figure, axes = _new_axes(captions, (0.24, 0.16, 0.72, 0.71))
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, 1.3 * most), ylim=(max(len(names), 3) - 0.4, -0.9), xlabel="GB/s")
    axes.axvline(peak, color="#222222", lw=2)
    roof = f"{level.upper()} roof, {format_number(peak)} GB/s "
    axes.text(peak, 0.99, roof, transform=axes.get_xaxis_transform(), ha="right", va="top", size=9)
    return figure
