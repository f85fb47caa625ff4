"""The sentences that the terminal, the notes and the pages share."""

from ado.model.profile import Finding
from ado.model.record import AuditRecord, Comparison, RunRecord
from ado.report.tables import describe_time, times_of, total_speedups
from ado.system.units import format_size, format_speedup

TOP_FINDINGS = 3


def setting(run: RunRecord) -> str:
    caches = f", {run.cache} caches" if run.cache else ""
    return " ".join(filter(None, (format_size(run.size), f"on {run.device} ({run.runner}{caches})")))


def verdict(comparison: Comparison) -> str:
    if comparison.speedup is None:
        return f"{comparison.verdict.capitalize()}: {comparison.method}"
    interval = " to ".join(map(format_speedup, comparison.interval or ()))
    figure = f"speedup {format_speedup(comparison.speedup)}" + (f" ({interval})" if interval else "")
    return f"{comparison.verdict.capitalize()}: {figure} in {comparison.metric}, {comparison.method}"


def outcome(comparison: Comparison) -> list[str]:
    """What follows a verdict: the promise against the result, and the limit that remains."""
    promise = [comparison.expectation.summary] if comparison.expectation else []
    return promise + ([f"What limits it now: {comparison.limit_now}"] if comparison.limit_now else [])


def bound(run: RunRecord) -> str:
    diagnosis = run.diagnosis
    return (
        diagnosis.summary
        if diagnosis.bound == "unknown"
        else f"Bound: {diagnosis.bound}. {diagnosis.summary}"
    )


def finding_heading(finding: Finding) -> str:
    gain = f", estimated gain {format_speedup(finding.speedup)}" if finding.speedup else ""
    return finding.id + gain + (f", at {finding.location}" if finding.location else "")


def audit_summary(audit: AuditRecord) -> list[str]:
    best = audit.best
    if best is None:
        return ["No iteration has been right yet."]
    text = f"Best: {best.variant} (iteration {best.iteration}), {describe_time(best)}"
    if best.decision != "baseline" and (gain := total_speedups(audit).get(best.uid)):
        text += f", {format_speedup(gain)} over the baseline"
    lines = [text + "."]
    # Each yardstick is set against the best variant of its own precision.
    for yardstick in (run for run in audit.others if run.yardstick and run.status == "ok"):
        peers = [run for run in audit.iterations if run.profile.precision == yardstick.profile.precision]
        peers = [run for run in peers if run.decision != "rejected"] or peers
        theirs, *others = times_of([yardstick, *peers])
        pairs = zip(others, peers, strict=True)
        times = [(t.value, run.variant) for t, run in pairs if t and theirs and t.name == theirs.name]
        if theirs and times:
            ours, name = min(times)
            lines.append(
                f"{name} runs at {format_speedup(theirs.value / ours)} the speed of {yardstick.variant}."
            )
    return lines
