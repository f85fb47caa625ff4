"""The plot that ends a sweep."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle, product
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ado.model.metrics import TIMED_METRICS, Reading
from ado.model.record import RunRecord
from ado.model.vocabulary import Key
from ado.report import ranking
from ado.report.figure import GREY, PALETTE, new_figure, to_png
from ado.report.tables import at_size, times_of
from ado.system.text import shorten
from ado.system.units import format_metric, format_size, format_speedup, size_labels

_MOST_BARS = 24
_MOST_LINES = 16


def sweep_png(runs: Sequence[RunRecord], x: str | None = None, y: Sequence[str] = ()) -> bytes | None:
    """Lines over the size or param that varies most, or bars where no number varies."""
    good = _at_each_size([run for run in runs if run.status == "ok" and run.time()])
    if not good:
        return None
    if x is None and len({repr(run.timed_sizes) for run in runs}) == 1 and runs[0].sizes and not y:
        leaders = ranking.ranked(runs)[:_MOST_LINES]
        varied = [key for key in _varied(runs) if not key.startswith("size.")]
        return sizes_png(leaders, ranking.setting(runs[0]), lambda run: _label(run, varied))
    x = x or _most_varied(good)
    panels = [name for name in y if any(_reading(run, name) for run in good)] or ["time"]
    # Short and long kernels are drawn by one kind of time.
    if {time.name for run in good if (time := run.profile.metrics.time())} == set(TIMED_METRICS):
        panels = ["time.p50_us" if name == "time" else name for name in panels]
    if x is None or not any(x in _coordinates(run) for run in good):
        figure = new_figure(8.4, 1.3 + 0.32 * min(len(good), _MOST_BARS))
        for index, name in enumerate(panels, start=1):
            _draw_bars(figure.add_subplot(1, len(panels), index), good, name, labelled=index == 1)
    else:
        figure = new_figure(8.4, 1.6 + 2.7 * len(panels))
        for index, name in enumerate(panels, start=1):
            _draw_lines(figure.add_subplot(len(panels), 1, index), good, x, name)
        handles, labels = figure.axes[0].get_legend_handles_labels()
        columns = max(1, 90 // (max(map(len, labels), default=0) + 8))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    shared = {key: value for key, value in _coordinates(good[0]).items() if key not in _varied(good)}
    named = [str(shared.get(key, "")) for key in ("kernel", "runner", "device")]
    sizes = format_size({key[5:]: value for key, value in shared.items() if key.startswith("size.")})
    figure.suptitle(
        shorten(", ".join(filter(None, [*named, sizes])), 80), x=0.02, ha="left", size=12, weight="bold"
    )
    return to_png(figure)


def _at_each_size(runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Without the params that follow from the size, which would break each line into points."""
    parts = [own for run in runs for own in run.by_size()]
    values: dict[tuple[str, str, str], set[object]] = {}
    for own in parts:
        for name, value in own.params.items():
            values.setdefault((name, own.variant, format_size(own.size)), set()).add(value)
    swept = {name for (name, _, _), found in values.items() if len(found) > 1}
    return [
        own.model_copy(update={"params": {k: v for k, v in own.params.items() if k in swept}})
        for own in parts
    ]


def sizes_png(
    runs: Sequence[RunRecord], title: str, name: Callable[[RunRecord], str] = attrgetter("label")
) -> bytes | None:
    """A line for each run, across the sizes that it shares with the last."""
    runs = [run for run in runs if run.status == "ok" and run.sizes]
    runs = [run for run in runs if run.timed_sizes == runs[-1].timed_sizes][-_MOST_LINES:]
    times = [times_of(at_size(runs, size)) for size in runs[-1].timed_sizes] if runs else []
    if not (known := [time for column in times for time in column if time]):
        return None
    figure = new_figure(8.4, 6.4 if len(runs) > 1 else 4.2)
    panels = list(figure.subplots(min(len(runs), 2), sharex=True, squeeze=False)[:, 0])
    values = np.array([[time.value if time else math.nan for time in column] for column in times]).T
    # The sizes' times may be decades apart, which hides what separates the runs.
    behind = values / np.nanmin(values, axis=0)
    for index, (style, colour) in zip(range(len(runs)), product(("o-", "s--"), PALETTE), strict=False):
        for axes, lines in zip(panels, (values, behind), strict=False):
            axes.plot(lines[index], style, color=colour, ms=5, label=shorten(name(runs[index]), 36))
            axes.grid(color="#eeeeee")
    labels = [label.replace(" ", "\n") for label in size_labels(runs[-1].timed_sizes)]
    panels[-1].set_xticks(range(len(times)), labels)
    _scale_values(panels[0], [time.value for time in known], known[0].name, widest=4)
    panels[0].set_ylabel(_axis_title(known))
    for axes in panels[1:]:
        axes.set(ylabel="time over the best", yscale="log" if np.nanmax(behind) > 10 else "linear")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_speedup(value)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(handles=panels[0].lines, loc="outside right center", frameon=False, fontsize=9)
    figure.suptitle(shorten(title, 80), x=0.02, ha="left", size=12, weight="bold")
    return to_png(figure)


def _scale_values(axes: Axes, values: Sequence[float], name: str, widest: float = 20) -> None:
    """Linear, unless the largest is `widest` times the smallest."""
    if min(values) > 0 and max(values) / min(values) >= widest and not name.endswith("_pct"):
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(NullFormatter())
        if max(values) / min(values) < 100:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    else:
        axes.set_ylim(0, 1.1 * max(values) or 1)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_metric(name, value)))


def _coordinates(run: RunRecord) -> dict[str, object]:
    named = {key: getattr(run, key) for key in ("kernel", "variant", "runner", "device", "cache")}
    return named | run.coordinates


def _varied(runs: Sequence[RunRecord]) -> dict[str, set[object]]:
    """The values of each key that was swept. A param counts only where it varies within one variant."""
    values: dict[tuple[str, str], set[object]] = {}
    for run in runs:
        for key, value in _coordinates(run).items():
            values.setdefault((key, run.variant if key.startswith("params.") else ""), set()).add(value)
    return {key: found for (key, _), found in values.items() if len(found) > 1}


def _most_varied(runs: Sequence[RunRecord]) -> str | None:
    numeric = {
        key: found for key, found in _varied(runs).items() if all(_is_number(value) for value in found)
    }
    return max(numeric, key=lambda key: (key.startswith("size."), len(numeric[key])), default=None)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _label(run: RunRecord, varied: Sequence[str]) -> str:
    coordinates = _coordinates(run)
    present = {key: coordinates[key] for key in varied if key in coordinates}
    parts = [
        f"{key.partition('.')[2]}={value}" if "." in key else str(value) for key, value in present.items()
    ]
    return shorten(" ".join(parts) or run.variant, 48)


def _reading(run: RunRecord, name: str) -> Reading | None:
    return run.profile.metrics.time() if name == "time" else run.profile.metrics.find(Key(name))


def _axis_title(readings: Sequence[Reading]) -> str:
    return "\n".join(dict.fromkeys(f"{reading.name} ({reading.origin})" for reading in readings))


def _draw_lines(axes: Axes, runs: Sequence[RunRecord], x: str, name: str) -> None:
    others = [key for key in _varied(runs) if key != x]
    lines: dict[str, list[tuple[float, Reading, RunRecord]]] = {}
    levels = {}
    for run in runs:
        position, reading = _coordinates(run).get(x), _reading(run, name)
        if reading and isinstance(position, int | float):
            lines.setdefault(_label(run, others), []).append((position, reading, run))
        elif reading:
            levels[_label(run, others)] = reading.value
    styles = cycle(product(("o-", "s--"), PALETTE))
    for (label, points), (style, colour) in zip(list(lines.items())[:_MOST_LINES], styles, strict=False):
        points.sort(key=lambda point: point[0])
        axes.plot(
            [p[0] for p in points], [p[1].value for p in points], style, color=colour, label=label, ms=5
        )
    # A variant that lacks the swept param is one level across it.
    for (label, value), (_, colour) in zip(levels.items(), styles, strict=False):
        axes.axhline(value, color=colour, ls=":", label=label)
    everything = [point for points in lines.values() for point in points]
    positions = sorted({point[0] for point in everything})
    values = [*(point[1].value for point in everything), *levels.values()]
    if not positions:
        return
    if positions[0] > 0 and positions[-1] / positions[0] >= 8:
        axes.set_xscale("log")
        axes.set_xticks([], minor=True)
    ticks = positions[:: math.ceil(len(positions) / 10)]
    axes.set_xticks(ticks, [f"{tick:,}" if abs(tick) < 1e6 else f"{tick:.3g}" for tick in ticks])
    _scale_values(axes, values, everything[0][1].name)
    axes.set(xlabel=x, ylabel=_axis_title([point[1] for point in everything]))
    axes.grid(color="#eeeeee")
    if len(lines) > _MOST_LINES:
        axes.set_title(f"The first {_MOST_LINES} of {len(lines)} series", size=9, loc="right")
    if name == "time" or name.endswith("time_us"):
        _mark_advice(axes, next(iter(lines.values())))


def _mark_advice(axes: Axes, points: Sequence[tuple[float, Reading, RunRecord]]) -> None:
    """Show where the data stops fitting in cache, since the advice changes there."""
    resident = [any(f.id == "cache_resident" for f in run.diagnosis.findings) for _, _, run in points]
    if resident[0] and not resident[-1]:
        index = resident.index(False)
        edge = math.sqrt(abs(points[index - 1][0] * points[index][0]))
        axes.axvline(edge, color=GREY, ls=":")
        for text, side in (("cache-resident ", "right"), (f" {points[-1][2].diagnosis.bound}-bound", "left")):
            axes.text(edge, 1.01, text, transform=axes.get_xaxis_transform(), ha=side, va="bottom", size=9)


def _draw_bars(axes: Axes, runs: Sequence[RunRecord], name: str, labelled: bool) -> None:
    ranked = [run for group in ranking.rankings(runs).values() for run in group][:_MOST_BARS]
    readings = [_reading(run, name) for run in ranked]
    values = [reading.value if reading else 0 for reading in readings]
    bars = axes.barh(range(len(ranked)), values, color=PALETTE[0], height=0.6)
    axes.bar_label(bars, [format_metric(r.name, r.value) if r else "" for r in readings], padding=3, size=9)
    axes.set_yticks(
        range(len(ranked)), [_label(run, list(_varied(runs))) if labelled else "" for run in ranked]
    )
    axes.set(xlim=(0, 1.2 * max(values) or 1), xticks=[], xlabel=_axis_title([r for r in readings if r]))
    axes.invert_yaxis()
