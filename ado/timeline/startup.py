"""Where start-up ends: loading, compiling and first allocations, which a long run pays only once."""

import numpy as np

from ado.timeline.model import COMPUTE, of_kind
from ado.timeline.selection import Selection

_MOST_LAUNCHES = 0.2  # of all, that start-up may hold
_FEW_LAUNCHES = 0.02
_LEAST_STEADY_LAUNCHES = 10
_ONE_OFF = 4  # a pause this many times longer than any later one is not part of the loop
_LEAST_SHARE = 0.02  # of the span


def startup_end(selection: Selection) -> int | None:
    """The end of the last pause between kernels that comes early and whose like never comes again.

    None where there is no such pause, as in a trace that was captured in the steady state.
    """
    ends = [_lane_startup_end(lane.activities) for lane in selection.lanes if len(lane.activities)]
    end = max((end for end in ends if end is not None), default=None)
    starts = of_kind(selection.activities, *COMPUTE)["start"]
    # One GPU's start-up may be the others' steady state.
    return end if end is not None and (starts < end).sum() <= _MOST_LAUNCHES * len(starts) else None


def _lane_startup_end(activities: np.ndarray) -> int | None:
    kernels = of_kind(activities, *COMPUTE)
    count = len(kernels)
    if count < _LEAST_STEADY_LAUNCHES:
        return None
    first = activities["start"].min()
    pauses = kernels["start"] - np.append(first, np.maximum.accumulate(kernels["end"])[:-1])
    longest_later = np.append(np.maximum.accumulate(pauses[::-1])[::-1][1:], 0)
    earlier = np.arange(count)
    # Once every kernel has run many times, the program is in its loop, and a pause is a real stall.
    last_newcomer = np.unique(kernels["name"], return_index=True)[1].max()
    candidates = np.flatnonzero(
        (pauses > _ONE_OFF * longest_later)
        & (pauses > _LEAST_SHARE * (activities["end"].max() - first))
        & (earlier <= min(_MOST_LAUNCHES * count, count - _LEAST_STEADY_LAUNCHES))
        & ((earlier <= last_newcomer) | (earlier <= _FEW_LAUNCHES * count))
    )
    return int(kernels["start"][candidates[-1]]) if len(candidates) else None
