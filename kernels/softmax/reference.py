import numpy as np


def reference(x: np.ndarray) -> np.ndarray:
    """In float32, unrounded."""
    wide = x.astype(np.float32)
    powers = np.exp(wide - wide.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
