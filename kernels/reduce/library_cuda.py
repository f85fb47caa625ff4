"""CUB's DeviceReduce, which CuPy calls for the sum of a whole array."""

import os
from typing import Any

from ado.system.errors import Skipped


def reduce(x: Any) -> Any:
    if not os.environ.get("CUPY_ACCELERATORS", "cub").startswith("cub"):
        raise Skipped("CUPY_ACCELERATORS does not start with cub")
    return x.sum(keepdims=True)  # with `out`, a second kernel would copy the result
