"""Results in the terminal."""

import re
import sys
import textwrap
from collections.abc import Sequence

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.text import Text

from ado.model.record import AuditRecord, Comparison, RunRecord
from ado.report import ranking, story, tables
from ado.system.text import shorten, visible
from ado.system.units import format_size

# Wide where there is no terminal, so that a log keeps its rows whole.
console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160)

_WIDEST = 70
_NARROWEST_WRAP = 24  # holds any finding's name
_GAP = 2
_STYLES = {
    **dict.fromkeys(("kept", "faster", "ok"), "green"),
    **dict.fromkeys(("rejected", "slower", "wrong", "failed", "timeout", "killed"), "red"),
    **dict.fromkeys(("undecided", "inconclusive", "skipped"), "yellow"),
}


def plain(text: str, style: str = "") -> Text:
    return Text(visible(text), style)


def say(text: str = "", style: str = "", indent: int = 0) -> None:
    if indent:
        for line in text.splitlines():
            for row in textwrap.wrap(line, min(console.width, 120) - indent):
                say(" " * indent + row, style)
    else:
        console.print(plain(text, style), soft_wrap=True)


def show_table(table: tables.Table) -> None:
    if not table.rows:
        return
    if table.title:
        say(table.title, "bold")
    headings = [column.replace(" (", "\n(") for column in table.columns]
    widths = [
        max(map(cell_len, [*heading.split("\n"), *(row[index] for row in table.rows)]))
        for index, heading in enumerate(headings)
    ]
    for part in _fit_columns(widths, console.width):
        view = rich.table.Table(
            box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for index, width in part.items():
            numeric = all(re.match(r"-?\d|$", row[index]) for row in table.rows)
            justify: JustifyMethod = "right" if numeric else "left"
            view.add_column(plain(headings[index]), justify=justify, overflow="fold", width=width)
        for row in table.rows:
            view.add_row(*(plain(_cut(row[index]), _STYLES.get(row[index], "")) for index in part))
        console.print(view)
        say()


def show_run(run: RunRecord) -> None:
    say(
        " ".join(filter(None, (_cut(run.title), format_size(tables.fixed_params(run)), story.setting(run)))),
        "bold",
    )
    if run.status != "ok":
        say(f"{run.status}: {run.error}", _STYLES.get(run.status, ""))
    for table in (tables.metrics_table(run), *tables.detail_tables(run)):
        show_table(table)
    show_diagnosis(run)
    for note in run.profile.notes:
        say(note, "dim")
    _show_warnings([run])
    if run.iteration is not None:
        say(
            f"\nIteration {run.iteration} of {run.audit}: {run.decision}",
            _STYLES.get(run.decision or "", "bold"),
        )
    if run.comparison:
        show_comparison(run.comparison)
        for line in story.verdicts(run)[:-1]:
            say(line)
    if run.run_id:
        say(f"Run {run.run_id}", "dim")


def show_runs(runs: Sequence[RunRecord]) -> None:
    if len(runs) > 3:
        show_table(tables.runs_table("", runs))
        for note in runs[0].profile.notes:
            if all(note in run.profile.notes for run in runs):
                say(note, "dim")
        _show_warnings(runs)
        _show_problems(runs)
        return
    for run in runs:
        show_run(run)
        say()


def show_diagnosis(run: RunRecord) -> None:
    if run.diagnosis.summary:
        say(story.bound(run))
    for rank, finding in enumerate(run.diagnosis.findings[: story.TOP_FINDINGS], start=1):
        say(f"{rank}. {story.finding_heading(finding)}", "bold")
        say(f"{finding.evidence}\nFix: {finding.fix}", indent=3)
    if rest := run.diagnosis.findings[story.TOP_FINDINGS :]:
        say(f"Also: {', '.join(finding.id for finding in rest)}", "dim")


def show_comparison(comparison: Comparison) -> None:
    for table in tables.change_tables(comparison):
        show_table(table)
    say(story.verdict(comparison), _STYLES.get(comparison.verdict, ""))
    for line in story.outcome(comparison):
        say(line)
    for warning in comparison.warnings:
        say(warning, "yellow")


def show_sweep(runs: Sequence[RunRecord], metrics: Sequence[str]) -> None:
    for table in ranking.sweep_tables(runs, metrics):
        show_table(table)
    for caveat in ranking.caveats(runs):
        say(caveat, "yellow")
    _show_warnings(runs)
    _show_problems(runs)
    for run in runs:
        if run.iteration is not None:
            say(f"{run.variant} is iteration {run.iteration} of {run.audit}: {run.decision}", "bold")
            for line in story.verdicts(run):
                say(line)


def show_audit(audit: AuditRecord, hint: str = "") -> None:
    """It ends with the ratios to its yardsticks, after any `hint`."""
    first = audit.iterations[0] if audit.iterations else None
    say(f"Audit {audit.name}" + (f": {_cut(first.kernel)} {story.setting(first)}" if first else ""), "bold")
    table = tables.audit_table(audit)
    show_table(table)
    shown = {cell for row in table.rows for cell in row}
    steps: dict[str, list[str]] = {}
    for run in audit.iterations:
        warnings = step.warnings if (step := run.side_step or run.comparison) else []
        slower = (
            [f"{text}." for text in [story.slower_sizes(run.comparison)] if text] if run.comparison else []
        )
        told = " ".join(filter(None, (run.reason or run.hypothesis, *slower, *warnings)))
        if told and told not in shown:
            steps.setdefault(told, []).append(_cut(run.label))
    for told, labels in steps.items():
        say(f"{', '.join(labels)}: {told}")
    _show_warnings(audit.runs)
    _show_problems(audit.runs)
    for gap in audit.gaps:
        if gap.damage or gap.iteration is not None:
            say(gap.damage or f"Iteration {gap.iteration} ({gap.decision}) is deleted.", "yellow")
    say()
    say(story.audit_summary(audit), "bold")
    if audit.stop_reason:
        say(f"Stopped: {audit.stop_reason}")
    if audit.best:
        show_diagnosis(audit.best)
    for line in filter(None, (hint, *story.yardstick_lines(audit))):
        say(line, "bold")


def _show_warnings(runs: Sequence[RunRecord]) -> None:
    """One line for each kind of warning, however many runs have it."""
    kinds: dict[str, list[tuple[RunRecord, str]]] = {}
    for run in runs:
        for warning in run.profile.warnings + run.profile.disturbances:
            kinds.setdefault(warning.partition(":")[0], []).append((run, warning))
    for (run, warning), *more in kinds.values():
        who = f"{run.variant}: " if len(runs) > 1 else ""
        say(who + warning + (f" Likewise in {len(more)} more." if more else ""), "yellow")


def _show_problems(runs: Sequence[RunRecord]) -> None:
    skipped: dict[str | None, list[str]] = {}
    for run in runs:
        if run.status == "skipped":
            skipped.setdefault(run.error, []).append(run.variant)
    for reason, variants in skipped.items():
        say(f"skipped: {', '.join(dict.fromkeys(variants))}: {reason}", _STYLES["skipped"])
    for run in runs:
        if run.is_failure:
            point = format_size(tables.fixed_params(run)) if run.sizes or run.edge_sizes else story.point(run)
            say(
                f"{run.status}: {' '.join(filter(None, (run.variant, point)))}: {run.error}",
                _STYLES[run.status],
            )


def _cut(text: str) -> str:
    return shorten(text, 2 * _WIDEST)


def _fit_columns(widths: Sequence[int], room: int) -> list[dict[int, int]]:
    """A table's parts, each as widths by column, so that no number or short word is broken.

    Long texts wrap first. If that is not enough, the table goes on below, under its first column again.
    """
    caps = range(_WIDEST, _NARROWEST_WRAP, -1)
    cap = next((cap for cap in caps if _span([min(width, cap) for width in widths]) <= room), _NARROWEST_WRAP)
    first, *others = (min(width, cap) for width in widths)
    parts = [{0: first}]
    for index, width in enumerate(others, start=1):
        if len(parts[-1]) > 1 and _span([*parts[-1].values(), width]) > room:
            parts.append({0: first})
        parts[-1][index] = width
    return parts


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)
