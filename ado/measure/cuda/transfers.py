"""What it costs to move a job's data over the bus, timed apart from its kernels."""

from statistics import median

from ado.measure.cuda import driver
from ado.model.job import Job
from ado.model.metrics import Metrics
from ado.model.vocabulary import metric

_STAGING_BYTES = 64 << 20
_REPEATS = 3


def time_transfers(job: Job) -> Metrics:
    """From and to pinned memory, a copy for each buffer. The job's own buffers stay untouched."""
    buffers = job.buffers.values()
    directions = {
        "h2d": [buffer.nbytes for buffer in buffers if buffer.role in ("input", "inout")],
        "d2h": [buffer.nbytes for buffer in buffers if buffer.is_result],
    }
    staging = min(_STAGING_BYTES, max(buffer.nbytes for buffer in buffers))
    host, device = driver.allocate_pinned(staging).ctypes.data, driver.allocate(staging)
    metrics = Metrics()
    for direction, sizes in directions.items():
        target, source = (device.ptr, host) if direction == "h2d" else (host, device.ptr)
        pieces = [min(staging, size - start) for size in sizes for start in range(0, size, staging)]
        if pieces:
            times = [_time_copies(target, source, pieces) for _ in range(_REPEATS)]
            metrics.put(metric(f"transfer.{direction}_us"), median(times), "measured")
            metrics.put(metric(f"transfer.{direction}_bytes"), sum(sizes), "counted")
    return metrics


def _time_copies(target: int, source: int, sizes: list[int]) -> float:
    start, end = driver.new_event(), driver.new_event()
    start.record()
    for size in sizes:
        driver.copy(target, source, size)
    end.record()
    end.synchronize()
    return driver.elapsed_us(start, end)
