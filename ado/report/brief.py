"""One run on one screen: its time against the roof and the yardstick, its findings, and a few metrics.

Each part has a rank, and the screen is filled in that order. What does not fit is left to `--verbose`.
"""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from rich.text import Text

from ado.analysis.roofline import binding_roof, place
from ado.model.metrics import Reading
from ado.model.record import AuditRecord, RunRecord
from ado.model.vocabulary import MODEL_PREFIX, Key, Metric
from ado.report import story, tables, terminal
from ado.report.terminal import STYLES, console, lines_of
from ado.system import progress
from ado.system.text import one_line, shorten
from ado.system.units import format_metric, format_time, size_labels

MOST_LINES = 25

_LOG_WIDTH = 80  # the narrowest window in which a log is likely to be read
_TABLE_ROWS, _MOST_TABLE_ROWS = 3, 10
_METRICS: tuple[Metric, ...] = (
    "time.cv", "convert.time_us", "timeline.busy_us", "timeline.kernel_count", "timeline.kernel_us",
    "timeline.memcpy_us", "dram.gbps", "sol.sm_pct", "sol.memory_pct", "occupancy.theoretical_pct",
    "launch.registers", "l2.hit_pct", "time.p99_us", "time.samples", "cpu.ipc", "cpu.samples",
)  # fmt: skip
# Notes that change what the result means, and notes that every run has.
_GRAVE_NOTES = (
    "The kernel has no reference",
    "The compiler warns",
    "The emulator gave no",
    "Start-up shrinks",
    "The tensor roof is derived",
)
_ROUTINE_NOTES = (
    "Emulated on",
    "Compiled for",
    "Also right at",
    "Timed ",
    "Counters are the",
    "Command:",
    "Exported by",
)


class Rank(IntEnum):
    ALWAYS = auto()
    WARNING = auto()
    TOP_FINDING = auto()
    HEADING = auto()
    METRICS = auto()
    BOUND = auto()
    OUTCOME = auto()
    TABLE = auto()
    SECOND_FINDING = auto()
    NOTE = auto()
    SPACE = auto()
    THIRD_FINDING = auto()
    MORE = auto()


class Part(NamedTuple):
    rank: Rank
    whole: list[Text]
    least: Sequence[Text] = ()  # what is printed if the whole has no room
    follows: bool = False  # it means nothing without the part before it


def show(run: RunRecord, yardsticks: Sequence[RunRecord] = (), last_line: str = "") -> None:
    """With what the command has printed so far, it takes `MOST_LINES`, unless errors alone take more."""
    parts = [
        Part(Rank.ALWAYS, lines_of(terminal.heading(run), "bold")),
        *_result(run, yardsticks),
        *_verdict(run),
        Part(Rank.SPACE, [Text()]),
        *_findings(run),
        Part(Rank.SPACE, [Text()] * bool(run.diagnosis.summary)),
        *_tables(run),
        *_metrics(run),
        *_remarks(run),
        Part(Rank.ALWAYS, lines_of(last_line, "dim")),
    ]
    shown = [part.whole if part.rank == Rank.ALWAYS else part.least for part in parts]
    room = MOST_LINES - _height([*map(Text, progress.lines_so_far())]) - sum(map(_height, shown))
    for index, part in sorted(enumerate(parts), key=lambda pair: pair[1].rank):
        if part.follows and not shown[index - 1]:
            continue
        if (more := _height(part.whole) - _height(shown[index])) <= max(room, 0):
            shown[index], room = part.whole, room - more
    for line in (line for lines in shown for line in lines):
        console.print(line, soft_wrap=True)


def _width() -> int:
    return console.width if console.is_terminal else _LOG_WIDTH


def _height(lines: Sequence[Text]) -> int:
    return sum(math.ceil(line.cell_len / _width()) or 1 for line in lines)


def _abridged(rank: Rank, text: str, style: str = "") -> Part:
    """A part that is never left out."""
    return Part(rank, lines_of(text, style), [Text(shorten(one_line(text), _width()), style)])


def _result(run: RunRecord, yardsticks: Sequence[RunRecord]) -> Iterator[Part]:
    if run.status != "ok":
        yield Part(Rank.ALWAYS, lines_of(tables.outcome(run), STYLES[run.status]))
        return
    if tables.time_of(run):
        yield Part(Rank.ALWAYS, lines_of(_time_and_roof(run), "bold"))
    if run.sizes:
        times = zip(size_labels(run.timed_sizes), map(tables.time_of, run.by_size()), strict=True)
        each = ", ".join(f"{format_time(time.value)} at {label}" for label, time in times if time)
        yield _abridged(Rank.HEADING, f"By size: {each}.")
    alone = run.model_copy(update={"decision": "baseline"})
    for line in story.yardstick_lines(AuditRecord(name="", iterations=[alone], others=list(yardsticks)))[-1:]:
        yield _abridged(Rank.HEADING, line, "bold")


def _time_and_roof(run: RunRecord) -> str:
    profile, time = run.profile, tables.time_of(run)
    assert time
    text = f"{tables.time_title(time.name)}: {tables.describe_time(run)}"
    share, placement = profile.metrics.find("roofline.pct_of_roof"), place(profile)
    if not (share and placement):
        return f"{text}."

    def figure(reading: Reading, what: str = "") -> str:
        origin = f" ({reading.origin})" * (reading.origin != time.origin)
        return format_metric(reading.name, reading.value) + what + origin

    roof = binding_roof(profile, placement)
    # `dram.gbps` is over ncu's own duration, and would not match the share.
    traffic = Reading("dram.gbps", placement.gbps, share.origin)
    rate = profile.metrics.find("compute.tflops") if placement.binding == "compute" else traffic
    figures = [figure(share, f" of the {roof} roof"), *([figure(rate)] if rate else [])]
    return f"{text}{'; at the largest,' if run.sizes else ','} {', '.join(figures)}."


def _verdict(run: RunRecord) -> Iterator[Part]:
    if run.iteration is not None:
        told = f"Iteration {run.iteration} of {run.audit}: {run.decision}."
        yield Part(Rank.ALWAYS, lines_of(told, STYLES.get(run.decision or "", "bold")))
    for line in story.verdicts(run):
        yield _abridged(Rank.HEADING, line)
    if comparison := run.comparison:
        yield from (_abridged(Rank.WARNING, warning, "yellow") for warning in comparison.warnings)
        if comparison.expectation:
            yield Part(Rank.OUTCOME, lines_of(comparison.expectation.summary))


def _findings(run: RunRecord) -> Iterator[Part]:
    findings = run.diagnosis.findings
    if run.diagnosis.summary:
        yield Part(Rank.BOUND if findings else Rank.TOP_FINDING, lines_of(story.bound(run)))
    ranks = (Rank.TOP_FINDING, Rank.SECOND_FINDING, Rank.THIRD_FINDING)
    for number, (finding, rank) in enumerate(zip(findings, ranks, strict=False), start=1):
        heading = f"{number}. {story.finding_heading(finding)}"
        if number == len(ranks) and (rest := findings[number:]):
            heading += f". Also: {', '.join(dict.fromkeys(other.id for other in rest))}"
        yield _abridged(Rank.HEADING, heading, "bold")
        yield Part(rank, lines_of(f"{finding.evidence}\nFix: {finding.fix}", indent=3))


def _tables(run: RunRecord) -> Iterator[Part]:
    """The top of an imported profile's list of kernels or functions."""
    found = [table for table in tables.detail_tables(run) if not run.sizes]
    for table in sorted(found, key=lambda table: not table.title.startswith("Top"))[:1]:
        top = tables.Table(table.title, [table.title, *table.columns[1:]], table.rows[:_MOST_TABLE_ROWS])
        lines = terminal.narrow_table(top, _width())
        first = len(lines) - max(len(top.rows) - _TABLE_ROWS, 0)
        yield Part(Rank.TABLE, lines[:first])
        yield from (Part(Rank.MORE, [line], follows=True) for line in lines[first:])


def _metrics(run: RunRecord) -> Iterator[Part]:
    """A line for each origin. The counter that the first fix should move leads."""
    counters = [Key(finding.counter) for finding in run.diagnosis.findings[:1] if finding.counter]
    found = dict.fromkeys(filter(None, map(run.profile.metrics.find, (*counters, *_METRICS))))
    lines: dict[str, str] = {}
    for name, value, origin in found:
        cell = f"{name.removeprefix(MODEL_PREFIX)} {format_metric(name, value)}"
        line = f"{lines[origin]}, {cell}" if origin in lines else f"{origin.capitalize()}: {cell}"
        if len(line) <= min(_width(), terminal.WIDEST_TEXT):
            lines[origin] = line
    for index, line in enumerate(lines.values()):
        yield Part(Rank.METRICS if index < 2 else Rank.MORE, lines_of(line))


def _remarks(run: RunRecord) -> Iterator[Part]:
    grave = [note for note in run.profile.notes if note.startswith(_GRAVE_NOTES)]
    for warning in (*run.profile.cautions, *grave):
        yield _abridged(Rank.WARNING, warning, "yellow")
    for note in run.profile.notes:
        if not note.startswith(_GRAVE_NOTES + _ROUTINE_NOTES):
            yield Part(Rank.NOTE, lines_of(note, "dim"))
