"""What the store keeps about a run and an audit."""

import statistics
import time
from typing import Any, Literal

from pydantic import Field

from ado.model.base import Stored
from ado.model.expr import Value
from ado.model.profile import Diagnosis, Profile

FORMAT_VERSION = 1

Status = Literal["ok", "wrong", "failed", "timeout", "killed", "skipped"]
Decision = Literal["baseline", "kept", "rejected", "undecided"]
Verdict = Literal["faster", "slower", "same", "inconclusive"]

_PUBLIC_FIELDS = (
    "run_id", "kernel", "variant", "runner", "device", "size", "params", "status", "error",
    "audit", "iteration", "previous_run_id", "baseline_run_id", "decision",
    "cache", "hypothesis", "reason", "content_key", "yardstick", "reproduces",
)  # fmt: skip


class Change(Stored):
    metric: str
    origin: str
    before: float
    after: float
    kernel: str | None = None  # in a timeline, where the change is one kernel's


class Expectation(Stored):
    """What the finding behind a step promised, beside what happened."""

    finding: str
    expected_speedup: float | None = None
    counter: Change | None = None
    counter_moved: bool | None = None
    time_moved: bool | None = None
    summary: str = ""


class Comparison(Stored):
    verdict: Verdict
    metric: str | None = None
    speedup: float | None = None  # before ÷ after
    interval: tuple[float, float] | None = None
    method: str = ""
    warnings: list[str] = []
    changes: list[Change] = []
    expectation: Expectation | None = None
    limit_now: str = ""
    rounds_us: list[tuple[list[float], list[float]]] = []  # raw samples of both sides, measured again


class Environment(Stored):
    host: str = ""
    platform: str = ""
    versions: dict[str, str] = {}
    git: dict[str, Value] = {}


class RunRecord(Stored):
    format: int = FORMAT_VERSION
    run_id: str = ""  # empty until it is logged
    started: float = Field(default_factory=time.time)  # seconds since 1970
    kernel: str
    variant: str
    runner: str  # or the profiler that wrote an imported file
    device: str
    size: dict[str, int] = {}
    params: dict[str, Value] = {}
    dtypes: dict[str, str] = {}
    cache: str | None = None
    seed: int | None = None
    status: Status = "ok"
    error: str | None = None
    reproduces: str | None = None  # the run that this one repeats
    yardstick: bool = False
    audit: str | None = None
    iteration: int | None = None
    previous_run_id: str | None = None
    baseline_run_id: str | None = None
    decision: Decision | None = None
    hypothesis: str | None = None
    addresses: list[str] = []
    reason: str | None = None  # why the audit took this step
    content_key: str | None = None
    profile: Profile = Field(default_factory=Profile)
    diagnosis: Diagnosis = Field(default_factory=Diagnosis)
    comparison: Comparison | None = None  # with the baseline
    environment: Environment = Field(default_factory=Environment)
    artifacts: dict[str, str] = {}  # path to SHA-256

    @property
    def label(self) -> str:
        return self.variant if self.iteration is None else f"{self.iteration} {self.variant}"

    @property
    def is_failure(self) -> bool:
        return self.status not in ("ok", "skipped")

    def to_json(self) -> dict[str, Any]:
        """The public form, as `--json` prints it."""
        return {
            **{name: getattr(self, name) for name in _PUBLIC_FIELDS},
            "run_id": self.run_id or None,
            "metrics": self.profile.metrics.values,
            "origins": self.profile.metrics.origins,
            "bound": self.diagnosis.bound,
            "summary": self.diagnosis.summary,
            "stop": self.diagnosis.stop,
            "findings": [finding.model_dump() for finding in self.diagnosis.findings],
            "comparison": self.comparison and comparison_json(self.comparison),
            "launches": [
                {
                    "name": launch.name,
                    "grid": launch.grid,
                    "block": launch.block,
                    "metrics": launch.metrics.values,
                }
                for launch in self.profile.launches
            ],
            "medians_us": [statistics.median(samples) for samples in self.profile.samples_us],
            "tables": self.profile.details.get("tables", {}),
            "notes": self.profile.notes,
            "warnings": self.profile.warnings + self.profile.disturbances,
        }


class Group(Stored):
    """A parent run."""

    kind: str  # audit, sweep, or another command's name
    name: str
    key: str  # what finds it again: a hash of an audit's name, or of a sweep's overrides
    run_id: str = ""
    parent_id: str | None = None
    command: str | None = None


class AuditRecord(Stored):
    name: str
    run_id: str
    command: str | None = None
    iterations: list[RunRecord] = []
    others: list[RunRecord] = []  # yardsticks and skipped variants
    stop_reason: str | None = None

    @property
    def best(self) -> RunRecord | None:
        return next((run for run in reversed(self.iterations) if run.decision in ("baseline", "kept")), None)


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    return comparison.model_dump(mode="json", exclude={"rounds_us"})
