import numpy as np


def reference(q: np.ndarray, k: np.ndarray, v: np.ndarray, CAUSAL: int) -> np.ndarray:
    """Head by head, since the scores of all heads at once would take gigabytes."""
    result = np.empty_like(q, dtype=np.float32)
    n, d = q.shape[1:]
    place = np.ones_like(result[0, :, 0], dtype=np.int32).cumsum()  # on the inputs' device, unlike arange
    for head in range(len(q)):
        queries, keys, values = (array[head].astype(np.float64) for array in (q, k, v))
        scores = (queries / d**0.5) @ keys.T
        if CAUSAL:
            scores = np.where(place.reshape(n, 1) >= place, scores, -np.inf)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        result[head] = weights @ values / weights.sum(axis=1, keepdims=True)
    return result
