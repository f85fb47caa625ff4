"""The sizes of this machine's data caches."""

import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

_LEVELS = ("l1", "l2", "l3")
_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def cache_sizes(threads: int | None = None) -> dict[str, int]:
    """Bytes by level, nearest first, summed over the cores that this process may use, or `threads` of them.

    A level that the system does not report is absent: some virtual machines report none.
    """
    if sys.platform == "darwin":
        listing = subprocess.run(["/usr/sbin/sysctl", "hw"], capture_output=True, text=True, check=False)
        return from_sysctl(listing.stdout, threads)
    return from_sysfs(Path("/sys/devices/system/cpu"), sorted(os.sched_getaffinity(0)), threads)


def from_sysfs(root: Path, cpus: Iterable[int], threads: int | None = None) -> dict[str, int]:
    # Cores that share a cache each list it, so it is known by who shares it.
    caches: dict[str, dict[str, int]] = {level: {} for level in _LEVELS}
    for cpu in cpus:
        for folder in root.glob(f"cpu{cpu}/cache/index*"):
            try:
                kind, level, sharers, size = (
                    (folder / name).read_text().strip()
                    for name in ("type", "level", "shared_cpu_list", "size")
                )
                if kind != "Instruction":
                    caches[f"l{level}"][sharers] = int(size.rstrip("KMG")) * _UNITS.get(size[-1], 1)
            except (OSError, ValueError, KeyError):
                continue
    # The scheduler spreads threads, so each gets a cache of its own while there are enough.
    totals = {level: sum(sorted(sizes.values(), reverse=True)[:threads]) for level, sizes in caches.items()}
    return {level: total for level, total in totals.items() if total}


def from_sysctl(listing: str, threads: int | None = None) -> dict[str, int]:
    """macOS describes each kind of core as a `perflevel`, the fastest first."""
    pairs = (line.partition(": ") for line in listing.splitlines())
    values = {key: int(value) for key, _, value in pairs if value.isdigit()}
    kinds = [f"hw.perflevel{index}" for index in range(values.get("hw.nperflevels", 0))] or ["hw"]
    totals: Counter[str] = Counter()
    left = threads or sys.maxsize
    for kind in kinds:
        cores, logical = values.get(f"{kind}.physicalcpu", 1), values.get(f"{kind}.logicalcpu", 1)
        counts = {
            "l1d": cores,
            "l2": logical // values[f"{kind}.cpusperl2"] if values.get(f"{kind}.cpusperl2") else cores,
            "l3": 1,
        }
        for name, count in counts.items():
            totals[name[:2]] += values.get(f"{kind}.{name}cachesize", 0) * min(count, left)
        left = max(left - cores, 0)
    return {level: totals[level] for level in _LEVELS if totals[level]}
