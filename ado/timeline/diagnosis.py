"""Rank what the rules found, and say what bounds the application."""

from dataclasses import replace

from ado.model.kernel_names import short_name
from ado.model.profile import Bound, Diagnosis, Finding
from ado.system.units import format_speedup
from ado.timeline import rules
from ado.timeline.breakdown import Phases, gain
from ado.timeline.model import KERNELS, TRANSFERS, Kind, Operation, Summary
from ado.timeline.operations import (
    duration,
    only,
    pareto_count,
    percent,
    short_launches,
    total_count,
    total_ns,
)
from ado.timeline.rules import Loss

# Shares of the steady state.
_TOO_SMALL = 0.02
_MINOR = 0.05  # listed, but after all that is larger
_BINDS = 0.2
# Shares of the whole trace, and of its busy time.
_LONG_STARTUP = 0.1
_HEAVY_TRANSFERS = 0.25

NO_KERNELS = "The trace has no kernels"
_VERDICTS: dict[Bound, str] = {
    "host": "The GPU waits for the host",
    "latency": "The GPU waits between queued work",
    "launch": "The GPU waits for launches",
    "transfer": "The GPU waits for transfers",
    "communication": "The GPU waits for other ranks",
    "unknown": "The GPU's kernels set the pace",
}


def diagnose_timeline(phases: Phases) -> Diagnosis:
    steady = phases.steady
    if not steady.span:
        said = (
            _pareto(steady.kernels)
            if steady.kernels
            else f"{NO_KERNELS}, and no other GPU work that took time."
        )
        return Diagnosis(summary=said)
    found = [
        (tier, loss) for tier, rules_ in enumerate(rules.TIERS) for rule in rules_ if (loss := rule(steady))
    ]
    found.sort(key=lambda pair: (pair[1].ns < _MINOR * steady.span, pair[0], -pair[1].ns))
    losses = [loss for _, loss in found if loss.ns >= _TOO_SMALL * steady.span]
    findings = [_finding(loss, phases) for loss in losses]
    findings += _startup_findings(phases, has_transfers=any(loss.id == "transfers" for loss in losses))
    largest = max(
        (loss for loss in losses if loss.bound != "unknown"), key=lambda loss: loss.ns, default=None
    )
    compute = steady.mean(lambda gpu: gpu.compute)
    binds = largest is not None and (largest.ns >= _BINDS * steady.span or compute < steady.span / 2)
    bound = largest.bound if largest and binds else "unknown"
    if not steady.kernels:
        summary = f"{NO_KERNELS}, only copies and memsets."
    else:
        idle = steady.mean(lambda gpu: gpu.idle)
        summary = (
            f"{_VERDICTS[bound]}: it computes for {percent(compute, steady.span)} of "
            f"{_phase_name(phases)} and is idle for {percent(idle, steady.span)}. "
            f"{_pareto(phases.whole.kernels)}"
        )
    return Diagnosis(bound=bound, summary=summary, findings=findings)


def diagnose_summary(summary: Summary) -> Diagnosis:
    """With no timestamps there is no idle time and no span, so no finding has a gain for the whole run."""
    kernels = sorted(only(summary.operations, *KERNELS), key=lambda op: -op.total_ns)
    copies = only(summary.operations, *TRANSFERS)
    losses = []
    if total_ns(copies) > _MINOR * total_ns(summary.operations):
        evidence, fix = rules.describe_transfers(copies)
        share = percent(total_ns(copies), total_ns(summary.operations))
        evidence += f" At stake: up to {duration(total_ns(copies))}, {share} of the GPU's work."
        losses.append(Loss("transfers", total_ns(copies), evidence, fix, counter="timeline.memcpy_us"))
    if short_launches(kernels) > max(total_count(kernels) / 2, 100):
        evidence = rules.describe_short_kernels(kernels)
        if launching := sum(ns for name, ns in summary.calls_ns.items() if "Launch" in name):
            evidence += f" The host spends {duration(launching)} in launch calls."
        losses.append(Loss("launch_overhead", 0, evidence, rules.LAUNCH_FIX, counter="timeline.kernel_count"))
    for top in only(kernels, Kind.KERNEL)[:1]:
        evidence = f"{rules.describe_kernel(top, kernels)} At stake: {duration(top.total_ns)}."
        losses.append(Loss("dominant_kernel", top.total_ns, evidence, rules.KERNEL_FIX, kernel=top.name))
    said = (
        _pareto(kernels) if kernels else f"{NO_KERNELS}: any that ran are in nsys's report cuda_gpu_kern_sum."
    )
    bound: Bound = "transfer" if kernels and total_ns(copies) > total_ns(kernels) else "unknown"
    return Diagnosis(
        bound=bound,
        summary=f"{said} A summary cannot show idle time.",
        findings=[loss.finding(None) for loss in losses],
    )


def _finding(loss: Loss, phases: Phases) -> Finding:
    steady = phases.steady.span
    per_gpu = " per GPU" if len(phases.steady.working) > 1 else ""
    stake = f"At stake: {duration(loss.ns)}{per_gpu}, {percent(loss.ns, steady)} of {_phase_name(phases)}"
    if phases.startup and (in_steady_state := gain(loss.ns, steady)):
        stake += f", which would gain up to {format_speedup(in_steady_state)}"
    evidence = f"{loss.evidence} {stake}."
    return replace(loss, evidence=evidence).finding(gain(loss.ns, phases.whole.span))


def _startup_findings(phases: Phases, has_transfers: bool) -> list[Finding]:
    """They come last, since a real run is mostly longer than the one that was traced."""
    startup, whole = phases.startup, phases.whole
    if startup is None:
        return []
    losses = []
    copying = rules.transfers(startup)
    if copying and not has_transfers and copying.ns >= _HEAVY_TRANSFERS * whole.mean(lambda gpu: gpu.busy):
        evidence = f"In start-up only, but much of all that the GPU does. {copying.evidence}"
        losses.append(Loss("transfers", copying.ns, evidence, copying.fix, counter=copying.counter))
    lasts = whole.span - phases.steady.span
    if lasts >= _LONG_STARTUP * whole.span:
        waiting = rules.idle_gaps(startup)
        evidence = (
            f"Start-up is left out of the findings above. {waiting.evidence if waiting else ''}".strip()
        )
        fix = "Ignore it if real runs are long. Otherwise cache compiled kernels, and allocate and load less."
        losses.append(Loss("startup", lasts, evidence, fix, counter="timeline.startup_us"))
    return [_finding(loss, Phases(whole, whole)) for loss in losses]


def _phase_name(phases: Phases) -> str:
    return "the steady state" if phases.startup else "the time"


def _pareto(kernels: list[Operation]) -> str:
    top, few = kernels[0], pareto_count(kernels)
    if len(kernels) == 1:
        return f"The only kernel is {short_name(top.name)}."
    return (
        f"{few} of {len(kernels):,} kernels {'makes' if few == 1 else 'make'} 80% of the kernel time; "
        f"the top one is {short_name(top.name)}, at {percent(top.total_ns, total_ns(kernels))}."
    )
