import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ado.timeline.model import Intervals

pairs = st.lists(st.tuples(st.integers(-20, 20), st.integers(-20, 20)), max_size=8)


def both(spans):
    """As intervals, and as the set of whole moments that they cover."""
    moments = {moment for start, end in spans for moment in range(start, end)}
    return Intervals.union([start for start, _ in spans], [end for _, end in spans]), moments


def moments_of(intervals):
    assert (intervals.starts[1:] > intervals.ends[:-1]).all()
    return both(list(zip(intervals.starts, intervals.ends, strict=True)))[1]


@given(pairs, pairs)
def test_intervals_behave_as_sets(first, second):
    (a, set_a), (b, set_b) = both(first), both(second)
    assert a.total == len(set_a)
    assert moments_of(a | b) == set_a | set_b
    assert moments_of(a & b) == set_a & set_b
    assert moments_of(a - b) == set_a - set_b
    times = np.arange(-22, 23)
    assert a.before(times).tolist() == [sum(moment < time for moment in set_a) for time in times]
