"""The PyTorch operator behind each kernel: having a program mark them, and reading the marks."""

import os
import re
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np

from ado.timeline.model import KERNELS, UNKNOWN, Timeline, groups, of_kind

_OPERATOR = re.compile(r"\w+::\w+$|autograd::engine::evaluate_function: (?P<node>.+)")
_MOST_SIBLINGS = 256  # operators that began and ended inside another, before that one launched a kernel
_LEAST_SHARE = 0.05


def marking_environment(folder: Path) -> dict[str, str]:
    (site := folder / "site").mkdir()
    shutil.copyfile(Path(__file__).with_name("injected") / "operators.py", site / "sitecustomize.py")
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))}


def operators_of(timeline: Timeline, activities: np.ndarray) -> dict[str, list[str]]:
    """By kernel, the innermost operators that launched it: those with the most of its time first."""
    found = {index: _OPERATOR.match(timeline.names[index]) for index in np.unique(timeline.ranges["name"])}
    names = {index: match["node"] or match[0] for index, match in found.items() if match}
    if not names:
        return {}
    ranges = dict(groups(timeline.ranges[np.isin(timeline.ranges["name"], list(names))], "thread"))
    times: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for thread, kernels in groups(of_kind(activities, *KERNELS), "thread"):
        own = ranges.get(thread, timeline.ranges[:0])
        pairs, which = np.unique(
            kernels["name"].astype("i8") << 32 | _innermost(own, kernels["launched"]) + 1, return_inverse=True
        )
        for pair, ns in zip(
            pairs.tolist(), np.bincount(which, kernels["end"] - kernels["start"]), strict=True
        ):
            times[pair >> 32][(pair & 0xFFFFFFFF) - 1] += ns
    operators = {
        timeline.names[kernel]: [
            names[index]
            for index in sorted(by_operator, key=lambda index: -by_operator[index])
            if index in names and by_operator[index] >= _LEAST_SHARE * sum(by_operator.values())
        ]
        for kernel, by_operator in times.items()
    }
    return {kernel: listed for kernel, listed in operators.items() if listed}


def _innermost(ranges: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The name of the last range to open among those that hold each moment, or -1."""
    found = np.full(len(moments), -1, "i8")
    if not len(ranges):
        return found
    ranges = ranges[np.lexsort((-ranges["end"], ranges["start"]))]
    at = np.searchsorted(ranges["start"], moments, side="right") - 1
    is_held = (at >= 0) & (moments != UNKNOWN) & (np.maximum.accumulate(ranges["end"])[at] >= moments)
    todo = np.flatnonzero(is_held)
    for back in range(_MOST_SIBLINGS):
        candidates = ranges[at[todo] - back]
        holds = candidates["end"] >= moments[todo]
        found[todo[holds]] = candidates["name"][holds]
        todo = todo[~holds]
    return found
