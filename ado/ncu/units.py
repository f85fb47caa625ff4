"""ncu scales each value to a unit of its choosing. This undoes it."""

import re
from functools import lru_cache

_NANOSECONDS = {
    "ns": 1, "nsecond": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "usecond": 10**3,
    "ms": 10**6, "msecond": 10**6, "s": 10**9, "second": 10**9,
}  # fmt: skip
_PREFIXED = re.compile(r"([KMGTP])(?:bytes?|B|[hH]z|cycle|inst|sectors?|request|thread|warp)")


def is_time(unit: str) -> bool:
    return unit in _NANOSECONDS


@lru_cache(maxsize=1024)
def scale(unit: str) -> int:
    """The factor to nanoseconds, bytes or hertz. Rates are per second, and a Kbyte is 1,000 bytes."""
    above, _, below = unit.partition("/")
    factor = _NANOSECONDS.get(above, 1)
    if prefixed := _PREFIXED.fullmatch(above):
        factor = 1000 ** (1 + "KMGTP".index(prefixed[1]))
    return factor * (10**9 // _NANOSECONDS.get(below, 10**9))


def in_base_units(value: float, unit: str) -> float:
    factor = scale(unit)
    # Rounding drops what binary fractions add: 628.03 us is 628,030 ns exactly.
    return value if factor == 1 else float(f"{value * factor:.14g}")
