"""What the readers of timelines share: naming copies, and tying GPU work to the calls that issued it."""

import re

import numpy as np

from ado.system.userfile import UserFile
from ado.timeline.model import ACTIVITY, MAX_TIME_NS, UNKNOWN, Kind, Memory, Timeline

# HtoD and Host-to-Device alike. An array (A) is on the device.
_DIRECTION = re.compile(r"\b([HDAP])(?:to|2|[a-z]+-to-)([HDAP])")
_KINDS = {"HD": Kind.H2D, "DH": Kind.D2H, "DD": Kind.D2D, "PP": Kind.PEER}


def copy_kind(name: str) -> Kind:
    """From a name such as `[CUDA memcpy Host-to-Device]` or `Memcpy DtoH (Device -> Pinned)`."""
    if "memset" in name.lower():
        return Kind.MEMSET
    found = _DIRECTION.search(name)
    return _KINDS.get("".join(found.groups()).replace("A", "D") if found else "", Kind.OTHER_COPY)


def host_memory(text: str) -> Memory:
    words = {"unified": Memory.MANAGED, "pageable": Memory.PAGEABLE, "pinned": Memory.PINNED}
    words["managed"] = Memory.MANAGED
    return next((memory for word, memory in words.items() if word in text.lower()), Memory.UNSTATED)


def new_activities(count: int) -> np.ndarray:
    activities = np.zeros(count, ACTIVITY)
    for column in ("bytes", "launched", "process", "thread"):
        activities[column] = UNKNOWN
    return activities


def link_launches(activities: np.ndarray, wanted: np.ndarray, calls: np.ndarray, offered: np.ndarray) -> None:
    """Fill in who issued each activity. `wanted` and `offered` are the correlation ids of either side."""
    if not len(calls):
        return
    order = np.argsort(offered, kind="stable")
    match = order[np.searchsorted(offered, wanted, sorter=order).clip(max=len(order) - 1)]
    found = (offered[match] == wanted) & (wanted != UNKNOWN)
    for ours, theirs in (("launched", "start"), ("process", "process"), ("thread", "thread")):
        activities[ours][found] = calls[theirs][match[found]]


def checked(timeline: Timeline, file: UserFile) -> Timeline:
    """Drop events whose times are impossible, as a profiler's last buffers can hold, and sort the rest."""
    total = len(timeline.activities)
    activities = _possible(timeline.activities)
    if total and not len(activities):
        raise file.error("no GPU event has a possible start and end; the trace is damaged")
    if dropped := total - len(activities):
        timeline.warnings.append(f"Left out {dropped:,} of {total:,} GPU events with impossible times.")
    timeline.activities = activities[np.argsort(activities["start"], kind="stable")]
    timeline.calls, timeline.ranges = _possible(timeline.calls), _possible(timeline.ranges)
    return timeline


def _possible(events: np.ndarray) -> np.ndarray:
    start, end = events["start"], events["end"]
    good = (start > -MAX_TIME_NS) & (start <= end) & (end < MAX_TIME_NS)
    return events if good.all() else events[good]
