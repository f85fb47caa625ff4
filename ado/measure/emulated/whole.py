"""Run every block of every launch."""

from collections.abc import Mapping

import numpy as np

from ado.emulator import L2Cache, Options
from ado.hardware.device import Device
from ado.measure.data import HostData
from ado.measure.emulated.session import Session
from ado.measure.emulated.tally import Tally
from ado.model.job import Job


def open_session(job: Job, data: HostData, device: Device, limit: float) -> Session:
    return Session(job, device, {name: array.copy() for name, array in data.initial.items()}, limit)


def run_uncounted(session: Session) -> Mapping[str, np.ndarray]:
    for index in range(len(session.steps)):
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
