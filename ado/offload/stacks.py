"""Sampled stacks, folded or in speedscope's JSON: each function's share of them, and their flame graph."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from typing import Annotated, Literal, NamedTuple

import msgspec

from ado.system.errors import InputError, unknown
from ado.system.text import shorten
from ado.system.userfile import UserFile

_PERF_MARK = re.compile(r"_\[[kijw]\]$")  # kernel, inlined, JIT or waker
# The modules of Python's library in which pools, queues and locks wait.
_WAITING = re.compile(r"(^|[/\\])(threading|selectors|queue|queues|connection|pool|synchronize|thread)\.py$")
_NEARLY_ALL = 0.95

MAX_BYTES = 2 * 10**9
_LINE = re.compile(r"(.*)[ \t](\d{1,18}(?:\.\d+)?)")
_PYTHON_FRAME = re.compile(r"(.+?) \((.+?)(?::\d+)?\)")
_PY_SPY_THREAD = re.compile(r"thread \(.*")

_TO_MICROSECONDS = {"nanoseconds": 1e-3, "microseconds": 1.0, "milliseconds": 1e3, "seconds": 1e6}
_Index = Annotated[int, msgspec.Meta(ge=0)]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e20)]

_NARROWEST = 0.002  # about two pixels
_MOST_LEVELS = 60
_LETTERS_ACROSS = 165
_WARM = ("#F6C177", "#F4B860", "#F8D49B", "#F2A65A", "#FADFAE")


class StackFrame(NamedTuple):
    """A function. Its lines are not told apart."""

    name: str
    file: str = ""


Stack = tuple[StackFrame, ...]  # outermost first
Threads = dict[str, dict[Stack, float]]  # each stack's weight; a format without threads has one, named ""


def _stack_of(frames: Iterable[StackFrame]) -> Stack:
    """Without py-spy's frames for processes. A sample that it took outside Python has no frames."""
    own = tuple(frame for frame in frames if not re.match(r"process \d+:", frame.name))
    return own or (StackFrame("(no stack)"),)


class Shares:
    def __init__(self, threads: Threads, microseconds: bool, wanted: str | None) -> None:
        """Of the threads whose name holds `wanted`, or else of those that do more than wait."""
        self.microseconds = microseconds  # or else the weights count samples
        self.sampled = {name: sum(own.values()) for name, own in threads.items()}  # also of those left out
        chosen = [name for name in threads if (wanted in name if wanted else not _only_waits(threads[name]))]
        if wanted and not chosen:
            raise InputError(unknown("thread", wanted, filter(None, threads)))
        self.threads = {name: threads[name] for name in chosen or threads}
        self.weights = [pair for own in self.threads.values() for pair in own.items()]
        self.total = sum(weight for _, weight in self.weights)
        if not self.total:
            raise InputError("the profile has no samples")

    @cached_property
    def own(self) -> dict[StackFrame, float]:
        """The share spent in each function's own code, largest first."""
        return self._summed([(stack[-1:], weight) for stack, weight in self.weights])

    @cached_property
    def inclusive(self) -> dict[StackFrame, float]:
        """With all that it calls. Recursion counts once."""
        return self._summed(self.weights)

    def named(self, name: str) -> set[StackFrame]:
        """`dot` finds `dot`, or else `ns::dot(float*)` and `Solver.dot`. `blas.py:dot` picks by file too."""
        file, _, function = name.rpartition(":")
        tests = (
            lambda frame: frame.name == name,
            lambda frame: file and frame.name == function and f"/{frame.file}".endswith(f"/{file}"),
            lambda frame: re.search(rf"(^|[:./ ]){re.escape(name)}([<(]|$)", _PERF_MARK.sub("", frame.name)),
        )
        for matches in tests:
            if found := set(filter(matches, self.inclusive)):
                return found
        raise InputError(unknown("function in the profile", name, {frame.name for frame in self.inclusive}))

    def share_of(self, *groups: Collection[StackFrame]) -> float:
        """Of the stacks that pass through a function of every group."""
        inside = (
            weight for stack, weight in self.weights if all(set(stack) & set(group) for group in groups)
        )
        return sum(inside) / self.total

    def _summed(self, weights: list[tuple[Stack, float]]) -> dict[StackFrame, float]:
        sums: Counter[StackFrame] = Counter()
        for stack, weight in weights:
            sums.update(dict.fromkeys(stack, weight))
        return {frame: weight / self.total for frame, weight in sums.most_common()}


def _only_waits(stacks: dict[Stack, float]) -> bool:
    waiting = sum(weight for stack, weight in stacks.items() if _WAITING.search(stack[-1].file))
    return waiting >= _NEARLY_ALL * sum(stacks.values())


def has_stacks(file: UserFile) -> bool:
    return _looks_like_speedscope(file.preview) or _looks_folded(file.preview)


def read_shares(file: UserFile, thread: str | None = None) -> Shares:
    if not has_stacks(file):
        raise file.error("not a profile in speedscope's format or as folded stacks")
    file.limit(MAX_BYTES)
    is_json = _looks_like_speedscope(file.preview)
    threads, microseconds = _read_speedscope(file) if is_json else (_read_folded(file), False)
    with file.blamed():
        return Shares(threads, microseconds, thread)


def _looks_folded(text: str) -> bool:
    """Nearly every line ends in a count, and some are stacks. Columns of figures are not."""
    lines = [line.strip() for line in text.splitlines()[:200] if line.strip() and not line.startswith("#")]
    stacks = [
        found[1] for line in lines if (found := _LINE.fullmatch(line)) and re.search("[a-zA-Z]", found[1])
    ]
    nested = any(";" in stack or re.search(r"\(.+\.py:\d+\)", stack) for stack in stacks)
    return nested and len(stacks) >= 0.8 * (len(lines) - 1)


def _read_folded(file: UserFile) -> Threads:
    """As py-spy's raw format and stackcollapse-perf write them: `main;solve;dot 12`."""
    frame = cache(_frame)
    threads: Threads = defaultdict(lambda: defaultdict(float))
    for number, line in enumerate(file.lines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        found = _LINE.fullmatch(line.rstrip())
        if not found:
            cause = "the line does not end in a count" if line.endswith("\n") else "the file is cut off"
            raise file.error(cause, number)
        names = [name.strip() for name in found[1].split(";") if name.strip()]
        thread = next((name for name in names[:3] if _PY_SPY_THREAD.fullmatch(name)), "")
        stack = _stack_of(frame(name) for name in names if name != thread)
        threads[thread][stack] += float(found[2])
    return threads


def _frame(text: str) -> StackFrame:
    found = _PYTHON_FRAME.fullmatch(text)
    return StackFrame(found[1], found[2]) if found and re.search(r"[.<]", found[2]) else StackFrame(text)


class _Frame(msgspec.Struct):
    name: str | None = None
    file: str | None = None


class _Shared(msgspec.Struct):
    frames: list[_Frame]


class _Event(msgspec.Struct):
    type: Literal["O", "C"]
    frame: _Index
    at: _Amount


class _Profile(msgspec.Struct):
    type: Literal["sampled", "evented"]
    name: str = ""
    unit: str = "none"
    samples: list[tuple[_Index, ...]] = []
    weights: list[_Amount] = []
    events: list[_Event] = []


class _Speedscope(msgspec.Struct):
    shared: _Shared
    profiles: list[_Profile]


def _looks_like_speedscope(text: str) -> bool:
    clues = r'speedscope\.app|"type"\s*:\s*"(sampled|evented)"|"shared"\s*:\s*\{\s*"frames"'
    return text.lstrip().startswith("{") and re.search(clues, text) is not None


def _read_speedscope(file: UserFile) -> tuple[Threads, bool]:
    """Each of its profiles is a thread, sampled or traced. With whether they count microseconds."""
    try:
        document = msgspec.json.decode(file.read_text(), type=_Speedscope)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise file.error(f"the speedscope file is cut off or damaged ({str(error)[:120]})") from None
    units = {profile.unit for profile in document.profiles}
    if not (units <= _TO_MICROSECONDS.keys() or units == {"none"}):
        raise file.error(f"the profiles must all count time or all count samples, not {sorted(units)}")
    frames = [StackFrame(frame.name or "(unnamed)", frame.file or "") for frame in document.shared.frames]
    threads: Threads = {}
    for number, profile in enumerate(document.profiles, 1):
        by_indices: dict[tuple[int, ...], float] = defaultdict(float)
        for indices, weight in _weighted(profile, file):
            by_indices[indices] += weight
        stacks: dict[Stack, float] = defaultdict(float)
        for indices, weight in by_indices.items():
            if max(indices, default=-1) >= len(frames):
                raise file.error(f"a stack names frame {max(indices)}, but the file has {len(frames)} frames")
            stack = _stack_of(frames[index] for index in indices)
            stacks[stack] += weight * _TO_MICROSECONDS.get(profile.unit, 1.0)
        threads[f"{profile.name} #{number}" if profile.name in threads else profile.name] = stacks
    return threads, units != {"none"}


def _weighted(profile: _Profile, file: UserFile) -> Iterator[tuple[tuple[int, ...], float]]:
    if len(profile.samples) != len(profile.weights):
        raise file.error(f"a profile has {len(profile.samples)} samples but {len(profile.weights)} weights")
    yield from zip(profile.samples, profile.weights, strict=True)
    stack: list[int] = []
    last = 0.0
    for event in profile.events:
        if event.at < last or (event.type == "C" and event.frame not in stack[-1:]):
            raise file.error(f"the events are out of order at {event.at:g}")
        if stack:
            yield tuple(stack), event.at - last
        stack = [*stack, event.frame] if event.type == "O" else stack[:-1]
        last = event.at


class _Box(NamedTuple):
    frame: StackFrame
    level: int
    left: float
    width: float


def flame_graph(shares: Shares, title: str, marked: Collection[StackFrame] = ()) -> bytes:
    """Each function is as wide as its share of the time, and stands on its caller."""
    from matplotlib.collections import PolyCollection

    from ado.report.figure import PALETTE, new_figure, to_png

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
    colours = [PALETTE[5] if box.frame in marked else _warm_colour(box.frame) for box in boxes]
    axes.add_collection(PolyCollection(corners, facecolors=colours, edgecolors="white", linewidths=0.5))
    for box in boxes:
        if (letters := int(box.width * _LETTERS_ACROSS) - 1) >= 4:
            label = shorten(" ".join(box.frame.name.split()), letters)
            text = axes.text(100 * box.left + 0.2, box.level + 0.45, label, fontsize=8, family="monospace")
            text.set(verticalalignment="center", in_layout=False)
    axes.set(xlim=(0, 100), ylim=(0, levels), yticks=[], xlabel="share of the samples (%)")
    axes.spines["left"].set_visible(False)
    notes = ["candidates are blue"] if marked else []
    notes += [f"cut at {_MOST_LEVELS} levels"] if levels == _MOST_LEVELS else []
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


def _warm_colour(frame: StackFrame) -> str:
    return _WARM[zlib.crc32(frame.name.encode(errors="replace")) % len(_WARM)]
