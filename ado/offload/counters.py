"""Memory- or compute-bound, from the counters of `perf stat`."""

from ado.model.metrics import Metrics
from ado.model.profile import Diagnosis
from ado.model.vocabulary import metric
from ado.offload.cpu_profile import PerfRun

# Top-down analysis divides the pipeline's slots among these. Each has perf's name and its raw event.
_TOPDOWN = {
    "retiring": "topdown-retiring",
    "bad_speculation": "topdown-bad-spec",
    "frontend_bound": "topdown-fe-bound",
    "backend_bound": "topdown-be-bound",
    "memory_bound": "topdown-mem-bound",
    "core_bound": "",
}
_MISS_RATES = {
    "cache_miss_pct": ("cache-misses", "cache-references"),
    "llc_miss_pct": ("llc-load-misses", "llc-loads"),
    "branch_miss_pct": ("branch-misses", "branches"),
}
_STALLED_PCT = 40.0
_MEMORY_PCT = 20.0
_FLOWING_PCT = 50.0
_LOW_IPC = 1.0


def counter_metrics(run: PerfRun) -> Metrics:
    counts = run.counts
    values = {
        "cycles": counts.get("cycles"),
        "instructions": counts.get("instructions"),
        "ipc": _ratio(counts.get("instructions"), counts.get("cycles")),
        "elapsed_us": run.elapsed_s and run.elapsed_s * 1e6,
        "task_clock_us": _ratio(counts.get("task-clock"), 1e-3),
    }
    for name, (misses, accesses) in _MISS_RATES.items():
        values[name] = _ratio(counts.get(misses), counts.get(accesses, 0) / 100)
    for name, event in _TOPDOWN.items():
        values[f"{name}_pct"] = run.percentages.get(
            name, _ratio(counts.get(event), counts.get("slots", 0) / 100)
        )
    metrics = Metrics()
    for name, value in values.items():
        metrics.put(metric(f"cpu.{name}"), value, "measured")
    return metrics


def diagnose_counters(metrics: Metrics) -> Diagnosis:
    """From the most direct evidence that the counters give."""
    memory, backend, retiring = (
        metrics.get(metric(f"cpu.{name}_pct")) for name in ("memory_bound", "backend_bound", "retiring")
    )
    ipc = metrics.get("cpu.ipc")
    rate = "" if ipc is None else f" It runs {ipc:.2f} instructions per cycle."
    if memory is not None:
        waits = memory >= max(_MEMORY_PCT, metrics.get("cpu.core_bound_pct") or 0)
        summary = f"{memory:.1f}% of the pipeline's slots wait for memory.{rate}"
        return Diagnosis(bound="memory" if waits else "compute", summary=summary)
    if backend is not None:
        summary = (
            f"{backend:.1f}% of the pipeline's slots wait in the back end, which is mostly for memory.{rate}"
        )
        if backend >= _STALLED_PCT:
            return Diagnosis(bound="memory", summary=f"{summary} `perf stat -M TopdownL2` would confirm it.")
        if retiring is not None and retiring + backend < _FLOWING_PCT:
            return Diagnosis(
                summary=f"Most slots go to branches and fetching, not to memory or arithmetic.{rate}"
            )
        return Diagnosis(bound="compute", summary=f"Only {summary}")
    if ipc is not None:
        reading = (
            "so it mostly waits, likely for memory" if ipc < _LOW_IPC else "so it seldom waits for memory"
        )
        summary = f"It runs {ipc:.2f} instructions per cycle, {reading}. `perf stat -M TopdownL2` tells more."
        return Diagnosis(bound="memory" if ipc < _LOW_IPC else "compute", summary=summary)
    return Diagnosis(
        summary="There are no cycles and instructions here, which virtual machines often withhold."
    )


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
