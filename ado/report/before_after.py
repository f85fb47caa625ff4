"""The chart of what one step changed."""

import math

from ado.model.record import Comparison, RunRecord
from ado.report import tables
from ado.report.figure import DECISION_COLOURS, GREY, PALETTE, new_figure, to_png
from ado.system.text import shorten
from ado.system.units import format_metric, format_speedup

_MOST_PANELS = 6
# These restate the time, or say little as bars.
_NOT_CHARTED = ("time.p90_us", "time.p99_us", "time.cv", "roofline.headroom")


def before_after_png(before: RunRecord, after: RunRecord, comparison: Comparison) -> bytes | None:
    changes = [c for c in tables.headline_changes(comparison) if not c.metric.endswith(_NOT_CHARTED)]
    changes = changes[:_MOST_PANELS]
    if not changes:
        return None
    columns = min(len(changes), 3)
    rows = math.ceil(len(changes) / columns)
    height = 0.75 + 2.1 * rows
    figure = new_figure(8.4, height, layout=None)
    grid = figure.add_gridspec(
        rows, 3, left=0.03, right=0.98, top=1 - 1.05 / height, bottom=0.35 / height, hspace=0.6
    )
    for index, change in enumerate(changes):
        axes = figure.add_subplot(grid[index // columns, index % columns])
        values = (change.before, change.after)
        colours = [GREY, DECISION_COLOURS.get(after.decision or "", PALETTE[0])]
        bars = axes.bar(["before", "after"], values, color=colours, width=0.6)
        axes.bar_label(bars, [format_metric(change.metric, value) for value in values], padding=2, size=9)
        axes.set_title(f"{change.metric}\n({change.origin})", size=9.5)
        axes.set(yticks=[], ylim=(0, 1.25 * max(values) or 1))
        axes.spines["left"].set_visible(False)
    speedup = f", speedup {format_speedup(comparison.speedup)}" if comparison.speedup else ""
    title = f"{shorten(before.label, 24)} → {shorten(after.label, 24)}: {comparison.verdict}{speedup}"
    figure.text(0.02, 1 - 0.3 / height, title, size=12, weight="bold")
    return to_png(figure)
