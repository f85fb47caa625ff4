"""Run every block of every launch."""

from collections.abc import Mapping

import numpy as np

from ado.emulator import L2Cache, Options
from ado.measure.emulated.session import Session
from ado.measure.emulated.tally import Tally


def run_uncounted(session: Session, quiet: bool = False) -> Mapping[str, np.ndarray]:
    """`quiet` drops what the kernels print."""
    for index in range(len(session.steps)):
        if quiet:
            session.require_clean(index, session.run(index, Options(count=False)))
        else:
            session.finish(index, Options(count=False))
    return session.buffers


def count_whole(session: Session, hot: bool) -> list[Tally]:
    """Hot caches are what an earlier call of the same variant leaves behind."""
    options = Options(l2=L2Cache(session.device.cache_bytes))
    indices = range(len(session.steps))
    if hot:
        written = {name for name, buffer in session.job.buffers.items() if buffer.role != "input"}
        saved = {name: session.buffers[name].copy() for name in written}
        for index in indices:
            session.finish(index, options)
        for name, array in saved.items():
            session.buffers[name][...] = array
    return [Tally.of([session.finish(index, options)]) for index in indices]
