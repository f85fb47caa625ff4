"""NumPy, one trajectory at a time, so that its temporaries stay in the cache."""

import numpy as np


def resample(source: np.ndarray, source_times: np.ndarray, target_times: np.ndarray) -> np.ndarray:
    batch, steps, features = source.shape
    result = np.empty((batch, target_times.shape[1], features), np.float32)
    for index, (times, wanted) in enumerate(zip(source_times, target_times, strict=True)):
        passed = np.searchsorted(times, wanted, side="right")
        before, after = np.maximum(passed - 1, 0), np.minimum(passed, steps - 1)
        gap = times[after] - times[before]
        weight = np.divide(wanted - times[before], gap, out=np.zeros_like(gap), where=before != after)
        rows = source[index].astype(np.float32)
        result[index] = rows[before] + weight[:, None] * (rows[after] - rows[before])
    return result
