"""Join a timeline with its kernels' own profiles: which to profile, and what to do first."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ado.model.kernel_names import short_name
from ado.model.profile import Diagnosis, Finding, Profile
from ado.model.vocabulary import metric
from ado.system.units import counted, percent
from ado.timeline.breakdown import Phases, gain
from ado.timeline.diagnosis import TOO_SMALL
from ado.timeline.model import KERNELS, PARETO_SHARE, Kind, Operation, Operations, of_kind

_TYPICAL = 0.1
_BUSY = 0.7
_FAR_FROM_ROOF_PCT = 50.0


@dataclass(frozen=True)
class Target:
    kernel: Operation
    skip: int  # launches of it that come before a typical one


def choose_targets(phases: Phases, most: int) -> list[Target]:
    """The kernels that make 80% of the steady state's kernel time. Replaying NCCL's would hang its peers."""
    steady = phases.steady
    kernels = steady.kernels.only(Kind.KERNEL)
    chosen = Operations()
    for kernel in kernels[:most]:
        if (
            chosen.total_ns < PARETO_SHARE * kernels.total_ns
            and steady.time_of(kernel) >= TOO_SMALL * steady.span
        ):
            chosen.append(kernel)
    return [Target(kernel, _launches_before_typical(phases, kernel)) for kernel in chosen]


def _launches_before_typical(phases: Phases, kernel: Operation) -> int:
    """One kernel runs at many sizes. A typical launch is as long as those that make half of its time."""
    timeline = phases.whole.timeline
    name = timeline.names.index(kernel.name)
    everywhere, steady = (
        own[own["name"] == name]
        for own in (of_kind(part.activities, *KERNELS) for part in (timeline, phases.steady))
    )
    lengths = steady["end"] - steady["start"]
    ordered = np.sort(lengths)
    typical = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    first = steady[np.abs(lengths - typical) <= _TYPICAL * typical][0]
    # ncu counts in each process apart.
    return int(((everywhere["end"] <= first["start"]) & (everywhere["process"] == first["process"])).sum())


def rank_actions(phases: Phases, timeline: Diagnosis, kernels: Mapping[str, Diagnosis]) -> list[Finding]:
    """Every finding with its gain for the whole run, largest first. `kernels` are by their names."""
    whole = phases.whole
    actions = [finding for finding in timeline.findings if finding.launch not in kernels]
    for kernel in (kernel for kernel in whole.kernels if kernel.name in kernels):
        time = whole.time_of(kernel)
        for finding in kernels[kernel.name].findings:
            if finding.speedup and finding.speedup > 1:
                context = f"{short_name(kernel.name)} is {percent(time, whole.span)} of the run."
                changes = {"launch": kernel.name, "evidence": f"{context} {finding.evidence}"}
                speedup = gain(time * (1 - 1 / finding.speedup), whole.span)
                actions.append(finding.model_copy(update={**changes, "speedup": speedup}))
    # No gain is known only where nothing would be left of the run.
    return sorted(actions, key=lambda action: -(action.speedup or float("inf")))


def busy_but_far_from_roofs(phases: Phases, profiles: Mapping[str, Profile]) -> str | None:
    """Utilization, as nvidia-smi shows it, says only that some kernel was running."""
    steady = phases.steady
    reached = [
        (kernel.total_ns, pct)
        for kernel in steady.kernels
        if kernel.name in profiles and (pct := _pct_of_roof(profiles[kernel.name])) is not None
    ]
    time, busy = sum(ns for ns, _ in reached), steady.mean(lambda gpu: gpu.busy)
    if not time or busy < _BUSY * steady.span:
        return None
    mean = sum(ns * pct for ns, pct in reached) / time
    if mean >= _FAR_FROM_ROOF_PCT:
        return None
    return (
        f"The GPU looks busy ({percent(busy, steady.span)} of the time) but is far from its roofs: "
        f"{counted(len(reached), 'profiled kernel')}, with {percent(time, steady.kernels.total_ns)} of the "
        f"kernel time, at {mean:.0f}% of the roof on average."
    )


def _pct_of_roof(profile: Profile) -> float | None:
    if found := profile.metrics.find("roofline.pct_of_roof"):
        return found.value
    units = [profile.metrics.get(metric(f"sol.{unit}_pct")) for unit in ("sm", "memory")]
    return max((pct for pct in units if pct is not None), default=None)
