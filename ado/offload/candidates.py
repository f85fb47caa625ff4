"""Each candidate's estimate as a run, and their ranking."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from ado.model.arguments import at
from ado.model.reader import Imported
from ado.model.record import RunRecord
from ado.model.vocabulary import metric
from ado.offload import report
from ado.offload.cpu_profile import Frame
from ado.offload.crossover import Crossing
from ado.offload.crossover_plot import crossover_plot
from ado.offload.estimate import Estimate, estimate
from ado.offload.facts import Facts, functions_of, share_origin, with_counters
from ado.offload.shares import Shares
from ado.offload.spec import Candidate
from ado.offload.validation import Sweep, plan_sweep

_MODELLED = (
    "ceiling",
    "call_us",
    "transfer_us",
    "break_even",
    "practical_batch",
    "speedup",
    "end_to_end",
    "score",
)


@dataclass
class Assessed:
    name: str
    candidate: Candidate
    estimate: Estimate
    functions: set[Frame]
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
    for quantity in _MODELLED if found.cpu_us else set(_MODELLED) - {"call_us", "transfer_us"}:
        metrics.put(metric(f"offload.{quantity}"), getattr(found, quantity), "modelled")
    record.profile.warnings, record.profile.notes = found.warnings, [evidence] if evidence else []
    record.diagnosis.bound = found.bound or "unknown"
    record.diagnosis.summary = report.verdict(found, candidate)
    return Assessed(name, candidate, found, functions, Imported(record), sweep)


def add_crossing(one: Assessed, crossing: Crossing) -> None:
    one.crossing, profile = crossing, one.run.record.profile
    # Even beside a measured kernel, the launch and the transfers are the device's declared figures.
    profile.metrics.put("offload.found_break_even", crossing.batch, "modelled")
    profile.notes.append(report.crossing_story(crossing, one.estimate))
    if crossing.samples:
        profile.details["tables"] = {
            f"Validation of {one.name}": report.crossing_rows(crossing, one.estimate)
        }
        one.run.files["crossover.png"] = crossover_plot(
            crossing, one.estimate, f"{one.name} on {one.run.record.device}"
        )


def ranking_run(name: str, assessed: Sequence[Assessed], facts: Facts, shares: Shares | None) -> RunRecord:
    record = RunRecord(kernel=name, variant="ranking", runner="offload", device=facts.device_name)
    title = "Candidates, by share × speedup × frequency ÷ days (gains are modelled)"
    record.profile.details["tables"] = {
        title: report.ranking_rows({one.name: one.estimate for one in assessed})
    }
    record.profile.notes = list(dict.fromkeys(facts.notes))
    record.diagnosis.summary = f"{assessed[0].name}: {assessed[0].run.record.diagnosis.summary}"
    for first, second in combinations(assessed, 2):
        if shares and (common := shares.share_of(first.functions, second.functions)):
            record.profile.warnings.append(
                f"{first.name} and {second.name} have {common:.1%} of the run in common, "
                "so their gains do not add up."
            )
    return record
