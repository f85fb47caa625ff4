"""Speedscope's JSON, in which each profile is a thread, sampled or traced."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from ado.offload.cpu_profile import Frame, Stack, Stacks, stack_of
from ado.system.userfile import UserFile

MAX_BYTES = 2 * 10**9
_TO_MICROSECONDS = {"nanoseconds": 1e-3, "microseconds": 1.0, "milliseconds": 1e3, "seconds": 1e6}
_Index = Annotated[int, msgspec.Meta(ge=0)]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e20)]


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


class _Document(msgspec.Struct):
    shared: _Shared
    profiles: list[_Profile]


def looks_like_speedscope(text: str) -> bool:
    clues = r'speedscope\.app|"type"\s*:\s*"(sampled|evented)"|"shared"\s*:\s*\{\s*"frames"'
    return text.lstrip().startswith("{") and re.search(clues, text) is not None


def read_speedscope(file: UserFile) -> Stacks:
    file.limit(MAX_BYTES)
    try:
        document = msgspec.json.decode(file.read_text(), type=_Document)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise file.error(f"the speedscope file is cut off or damaged ({str(error)[:120]})") from None
    units = {profile.unit for profile in document.profiles}
    if not (units <= _TO_MICROSECONDS.keys() or units == {"none"}):
        raise file.error(f"the profiles must all count time or all count samples, not {sorted(units)}")
    frames = [Frame(frame.name or "(unnamed)", frame.file or "") for frame in document.shared.frames]
    threads: dict[str, dict[Stack, float]] = {}
    for number, profile in enumerate(document.profiles, 1):
        by_indices: dict[tuple[int, ...], float] = defaultdict(float)
        for indices, weight in _weighted(profile, file):
            by_indices[indices] += weight
        stacks: dict[Stack, float] = defaultdict(float)
        for indices, weight in by_indices.items():
            if max(indices, default=-1) >= len(frames):
                raise file.error(f"a stack names frame {max(indices)}, but the file has {len(frames)} frames")
            stack = stack_of(frames[index] for index in indices)
            stacks[stack] += weight * _TO_MICROSECONDS.get(profile.unit, 1.0)
        threads[f"{profile.name} #{number}" if profile.name in threads else profile.name] = stacks
    return Stacks(threads, microseconds=units != {"none"})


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
