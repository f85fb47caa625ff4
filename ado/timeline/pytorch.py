"""A PyTorch trace as a timeline, and the ranks of one job as a single timeline."""

import codecs
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import msgspec
import numpy as np

from ado.system.userfile import UserFile
from ado.timeline.model import (
    HOST_EVENT,
    UNKNOWN,
    Names,
    Timeline,
    TracedGpu,
    checked,
    copy_kind,
    host_memory,
    kernel_kind,
    link_launches,
    new_activities,
)

MAX_BYTES = 4 * 10**9

Id = int | float | str | None


class Args(msgspec.Struct, gc=False):
    device: Id = None
    correlation: Id = None
    bytes: Id = None
    grid: msgspec.Raw = msgspec.Raw()


class Event(msgspec.Struct, gc=False):
    ph: str | None = None
    cat: str | None = None
    name: Id = ""
    pid: Id = None
    tid: Id = None
    ts: float | None = None  # microseconds, whatever displayTimeUnit says
    dur: float | None = None
    args: Args | None = None


class DeviceProperties(msgspec.Struct):
    id: Id = None
    name: str | None = None


class Distributed(msgspec.Struct):
    rank: int | None = None
    world_size: int | None = None


class Document(msgspec.Struct, rename="camel"):
    trace_events: list[Event]
    schema_version: Id = None
    device_properties: list[DeviceProperties] | None = None
    distributed_info: Distributed | None = None
    base_time_nanoseconds: int = 0


# Some versions of the profiler write these faults, nearly always in fields that ado does not read.
_REPAIRS = (
    # Python's names, with quotes, backslashes and even line breaks as they come.
    (r'(?s)("cat": "python_function", "name": ").{0,2000}?(", "pid":)', r"\1\2"),
    (r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\', lambda found: found[1] or "/"),
    (r"[\x00-\x1f]", " "),
    (r'(?<=":) *(?:-?(?:inf|nan|NaN|Infinity)|N/A)? *(?=[,}] *["{}\],])', " null"),
    (r",(?= *[\]}])", ""),
)


def _read_document(file: UserFile) -> tuple[Document, bool]:
    """The document, and whether its JSON had to be repaired."""
    file.limit(MAX_BYTES)
    is_utf8 = file.encoding == "utf_8_sig"
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8) if is_utf8 else file.read_text()
    try:
        return _decode(content, file), False
    except (msgspec.DecodeError, UnicodeError):
        text = content.decode(errors="replace") if isinstance(content, bytes) else content
    del content
    for pattern, replacement in _REPAIRS:
        text = re.sub(pattern, replacement, text)
    try:
        return _decode(text, file), True
    except (msgspec.DecodeError, UnicodeError) as error:
        raise file.error(f"the trace's JSON is cut off or damaged ({error})") from None


def _decode(content: bytes | str, file: UserFile) -> Document:
    try:
        found = msgspec.json.decode(content, type=Document | list[Event], strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise file.error(f"this JSON is not a PyTorch profiler trace ({str(error)[:120]})") from None
    return Document(found) if isinstance(found, list) else found


# Categories were capitalised, and partly named otherwise, before PyTorch 1.13.
_ROLES = {
    "kernel": "kernel",
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "memcpy", "memset"), "copy"),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "runtime", "xpu_runtime"), "call"),
    **dict.fromkeys(("user_annotation", "cpu_op", "operator"), "range"),
}
_NO_ARGS = Args()
_NEAR_ZERO_US = 1e8
_SAME_JOB_NS = 60 * 10**9  # ranks start together, but their hosts' clocks differ


@dataclass
class RankTrace:
    file: UserFile
    timeline: Timeline
    origin_ns: int  # the wall-clock time of the timeline's zero
    rank: int | None
    world_size: int | None

    def joins(self, job: Sequence["RankTrace"]) -> bool:
        """Another rank of the same job, over the same time, rather than another run."""
        first = job[0]
        if self.rank is None or first.rank is None or self.rank in [other.rank for other in job]:
            return False
        return self.world_size == first.world_size and abs(self.origin_ns - first.origin_ns) < _SAME_JOB_NS


def read_trace(file: UserFile) -> RankTrace:
    document, repaired = _read_document(file)
    events = _by_role(document)
    legacy = not events and any(event.pid == "CPU functions" for event in document.trace_events)
    if not (events or legacy or document.schema_version is not None):
        raise file.error("this is a Chrome trace, but not one of the PyTorch profiler")
    builder = _Builder(events)
    gpu_events = events["kernel"] + events["copy"]
    activities, devices = builder.activities(events["kernel"], events["copy"])
    calls, ranges = builder.host_events(events["call"]), builder.host_events(events["range"])
    link_launches(
        activities, _integers(gpu_events, "correlation"), calls, _integers(events["call"], "correlation")
    )
    titles = {str(device.id): device.name for device in document.device_properties or []}
    gpus = [TracedGpu(f"GPU {device}", titles.get(device)) for device in devices]
    timeline = checked(Timeline(gpus, list(builder.names), activities, calls, ranges), file)
    timeline.capture_ns = timeline.last_end()
    if repaired:
        timeline.notes.append(f"The JSON of {file.name} is not valid, and was repaired while reading.")
    if legacy:
        timeline.notes.append("The legacy autograd profiler records no kernels; use torch.profiler.")
    job = document.distributed_info or Distributed()
    origin = document.base_time_nanoseconds + round(Fraction(builder.origin_us) * 1000)
    return RankTrace(file, timeline, origin, job.rank, job.world_size)


def merge_ranks(job: Sequence[RankTrace]) -> Timeline:
    if len(job) == 1:
        return job[0].timeline
    origin = min(trace.origin_ns for trace in job)
    names = Names()
    gpus: list[TracedGpu] = []
    parts: list[list[np.ndarray]] = []
    for index, trace in enumerate(sorted(job, key=lambda trace: trace.rank or 0)):
        timeline = trace.timeline
        renamed = np.array([names[name] for name in timeline.names], "i4")
        own = [timeline.activities.copy(), timeline.calls.copy(), timeline.ranges.copy()]
        for events in own:
            events["name"] = renamed[events["name"]]
            _shift(events, ("start", "end", "launched"), trace.origin_ns - origin)
            _shift(events, ("process", "thread"), index << 32)  # ranks on two hosts may share a pid
        own[0]["gpu"] += len(gpus)
        for gpu in timeline.gpus:
            label = f"rank {trace.rank}" + (f" {gpu.label}" if len(timeline.gpus) > 1 else "")
            gpus.append(replace(gpu, label=label))
        parts.append(own)
    activities, calls, ranges = (np.concatenate(events) for events in zip(*parts, strict=True))
    merged = Timeline(gpus, list(names), activities, calls, ranges)
    merged.capture_ns = merged.last_end()
    merged.notes = list(dict.fromkeys(note for trace in job for note in trace.timeline.notes))
    merged.warnings = [f"Rank {trace.rank}: {text}" for trace in job for text in trace.timeline.warnings]
    if len(job) < (job[0].world_size or 0):
        merged.notes.append(f"These are {len(job)} of {job[0].world_size} ranks; the slowest may be another.")
    return checked(merged, job[0].file)


class _Builder:
    def __init__(self, events: dict[str, list[Event]]) -> None:
        self.names = Names()
        self._ids = Names()
        times = [event.ts for role in events.values() for event in role if abs(event.ts or 1e18) < 1e18]
        first = min(filter(None, times), default=0.0)
        # CUPTI writes 0 for a time that it missed. On a clock that starts there, it is real.
        self.origin_us = first if first > _NEAR_ZERO_US else 0.0

    def host_events(self, events: list[Event]) -> np.ndarray:
        found = np.empty(len(events), HOST_EVENT)
        self._fill(found, events)
        found["process"] = [self._ids[str(event.pid)] for event in events]
        found["thread"] = [self._ids[f"{event.pid}/{event.tid}"] for event in events]
        return found

    def activities(self, kernels: list[Event], copies: list[Event]) -> tuple[np.ndarray, list[str]]:
        events = kernels + copies
        found = new_activities(len(events))
        self._fill(found, events)
        of_kernels, of_copies = found[: len(kernels)], found[len(kernels) :]
        for part, column, classify in (
            (of_kernels, "kind", kernel_kind),
            (of_copies, "kind", copy_kind),
            (of_copies, "memory", host_memory),
        ):
            part[column] = np.array([classify(name) for name in self.names], "i1")[part["name"]]
        of_copies["bytes"] = _integers(copies, "bytes")
        ids = [_device(event) for event in events]
        devices = {
            device: index for index, device in enumerate(sorted(set(ids), key=lambda id: (len(id), id)))
        }
        found["gpu"] = [devices[device] for device in ids]
        return found, list(devices)

    def _fill(self, found: np.ndarray, events: list[Event]) -> None:
        # A float holds the time since 1970 to a quarter of a microsecond, so subtract before scaling.
        starts = np.array([event.ts for event in events], float)
        starts[(starts == 0) & (self.origin_us > 0)] = np.nan
        found["start"] = _nanoseconds(starts - self.origin_us)
        found["end"] = found["start"] + _nanoseconds(np.array([event.dur for event in events], float))
        found["name"] = [self.names[str(event.name)] for event in events]


def _by_role(document: Document) -> dict[str, list[Event]]:
    events = defaultdict(list)
    for event in document.trace_events:
        if event.ph != "X":
            continue
        role = _ROLES.get(event.cat.lower()) if event.cat else _role_without_category(event)
        if role:
            events[role].append(event)
    return events


def _role_without_category(event: Event) -> str | None:
    args = event.args or _NO_ARGS
    if args.device is None or args.correlation is None:
        return None
    return "copy" if str(event.name).startswith(("Memcpy", "Memset")) else "kernel" if args.grid else None


def _device(event: Event) -> str:
    device = (event.args or _NO_ARGS).device
    return str(event.pid if device is None else device)


def _nanoseconds(microseconds: np.ndarray) -> np.ndarray:
    """What is missing or absurd becomes a time that `checked` leaves out."""
    return np.where(
        np.abs(microseconds) < 1e14, np.round(microseconds.clip(-1e14, 1e14) * 1000), UNKNOWN // 2
    )


def _integers(events: list[Event], argument: str) -> np.ndarray:
    return np.array([_integer(getattr(event.args or _NO_ARGS, argument)) for event in events], "i8")


def _integer(value: Id) -> int:
    if isinstance(value, str):
        return int(value) if value.isascii() and value.isdigit() and len(value) < 18 else UNKNOWN
    return int(value) if value is not None and 0 <= value < 2**60 else UNKNOWN


def _shift(events: np.ndarray, columns: tuple[str, ...], offset: int) -> None:
    for column in set(columns) & set(events.dtype.names or ()):
        events[column][events[column] != UNKNOWN] += offset
