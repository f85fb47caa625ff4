import numpy as np

_CHUNK = 1 << 24  # elements of a temporary


def reference(source: np.ndarray, source_times: np.ndarray, target_times: np.ndarray) -> np.ndarray:
    """In float32, unrounded. A time outside the source's range takes the nearest end."""
    (batch, steps, features), targets = source.shape, target_times.shape[1]
    result = np.empty_like(source, np.float32, shape=(batch, targets, features))
    count = max(1, _CHUNK // (targets * max(steps, features)))
    for part in (slice(start, start + count) for start in range(0, batch, count)):
        times, wanted, rows = source_times[part], target_times[part], source[part].astype(np.float32)
        passed = (times[:, None, :] <= wanted[:, :, None]).sum(axis=2)
        ends = np.maximum(passed - 1, 0), np.minimum(passed, steps - 1)
        start, end = (np.take_along_axis(times, index, axis=1) for index in ends)
        first, second = (np.take_along_axis(rows, index[:, :, None], axis=1) for index in ends)
        weight = (wanted - start) / np.where(end > start, end - start, np.float32(np.inf))
        result[part] = first + weight[:, :, None] * (second - first)
    return result
