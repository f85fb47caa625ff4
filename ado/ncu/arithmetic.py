"""FLOPs and compute ceilings, by the formulas of ncu's roofline sections."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from ado.ncu.report import Counters

_INSTRUCTIONS = "sass_thread_inst_executed_op_{}_pred_on.sum"
# FLOPs in one thread's instruction. ncu takes each half-precision one to work on a pair.
_WEIGHTS = {
    "fp64": {"dadd": 1, "dmul": 1, "dfma": 2},
    "fp32": {"fadd": 1, "fmul": 1, "ffma": 2},
    "fp16": {"hadd": 2, "hmul": 2, "hfma": 4},
}
_PACKED_FP32 = {"fadd2": 2, "fmul2": 2, "ffma2": 4}  # on some Blackwell chips only

_TENSOR_PATH = re.compile(
    r"(sm__ops_path_tensor_(op_[a-z]+_)?src_(\w+?)(?:_dst_([a-z0-9]+))?(?:_sparsity_(on|off))?\.sum)(\.\w+)?"
)
_MIXED_SOURCES = {"fp16_bf16_tf32": "fp16", "fp4_fp6_fp8": "fp8", "fp4_fp6": "fp6"}


@dataclass(frozen=True)
class _Path:
    name: str
    precision: str
    level: tuple[object, ...]  # paths of one level do not overlap
    sums_in_fp16: bool
    sparsity: str | None


def sm_hertz(counters: Counters) -> float | None:
    return counters.first(*(f"{unit}__cycles_elapsed.avg.per_second" for unit in ("sm", "smsp", "gpc")))


def flops(counters: Counters) -> dict[str, float]:
    """For each precision that the report counts."""
    found = {}
    for precision, weights in _WEIGHTS.items():
        counts = [_instructions(counters, operation) for operation in weights]
        if None not in counts:
            found[precision] = sum(w * (n or 0) for w, n in zip(weights.values(), counts, strict=True))
    if "fp32" in found:
        found["fp32"] += sum(w * (_instructions(counters, name) or 0) for name, w in _PACKED_FP32.items())
    for precision, paths in _tensor_paths(counters).items():
        # ncu counts the same work by instruction, by sparsity and in total.
        levels: dict[object, float] = defaultdict(float)
        for path in paths:
            if (count := _count(counters, path.name)) is not None:
                levels[path.level] += count
        if levels:
            found[precision] = max(levels.values())
    return found


def peak_tflops(counters: Counters) -> dict[str, float]:
    """At the clock that the launch ran at."""
    per_cycle = {}
    for precision, weights in _WEIGHTS.items():
        fma, weight = list(weights.items())[-1]
        per_cycle[precision] = weight * counters.get(f"sm__{_INSTRUCTIONS.format(fma)}.peak_sustained", 0)
    for precision, paths in _tensor_paths(counters).items():
        per_cycle[precision] = _tensor_peak(counters, paths)
    hertz = sm_hertz(counters) or 0
    return {precision: peak * hertz / 1e12 for precision, peak in per_cycle.items() if peak > 0 and hertz > 0}


def _tensor_peak(counters: Counters, paths: list[_Path]) -> float:
    """That of the path which did the work. For an idle precision: the fastest dense one with fp32 sums."""

    def rank(path: _Path) -> tuple[object, ...]:
        # A total over both sparsities has the sparse path's peak, which is twice the dense one.
        split, work = path.sparsity is not None, _count(counters, path.name) or 0
        return split, work, path.sparsity != "on", not path.sums_in_fp16, peak(path)

    def peak(path: _Path) -> float:
        return counters.get(path.name + ".peak_sustained", 0)

    return peak(max(filter(peak, paths), key=rank, default=paths[0]))


def _instructions(counters: Counters, operation: str) -> float | None:
    counts = (_count(counters, f"{unit}__{_INSTRUCTIONS.format(operation)}") for unit in ("smsp", "sm"))
    return next((count for count in counts if count is not None), None)


def _count(counters: Counters, name: str) -> float | None:
    if name in counters:
        return counters[name]
    seconds, hertz = counters.seconds, sm_hertz(counters)
    if seconds and f"{name}.per_second" in counters:
        return counters[f"{name}.per_second"] * seconds
    if seconds and hertz and f"{name}.per_cycle_elapsed" in counters:
        return counters[f"{name}.per_cycle_elapsed"] * hertz * seconds
    return None


def _tensor_paths(counters: Counters) -> dict[str, list[_Path]]:
    paths = dict.fromkeys(_path(name) for name in counters if name.startswith("sm__ops_path_tensor"))
    by_precision = defaultdict(list)
    for path in filter(None, paths):
        by_precision[path.precision].append(path)
    return by_precision


@lru_cache(maxsize=4096)
def _path(name: str) -> _Path | None:
    if "_realtime" in name or not (found := _TENSOR_PATH.fullmatch(name)):
        return None
    total, instruction, source, sums, sparsity, _ = found.groups()
    level = (source, bool(instruction), bool(sums), bool(sparsity))
    return _Path(total, f"tensor_{_MIXED_SOURCES.get(source, source)}", level, sums == "fp16", sparsity)
