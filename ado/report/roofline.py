"""The roofline picture, with the path that an audit has taken so far."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from ado.analysis.roofline import Placement, bytes_of, flops_of, memory_level, place
from ado.model.profile import Roofs
from ado.model.record import KEPT, AuditRecord, RunRecord
from ado.model.vocabulary import metric
from ado.report import story
from ado.report.figure import DECISION_COLOURS, GREY, PALETTE, layered_png, new_figure
from ado.system.text import shorten
from ado.system.units import format_number

Placed = list[tuple[RunRecord, Placement]]

_INK, _FAINT = "#222222", "#bbbbbb"
_LEVEL_COLOURS = {"dram": _INK, "l3": PALETTE[3], "l2": PALETTE[5], "l1": PALETTE[4]}
_MOST_POINTS = 22
_MOST_ROOFS = 4
_MOST_ROWS = 18  # roofs that no run is under get no label beyond this
_LEADER: dict[str, Any] = {"lw": 0.5, "alpha": 0.6}
_USUAL_ROOFS = ("fp32", "tensor_fp16", "fp64")
# As shares of the axes: a label's height, where its name starts, and where its rate and its share end.
_ROW_HEIGHT = 0.04
_COLUMNS = (1.165, 1.885, 2.04)


@dataclass(frozen=True)
class _Row:
    """The label of a run, or with no marker, of a compute roof."""

    tflops: float
    name: str
    share: str
    colour: str
    marker: tuple[str, float] | None = None
    is_bold: bool = False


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
    captions = (shorten(title or run.title, 80), f"{', '.join(origins)}.")
    if placement.flops:
        return _roofline([pair for pair in placed if pair[1].flops], run.profile.roofs, captions)
    return _bandwidth(placed, run.profile.roofs, captions)


def _new_axes(
    captions: tuple[str, str], left: float, width: float, below: float, tall: float
) -> tuple[Figure, Axes]:
    """`left` and `width` are shares of the figure; the axes' height and the room below them are in inches."""
    figure = new_figure(8.4, height := below + tall + 0.72, layout=None)
    figure.text(0.02, 1 - 0.25 / height, captions[0], size=12, weight="bold")
    figure.text(0.02, 0.09 / height, captions[1], size=8.5, color=GREY)
    return figure, figure.add_axes((left, below / height, width, tall / height))


def _draw_setting(axes: Axes, run: RunRecord) -> None:
    setting = shorten(story.setting(run.model_copy(update={"sizes": []})), 105)
    top = 1 - 44 / axes.figure.bbox.height
    axes.text(0.02, top, setting, size=9.5, transform=axes.figure.transFigure)


def _kinds(roofs: Roofs) -> list[tuple[str, Roofs, str]]:
    """The peaks, and what probes attained of them: a name, the rates and a style of line."""
    if roofs.attainable:
        return [("peak", roofs, "-"), ("attainable", roofs.attainable, "--")]
    return [("peak" if roofs.origin == "declared" else "roof", roofs, "-")]


def _roofline(placed: Placed, roofs: Roofs, captions: tuple[str, str]) -> bytes:
    run, last = placed[-1]
    used = frozenset(run.profile.precision for run, _ in placed)
    traffic = {level: run.profile.metrics.find(metric(f"{level}.bytes")) for level in ("l2", "l1")}
    caches = {
        level: last.flops / t.value for level, t in traffic.items() if level in roofs.gbps and t and t.value
    }
    bottom = _rounded(min(min(p.tflops, p.peak_tflops) for _, p in placed) / 1.5, math.floor)
    roofs = _worth_showing(roofs, run, used, bottom, room=_MOST_ROWS - len(placed))
    xs = [*caches.values(), *(x for _, p in placed for x in (p.intensity, p.ridge))]
    limits = (
        _rounded(min(min(xs) / 2, 1e3 * last.peak_tflops / max(roofs.gbps.values()) / 2), math.floor),
        _rounded(max(*xs, 1e3 * max(roofs.tflops.values()) / last.peak_gbps) * 1.5, math.ceil),
        bottom,
        _rounded(max(*roofs.tflops.values(), *(p.tflops for _, p in placed)) * 1.3, math.ceil),
    )

    def front(axes: Axes) -> None:
        for level, intensity in caches.items():
            axes.plot(intensity, last.tflops, "D", ms=5, mfc="white", color=_LEVEL_COLOURS[level])
        _draw_path(axes, placed)
        _draw_rows(axes, [*_run_rows(placed), *_roof_rows(roofs, used)])
        _draw_setting(axes, run)

    arguments = (captions, limits, roofs.model_dump_json(), used, memory_level(run.profile), (*caches,))
    return layered_png(_roofs, arguments, front)


def _worth_showing(roofs: Roofs, run: RunRecord, used: Collection[Any], bottom: float, room: int) -> Roofs:
    """The compute roofs that the runs are under, and as many others as the labels have room for."""
    counted = [name for name in roofs.tflops if run.profile.metrics.get(metric(f"flops.{name}"))]
    shown = {name: peak for name, peak in roofs.tflops.items() if name in used}
    reached = roofs.attainable.tflops if roofs.attainable else {}
    reached = {name: rate for name, rate in reached.items() if name in used and rate > bottom}
    for name in (*counted, *_USUAL_ROOFS):
        peak = roofs.tflops.get(name, 0)
        if (
            peak > bottom
            and peak not in shown.values()
            and len(shown) + len(reached) < min(room, _MOST_ROOFS)
        ):
            shown[name] = peak
    attainable = roofs.attainable and roofs.attainable.model_copy(update={"tflops": reached})
    return roofs.model_copy(update={"tflops": shown or roofs.tflops, "attainable": attainable})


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
    figure, axes = _new_axes(captions, 0.088, 0.44, below=1.28, tall=4)
    peaks, (left, right) = Roofs.model_validate_json(as_json), limits[:2]
    axes.set(xscale="log", yscale="log", xlim=limits[:2], ylim=limits[2:])
    axes.set(xlabel="Arithmetic intensity (FLOP per byte)", ylabel="TFLOP/s")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(numticks=7))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())
    axes.grid(color="#eaeaea")
    for level in sorted(peaks.gbps, key=peaks.gbps.__getitem__):
        colour = _LEVEL_COLOURS.get(level, GREY)
        for kind, roofs, style in _kinds(peaks):
            if gbps := roofs.gbps.get(level):
                top = max((roofs.tflops or peaks.tflops).values())
                label = f"{level.upper()} {kind} {format_number(gbps)} GB/s ({roofs.origin})"
                width = 1.7 if level == bound and roofs is peaks else 1
                line = [left, 1e3 * top / gbps], [left * gbps / 1e3, top]
                axes.plot(*line, style, lw=width, label=label, color=colour)
        if level in caches:
            axes.plot(
                [],
                [],
                "D",
                ms=5,
                mfc="white",
                label=f"the run in bold, by {level.upper()} bytes",
                color=colour,
            )
    for _, roofs, style in _kinds(peaks):
        for name, rate in roofs.tflops.items():
            colour, width = (_INK, 1.7 if roofs is peaks else 1) if name in used else (_FAINT, 0.8)
            axes.plot(
                [1e3 * rate / max(peaks.gbps.values()), right], [rate, rate], style, color=colour, lw=width
            )
    figure.legend(
        loc="upper left", bbox_to_anchor=(0.01, 0.13), ncols=3, fontsize=8, frameon=False, columnspacing=1.2
    )
    for x, heading in zip(_COLUMNS[1:], ("TFLOP/s", f"of {_kinds(peaks)[0][0]}"), strict=True):
        axes.text(x, 1.02, heading, transform=axes.transAxes, ha="right", size=8.5, color=GREY)
    return figure


def _draw_path(axes: Axes, placed: Placed) -> None:
    kept = [p for run, p in placed if run.decision in KEPT]
    axes.plot([p.intensity for p in kept], [p.tflops for p in kept], color=DECISION_COLOURS["kept"], lw=1)
    for run, point in placed:
        colour, (marker, size) = _colour(run), _marker(run)
        axes.plot([point.intensity, axes.get_xlim()[1]], [point.tflops] * 2, color=colour, **_LEADER)
        layer = 4 if run is placed[-1][0] else 3 if marker == "o" else 2.5
        axes.plot(
            point.intensity, point.tflops, marker, ms=size, zorder=layer, color=colour, mec="white", mew=0.6
        )


def _run_rows(placed: Placed) -> Iterator[_Row]:
    for run, point in placed:
        role = run.decision if run.decision in ("rejected", "undecided") else "yardstick" * run.yardstick
        name = shorten(run.label, 20) + f", {role}" if role else shorten(run.label, 30)
        share = f"{point.pct_of_roof:.{int(point.pct_of_roof < 10)}f}%"
        yield _Row(point.tflops, name, share, _colour(run), _marker(run), is_bold=run is placed[-1][0])


def _roof_rows(peaks: Roofs, used: Collection[Any]) -> Iterator[_Row]:
    for kind, roofs, _ in _kinds(peaks):
        for name, rate in roofs.tflops.items():
            yield _Row(rate, f"{name} {kind} ({roofs.origin})", "", _INK if name in used else _FAINT)


def _draw_rows(axes: Axes, rows: Sequence[_Row]) -> None:
    """Beside the plot and in order of speed, so that no label or leader meets another."""
    rows, (bottom, top) = sorted(rows, key=lambda row: row.tflops), axes.get_ylim()
    heights = [math.log(row.tflops / bottom) / math.log(top / bottom) for row in rows]
    beside: dict[str, Any] = {"transform": axes.transAxes, "clip_on": False}
    for row, height, moved in zip(rows, heights, _spread(heights), strict=True):
        tail = [1, 1.11, 1.135 if row.marker else _COLUMNS[0] - 0.015], [height, moved, moved]
        axes.plot(*tail, color=row.colour, **(_LEADER if row.marker else {"lw": 0.8}), **beside)
        if row.marker:
            axes.plot(1.135, moved, row.marker[0], ms=row.marker[1], color=row.colour, mec="white", **beside)
        cells = zip(_COLUMNS, (row.name, format_number(row.tflops), row.share), strict=True)
        font = {**beside, "weight": 700 if row.is_bold else 400}
        font["style"] = "normal" if row.marker else "italic"
        for x, text in cells:
            side, ink = "left" if x == _COLUMNS[0] else "right", GREY if row.colour == _FAINT else _INK
            axes.text(x, moved, text, ha=side, va="center_baseline", size=8.5, color=ink, **font)


def _spread(ascending: Sequence[float]) -> list[float]:
    """A height for each label, as a share of the axes: near its own and clear of the others."""
    heights = list(ascending)
    for index in range(1, len(heights)):
        heights[index] = max(heights[index], heights[index - 1] + _ROW_HEIGHT)
    ceiling = 0.985
    for index in reversed(range(len(heights))):
        heights[index] = min(heights[index], ceiling)
        ceiling = heights[index] - _ROW_HEIGHT
    return heights


def _marker(run: RunRecord) -> tuple[str, float]:
    return ("X", 8) if run.decision == "rejected" else ("*", 12) if run.yardstick else ("o", 6.5)


def _colour(run: RunRecord) -> str:
    return DECISION_COLOURS.get(run.decision or "", GREY if run.yardstick else PALETTE[0])


def _bandwidth(placed: Placed, roofs: Roofs, captions: tuple[str, str]) -> bytes:
    """A kernel that only moves data has no intensity, so its one roof is bandwidth."""
    run, last = placed[-1]
    placed = sorted(placed, key=lambda pair: (pair[0].iteration is None, pair[0].iteration))
    rates = [p.gbps for _, p in placed]
    labels = [
        f"{format_number(rate)} GB/s, {p.pct_of_roof:.0f}%"
        for rate, (_, p) in zip(rates, placed, strict=True)
    ]

    def front(axes: Axes) -> None:
        axes.barh(range(len(placed)), rates, color=[_colour(run) for run, _ in placed], height=0.55)
        for index, label in enumerate(labels):
            axes.text(1.01, index, label, transform=axes.get_yaxis_transform(), va="center_baseline", size=9)
        _draw_setting(axes, run)

    names = tuple(shorten(run.label, 22) for run, _ in placed)
    arguments = (
        captions,
        names,
        memory_level(run.profile),
        roofs.model_dump_json(),
        max(last.peak_gbps, *rates),
    )
    return layered_png(_bandwidth_roof, arguments, front)


def _bandwidth_roof(
    captions: tuple[str, str], names: Sequence[str], level: str, as_json: str, most: float
) -> Figure:
    figure, axes = _new_axes(captions, 0.24, 0.59, below=1.05, tall=0.28 * len(names) + 0.2)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, 1.02 * most), ylim=(len(names) - 0.4, -0.6), xlabel="GB/s")
    for kind, roofs, style in _kinds(Roofs.model_validate_json(as_json)):
        if gbps := roofs.gbps.get(level):
            label = f"{level.upper()} {kind} {format_number(gbps)} GB/s ({roofs.origin})"
            axes.axvline(gbps, color=_INK, ls=style, lw=1.7 if style == "-" else 1, label=label)
    figure.legend(
        loc="lower left", bbox_to_anchor=(0.01, 20 / figure.bbox.height), ncols=2, fontsize=8.5, frameon=False
    )
    return figure
