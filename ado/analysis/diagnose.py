"""From a profile to what bounds it, what to try first, and whether to stop."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ado.analysis.gains import amdahl
from ado.analysis.load import MEMORY_UNITS, SATURATED, WORTHWHILE, Advice, Load
from ado.analysis.roofline import NEAR_ROOF_PCT, binding_roof, place
from ado.analysis.rules import LAUNCH_RULES, SEQUENCE_RULES
from ado.hardware.device import Device
from ado.model.profile import Bound, Diagnosis, Finding, LaunchProfile, Profile
from ado.model.vocabulary import Metric
from ado.system.units import format_number, format_speedup, format_time

_MINOR = 0.1  # a launch with less of the time than this is mentioned only for a gain
_NEEDLESS_FLOPS = 2.0  # times those declared: padding and epilogues stay under that

_PACING = 0.6  # Nsight Compute calls a kernel latency-bound below this too
_FEW_WARPS_PCT = 35.0
_TIED = 1.05

# A full pipe of these is the problem's own work. A full L1 or integer pipe is the code's way of doing it.
_USEFUL_UNITS = ("dram", "l2", "fp32", "fp64", "fp16", "tensor")
# Without these, the rules that find wasted work had nothing to look at.
_NEEDED_TO_STOP: tuple[Metric, ...] = ("unit.fp64_pct", "unit.dram_pct", "instructions.warp")

_BOUND_PCT = 60.0  # further from its roof than this, a kernel is held back by something else


def diagnose(profile: Profile, device: Device | None) -> Diagnosis:
    if device and not device.gpu:
        return diagnose_timing(profile, device)
    launches = profile.launches or [LaunchProfile(name="", metrics=profile.metrics)]
    loads = [Load(launch, profile, device) for launch in launches]
    longest = max(loads, key=lambda load: load.time_us or 0)
    findings = _findings(loads)
    joint = None if worth_trying(findings) else _joint_fix(longest, _share(longest, loads))
    if joint:
        findings = _findings(loads, wanted=joint.ids)
    bound: Bound
    if profile.metrics.share_of_time("time.host_us") >= 0.5:
        bound, summary = "host", "the GPU mostly waits for the host"
    elif not longest.units:
        return diagnose_timing(profile, device, findings).model_copy(update={"findings": findings})
    else:
        bound, summary = _classify(longest)
        if len(loads) > 1:
            summary = f"In {longest.launch.name}, the longest of {len(loads)} launches, {summary}"
    verdict, stop = (joint.describe(), False) if joint else _verdict(loads, findings)
    return Diagnosis(bound=bound, summary=f"{_sentence(summary)} {verdict}", findings=findings, stop=stop)


def _findings(loads: Sequence[Load], wanted: Collection[str] = ()) -> list[Finding]:
    """Those in `wanted` are listed however little they gain."""
    findings = []
    for rule in LAUNCH_RULES:
        advised = [(load, advice) for load in loads if (advice := rule(load))]
        if advised and (finding := _for_variant(advised, loads, wanted)):
            findings.append(finding)
    for variant_rule in SEQUENCE_RULES:
        if finding := variant_rule(loads):
            findings.append(finding)
    return sorted(findings, key=_rank)


def _rank(finding: Finding) -> float:
    """An unknown gain may be a large one, so it ranks above those known to be negligible."""
    if finding.id == "cache_resident":
        return 0.0
    return -round(finding.speedup or WORTHWHILE - 0.01, 2)


def _for_variant(
    advised: Sequence[tuple[Load, Advice]], loads: Sequence[Load], wanted: Collection[str]
) -> Finding | None:
    """One rule's advice on several launches as one finding, with Amdahl's law for the gain."""

    def saving(load: Load, advice: Advice) -> float:
        return _share(load, loads) * (1 - 1 / advice.gain.speedup) if advice.gain else 0.0

    estimated = any(advice.gain for _, advice in advised) and all(_share(load, loads) for load in loads)
    speedup = 1 / (1 - sum(saving(*pair) for pair in advised)) if estimated else None
    if speedup is None or speedup < WORTHWHILE:
        advised = [
            (load, advice)
            for load, advice in advised
            if (advice.glaring or advice.id in wanted) and not 0 < _share(load, loads) < _MINOR
        ]
    if not advised:
        return None
    load, advice = max(advised, key=lambda pair: (saving(*pair), pair[0].time_us or 0))
    return Finding(
        id=advice.id,
        speedup=speedup,
        evidence=_sentence(advice.evidence) + _cap(load, advice),
        fix=advice.fix,
        origin=load.origin(advice.counter),
        location=advice.location,
        launch=load.launch.name or None,
        counter=load.key(advice.counter),
        moves_roof=advice.moves_roof,
    )


def _share(load: Load, loads: Sequence[Load]) -> float:
    in_kernels = load.profile.metrics.share_in_kernels()
    if len(loads) == 1:
        return in_kernels
    return in_kernels * (load.time_us or 0) / (sum(other.time_us or 0 for other in loads) or 1)


def _cap(load: Load, advice: Advice) -> str:
    if not advice.gain or not advice.gain.next_unit:
        return ""
    effect = "which caps the gain" if advice.gain.speedup >= WORTHWHILE else "so expect little"
    return " " + _sentence(f"{load.busy(advice.gain.next_unit)}, {effect}")


def worth_trying(findings: Sequence[Finding]) -> list[Finding]:
    return [
        finding
        for finding in findings
        if finding.id != "cache_resident" and (finding.speedup is None or finding.speedup >= WORTHWHILE)
    ]


def _start_with(finding: Finding) -> str:
    worth = f", worth about {format_speedup(finding.speedup)}" if finding.speedup else ""
    return f"Start with {finding.id}{worth}."


def _verdict(loads: Sequence[Load], findings: Sequence[Finding]) -> tuple[str, bool]:
    if open_findings := worth_trying(findings):
        return _start_with(open_findings[0]), False
    unfinished = sum(_share(load, loads) or 1 for load in loads if not _is_finished(load))
    if unfinished > 1 - 1 / WORTHWHILE:
        return "No rule finds 5% to gain, but the counters do not show that nothing is left.", False
    totals = loads[0].profile.metrics
    executed, needed = totals.get("compute.flops"), totals.get("work.flops")
    by_arithmetic = max(loads, key=lambda load: load.time_us or 0).busiest not in MEMORY_UNITS
    if by_arithmetic and executed and needed and executed > _NEEDLESS_FLOPS * needed:
        more = format_speedup(executed / needed)
        return f"No rule finds 5% to gain, but it executes {more} the FLOPs that the config declares.", False
    measured, modelled = totals.get("time.p50_us"), totals.get("model.time_us")
    if measured and modelled and measured > 1.25 * modelled:
        slower = format_speedup(measured / modelled)
        return f"No rule finds 5% to gain, but the run took {slower} the modelled time.", False
    return "Nothing worth 5% is left.", True


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _classify(load: Load) -> tuple[Bound, str]:
    """The bound, and a clause that gives the evidence for it."""
    assert load.busiest
    # Where DRAM is as good as tied with another unit, it is the limit that would remain.
    unit = "dram" if load.units.get("dram", 0.0) * _TIED >= max(load.peak, SATURATED) else load.busiest
    busiest = load.busy(unit)
    if load.fixed >= 0.5 and load.time_us:
        cost = format_time(load.fixed * load.time_us)
        return "launch", f"launching takes about {cost} (modelled), {load.fixed:.0%} of the time"
    if load.fixed >= 0.2:
        busiest += f", and launching takes {load.fixed:.0%} of the time (modelled)"
    if load.balance < 0.5 and load.pressure("dram") < _PACING:
        return "occupancy", f"the grid uses {load.total('launch.blocks'):.0f} of {load.sms:.0f} SMs"
    if load.pressure(unit) >= _PACING:
        return "memory" if unit in MEMORY_UNITS else "compute", busiest
    if all(unit in MEMORY_UNITS for unit in load.units) or not any(
        unit in MEMORY_UNITS for unit in load.units
    ):
        return "unknown", f"{busiest}, and the profile does not show the other units"
    warps = _resident_pct(load)
    if warps is not None and warps < _FEW_WARPS_PCT:
        return "occupancy", f"{warps:.0f}% occupancy does not hide the latencies: at the most, {busiest}"
    return "latency", f"warps mostly wait: at the most, {busiest}"


def _is_finished(load: Load) -> bool:
    """Only to be asked once no rule expects a gain: a busy unit alone is not a finished kernel."""
    if any(load.value(name) is None for name in _NEEDED_TO_STOP) or not load.ideal_sectors:
        return False
    return load.fixed >= 0.95 or any(
        load.pressure(unit) * _balance(load, unit) >= SATURATED for unit in _USEFUL_UNITS
    )


def _balance(load: Load, unit: str) -> float:
    return 1.0 if unit in MEMORY_UNITS else load.balance


def _resident_pct(load: Load) -> float | None:
    theoretical = load.value("occupancy.theoretical_pct")
    expected = theoretical and theoretical * min(1.0, load.value("launch.waves") or 1.0)
    return load.value("occupancy.achieved_pct") or expected


class _JointFix(NamedTuple):
    """Fixes that gain only together, because the unit that each relieves is what caps the others."""

    ids: list[str]
    speedup: float  # of the whole variant

    def describe(self) -> str:
        names = f"{', '.join(self.ids[:-1])} and {self.ids[-1]}"
        return f"No one change gains 5%, but {names} together are worth about {format_speedup(self.speedup)}."


def _joint_fix(load: Load, share: float) -> _JointFix | None:
    """`share` is this launch's part of the variant's time."""
    pacing = [unit for unit, busy in load.units.items() if busy * WORTHWHILE > load.peak]
    relieving: dict[str, dict[str, float]] = {
        advice.id: dict(advice.gain.scales)
        for rule in LAUNCH_RULES
        if (advice := rule(load)) and advice.gain
        if any(advice.gain.scales.get(unit, 1.0) * WORTHWHILE < 1 for unit in pacing)
    }
    scales = {unit: math.prod(own.get(unit, 1.0) for own in relieving.values()) for unit in load.units}
    gain = load.gain(scales) if len(relieving) > 1 else None
    speedup = amdahl(share, gain.speedup) if gain else 1.0
    return _JointFix(list(relieving), speedup) if speedup >= WORTHWHILE else None


def diagnose_timing(profile: Profile, device: Device | None, findings: Sequence[Finding] = ()) -> Diagnosis:
    """A time tells the distance to a roof, but only a finding with a gain tells a reason for it."""
    time, placement = profile.metrics.time(), place(profile)
    if time is None:
        return Diagnosis(summary="With no time and no unit's load, what limits it is unknown.")
    if device and device.gpu:
        launches_us = device.gpu.launch_us * (profile.metrics.get("launch.count") or 0)
        if 2 * launches_us >= time.value:
            summary = f"Launching alone takes about {format_time(launches_us)}, and the whole run "
            return Diagnosis(bound="launch", summary=summary + f"{format_time(time.value)}.")
    if placement is None:
        return Diagnosis(summary="With no roof and no counters, the time does not show what limits it.")
    share = f"At {format_number(placement.pct_of_roof)}% of the {binding_roof(profile, placement)} roof"
    if placement.pct_of_roof >= NEAR_ROOF_PCT:
        means = "moving fewer bytes" if placement.binding == "memory" else "less work or a faster pipe"
        return Diagnosis(bound=placement.binding, summary=f"{share}: only {means} can gain much.")
    headroom = f"{share}, which leaves up to {format_speedup(placement.headroom)}"
    bound: Bound = placement.binding if placement.pct_of_roof >= _BOUND_PCT else "unknown"
    if gaining := [finding for finding in worth_trying(findings) if finding.speedup]:
        return Diagnosis(bound=bound, summary=f"{headroom}. {_start_with(gaining[0])}")
    if bound != "unknown":
        return Diagnosis(bound=bound, summary=f"{headroom}.")
    return Diagnosis(summary=f"{headroom}; timing alone cannot tell what holds it back.")
