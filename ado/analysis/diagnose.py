"""From a profile to what bounds it, what to try first, and whether to stop."""

from collections.abc import Collection, Sequence

from ado.analysis.bound import classify, is_finished
from ado.analysis.joint import joint_fix
from ado.analysis.load import MEMORY_UNITS, Load
from ado.analysis.rules.advice import WORTHWHILE, Advice
from ado.analysis.rules.registry import LAUNCH_RULES, VARIANT_RULES
from ado.analysis.timing_only import diagnose_timing
from ado.hardware.device import Device
from ado.model.profile import Diagnosis, Finding, LaunchProfile, Profile
from ado.system.units import format_speedup

_MINOR = 0.1  # a launch with less of the time than this is mentioned only for a gain
_NEEDLESS_FLOPS = 2.0  # times those declared: padding and epilogues stay under that


def diagnose(profile: Profile, device: Device | None) -> Diagnosis:
    if device and not device.gpu:
        return diagnose_timing(profile, device)
    launches = profile.launches or [LaunchProfile(name="", metrics=profile.metrics)]
    loads = [Load(launch, profile, device) for launch in launches]
    longest = max(loads, key=lambda load: load.time_us or 0)
    findings = _findings(loads)
    joint = None if _open(findings) else joint_fix(longest, _share(longest, loads))
    if joint:
        findings = _findings(loads, wanted=joint.ids)
    if not longest.units:
        return diagnose_timing(profile, device).model_copy(update={"findings": findings})
    bound, summary = classify(longest)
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
    for variant_rule in VARIANT_RULES:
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
    if len(loads) == 1:
        return 1.0
    return (load.time_us or 0) / (sum(other.time_us or 0 for other in loads) or 1)


def _cap(load: Load, advice: Advice) -> str:
    if not advice.gain or not advice.gain.next_unit:
        return ""
    effect = "which caps the gain" if advice.gain.speedup >= WORTHWHILE else "so expect little"
    return " " + _sentence(f"{load.busy(advice.gain.next_unit)}, {effect}")


def _open(findings: Sequence[Finding]) -> list[Finding]:
    return [
        finding
        for finding in findings
        if finding.id != "cache_resident" and (finding.speedup is None or finding.speedup >= WORTHWHILE)
    ]


def _verdict(loads: Sequence[Load], findings: Sequence[Finding]) -> tuple[str, bool]:
    if open_findings := _open(findings):
        first = open_findings[0]
        worth = f", worth about {format_speedup(first.speedup)}" if first.speedup else ""
        return f"Start with {first.id}{worth}.", False
    unfinished = sum(_share(load, loads) or 1 for load in loads if not is_finished(load))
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
