"""Each candidate's estimate as a run, in words and rows, the sweep that checks it, and their ranking."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from ado.config.points import Point
from ado.hardware.device import Device
from ado.loop.loop import Loop
from ado.model.metrics import TIME_METRICS
from ado.model.reader import Imported
from ado.model.record import RunRecord
from ado.model.resolve import at
from ado.model.vocabulary import metric
from ado.offload.config import Candidate, Validation
from ado.offload.estimate import BatchTimes, Crossing, Projection, estimate
from ado.offload.facts import Facts, functions_of, share_origin, with_counters
from ado.offload.plots import crossover_plot
from ado.offload.stacks import Shares, StackFrame
from ado.system.errors import InputError
from ado.system.units import format_number, format_speedup, format_time

_MODELLED = ("ceiling", "break_even", "practical_batch", "speedup", "end_to_end", "score")

_MISSING = (
    "Too little is known: give `flops` and `bytes`, or `cpu_us` and `gpu_us`, or `bound`, or `speedup`."
)


@dataclass(frozen=True)
class Sweep:
    batches: list[int]
    cpu: list[Point]  # each contender in turn, at every batch
    gpu: list[Point]


def plan_sweep(facts: Facts, candidate: Candidate, validation: Validation) -> Sweep:
    """Every fault of the config shows here, before anything runs."""
    batches = sorted(set(validation.batches))
    cpu, gpu = (
        facts.points(candidate, validation.cpu, batches, True),
        facts.points(candidate, validation.gpu, batches, False),
    )
    for points in (cpu, gpu):
        if all(point.job.skip_reason for point in points):
            raise InputError(f"the validation cannot run: {points[0].job.skip_reason}")
        facts.runners.admit(points)
    # A GPU's gain over slow CPU code is a false one, so the kernel's libraries compete too.
    for name, variant in cpu[0].job.spec.variants.items():
        if variant.yardstick and variant.cpu and name != validation.cpu:
            cpu += facts.points(candidate, name, batches, True)
    return Sweep(batches, cpu, gpu)


def run_sweep(sweep: Sweep, loop: Loop, parent: str) -> list[RunRecord]:
    points = [*sweep.cpu, *sweep.gpu]
    return [
        loop.execute(loop.prepare(point, parent), f"[{number}/{len(points)}]").record
        for number, point in enumerate(loop.runners.ahead_of(points), 1)
    ]


def crossing_of(sweep: Sweep, runs: list[RunRecord], estimate: Projection, device: Device) -> Crossing:
    """A runner times the kernel alone, so the rest of a call is added as the estimate has it."""
    on_device_us = device.gpu.launch_us if device.gpu else 0.0
    samples = []
    for index, batch in enumerate(sweep.batches):
        *cpu_times, gpu_time = (
            run.profile.metrics.find(*TIME_METRICS) if run.status == "ok" else None
            for run in runs[index :: len(sweep.batches)]
        )
        if any(cpu_times) and gpu_time:
            cpu_us = min(time.value for time in cpu_times if time)
            # A kernel's own time already holds the device's part of its launch.
            call_us = max(0.0, estimate.call_us - on_device_us * len(sweep.gpu[index].job.launches))
            samples.append(BatchTimes(batch, cpu_us, gpu_time.value + call_us + batch * estimate.transfer_us))
    return Crossing(samples, is_modelled=runs[-1].runner == "emulator")


@dataclass
class Assessed:
    name: str
    candidate: Candidate
    estimate: Projection
    functions: set[StackFrame]
    run: Imported
    sweep: Sweep | None = None
    crossing: Crossing | None = None

    def to_json(self) -> dict[str, Any]:
        found = {"found_break_even": self.crossing.batch} if self.crossing else {}
        return {"name": self.name, "run_id": self.run.record.run_id, **asdict(self.estimate), **found}


def assess_all(facts: Facts, shares: Shares | None, perf_stat: Path | None) -> list[Assessed]:
    """Best first. With no shares there are no scores, and the speedup decides."""
    found = [_assess(name, one, facts, shares, perf_stat) for name, one in facts.config.candidates.items()]
    return sorted(found, key=lambda one: (-(one.estimate.score or 0), -(one.estimate.speedup or 0)))


def _assess(
    name: str, given: Candidate, facts: Facts, shares: Shares | None, perf_stat: Path | None
) -> Assessed:
    with at(f"candidates.{name}"):
        functions = functions_of(name, given, shares)
        candidate, evidence = with_counters(facts.with_kernel(given), perf_stat)
        if shares and candidate.share is None:
            candidate = candidate.model_copy(update={"share": shares.share_of(functions)})
        found = estimate(candidate, facts.hardware(candidate), facts.config.margin)
        sweep = plan_sweep(facts, candidate, candidate.validation) if candidate.validation else None
    record = RunRecord(kernel=name, variant="estimate", runner="offload", device=facts.device_name)
    record.params = {"verdict": found.verdict, "frequency": candidate.frequency, "days": candidate.days}
    metrics = record.profile.metrics
    metrics.put("offload.share_pct", found.share and 100 * found.share, share_origin(given))
    metrics.put("offload.cpu_us", found.cpu_us, "declared" if candidate.cpu_us else "modelled")
    metrics.put("offload.gpu_us", found.gpu_us, "declared" if candidate.gpu_us else "modelled")
    for quantity in (*_MODELLED, "call_us", "transfer_us") if found.cpu_us else _MODELLED:
        metrics.put(metric(f"offload.{quantity}"), getattr(found, quantity), "modelled")
    record.profile.warnings, record.profile.notes = found.warnings, [evidence] if evidence else []
    record.diagnosis.bound = found.bound or "unknown"
    record.diagnosis.summary = _in_words(found, candidate)
    return Assessed(name, candidate, found, functions, Imported(record), sweep)


def add_crossing(one: Assessed, crossing: Crossing) -> None:
    one.crossing, profile = crossing, one.run.record.profile
    # Even beside a measured kernel, the launch and the transfers are the device's declared figures.
    profile.metrics.put("offload.found_break_even", crossing.batch, "modelled")
    profile.notes.append(_crossing_story(crossing, one.estimate))
    if crossing.samples:
        profile.details["tables"] = {f"Validation of {one.name}": _crossing_rows(crossing, one.estimate)}
        one.run.files["crossover.png"] = crossover_plot(
            crossing, one.estimate, f"{one.name} on {one.run.record.device}"
        )


def ranking_run(name: str, assessed: Sequence[Assessed], facts: Facts, shares: Shares | None) -> RunRecord:
    record = RunRecord(kernel=name, variant="ranking", runner="offload", device=facts.device_name)
    title = "Candidates, by share × speedup × frequency ÷ days (gains are modelled)"
    record.profile.details["tables"] = {title: _ranking_rows({one.name: one.estimate for one in assessed})}
    record.profile.notes = list(dict.fromkeys(facts.notes))
    record.diagnosis.summary = f"{assessed[0].name}: {assessed[0].run.record.diagnosis.summary}"
    for first, second in combinations(assessed, 2):
        if shares and (common := shares.share_of(first.functions, second.functions)):
            record.profile.warnings.append(
                f"{first.name} and {second.name} have {common:.1%} of the run in common, "
                "so their gains do not add up."
            )
    return record


def _in_words(found: Projection, candidate: Candidate) -> str:
    if found.verdict == "never" and found.cpu_us and found.transfer_us >= found.cpu_us:
        return (
            "Never, while the data crosses PCIe on each call: that alone takes "
            f"{format_time(found.transfer_us)} an item, and the CPU does the work in "
            f"{format_time(found.cpu_us)}. Only data that stays on the GPU could change that."
        )
    if found.speedup is None:
        return _MISSING
    if found.verdict == "never":
        return f"Never: at any batch, the GPU has at most {format_speedup(found.speedup)} the CPU's speed."
    opening = {
        "offload": "Worth offloading",
        "marginal": "Too small a part to matter much",
        "batch_first": "Batch first",
    }
    text = f"{opening[found.verdict]}: {format_speedup(found.speedup)}"
    if found.cpu_us:
        text += f" at a batch of {candidate.batch:,g}" if candidate.batch else " at large batches"
    text += f", which gives the whole run {format_speedup(found.end_to_end)}." if found.end_to_end else "."
    if found.break_even is not None:
        text += f" It breaks even at {_items(found.break_even)} items a call;"
        text += f" use {found.practical_batch:,} or more."
    if found.ceiling and found.bound:
        text += f" It is {found.bound}-bound,"
        text += f" and the rooflines cap the speedup at {format_speedup(found.ceiling)}."
    return text


def _ranking_rows(estimates: Mapping[str, Projection]) -> list[dict[str, str]]:
    def cell(value: float | None, show: Callable[[float], str]) -> str:
        return "" if value is None else show(value)

    rows = [
        {
            "candidate": name,
            "share": cell(found.share, "{:.1%}".format),
            "bound": found.bound or "",
            "ceiling": cell(found.ceiling, format_speedup),
            "speedup": cell(found.speedup, format_speedup),
            "break-even": "never" if found.verdict == "never" else cell(found.break_even, _items),
            "practical batch": cell(found.practical_batch, format_number),
            "whole run": cell(found.end_to_end, format_speedup),
            "score": cell(found.score, "{:.2f}".format),
            "verdict": found.verdict,
        }
        for name, found in estimates.items()
    ]
    return [{key: text for key, text in row.items() if any(other[key] for other in rows)} for row in rows]


def _crossing_story(crossing: Crossing, found: Projection) -> str:
    if not crossing.samples:
        return "No batch ran on both sides, so the prediction was not checked."
    first, last = crossing.samples[0], crossing.samples[-1]
    predicted = "never" if found.break_even is None else f"{_items(found.break_even)} items"
    if crossing.batch is not None:
        seen = f"{_items(crossing.batch)} items"
    else:
        seen = f"below {first.batch:,}" if crossing.always_ahead else f"not up to {last.batch:,}"
    kernel = "modelled by the emulator" if crossing.is_modelled else "measured"
    story = (
        f"Break-even predicted: {predicted}; found: {seen}. The CPU's times are measured; the GPU's "
        f"kernel is {kernel}, and its launch and transfer costs are declared."
    )
    if crossing.is_disturbed:
        story += " The CPU's times are erratic, so run this again on a quiet machine."
    elif found.cpu_us and (fixed := first.cpu_us - first.batch * found.cpu_us) > 0.2 * found.call_us:
        story += f" A call on the CPU costs about {format_time(fixed)} too, which the prediction leaves out."
    return story


def _crossing_rows(crossing: Crossing, found: Projection) -> list[dict[str, str]]:
    gpu = "GPU call (modelled)" if crossing.is_modelled else "GPU call (kernel measured)"
    rows = []
    for batch, cpu_us, gpu_us in crossing.samples:
        row = {"batch": f"{batch:,}", "CPU (measured)": format_time(cpu_us), gpu: format_time(gpu_us)}
        row["speedup"] = format_speedup(cpu_us / gpu_us)
        if times := found.times_us(batch):
            row["predicted speedup"] = format_speedup(times[0] / times[1])
        rows.append(row)
    return rows


def _items(count: float) -> str:
    return f"{count:,.1f}" if count < 100 else f"{count:,.0f}"
