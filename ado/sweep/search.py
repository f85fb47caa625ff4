"""Let Hydra's Optuna sweeper choose the points, so as to minimize time."""

import logging
import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException

from ado.config.compose import first_value
from ado.config.points import Point
from ado.config.request import Request
from ado.loop.loop import RunResult
from ado.model.metrics import TIME_METRICS
from ado.sweep.launchers import hydra_setup
from ado.system.errors import InputError

log = logging.getLogger(__name__)

Measure = Callable[[Sequence[Point]], Iterable[RunResult]]


def probes(request: Request, defaults: Sequence[str]) -> list[str]:
    """The overrides of one point for each variant, which shows a bad config before anything runs."""
    fixed, swept = _split(request, defaults)
    if not swept:
        raise InputError("Optuna needs something to choose, such as params.TILE=8,16,32")
    for override in swept:
        if not override.key_or_group.startswith("params.") and override.key_or_group != "variant":
            raise InputError(
                f"Optuna chooses params and the variant; with '{override.input_line}' "
                "it would set times against each other that mean different things"
            )
    sweeper = request.master.hydra.sweeper
    if sweeper.storage is not None:
        raise InputError(
            "the store holds the trials, so leave hydra.sweeper.storage unset and use resume=true"
        )
    if min(sweeper.n_trials, sweeper.n_jobs) < 1:
        raise InputError("hydra.sweeper.n_trials and hydra.sweeper.n_jobs must be at least 1")
    firsts = [(o.input_line or "") if o.key_or_group == "variant" else first_value(o) for o in swept]
    return [*fixed, *firsts]


def minimize(request: Request, defaults: Sequence[str], measure: Measure) -> list[RunResult]:
    import optuna

    fixed, swept = _split(request, defaults)
    trials = _Trials(request, fixed, measure)
    context, config = hydra_setup(request)
    config.hydra.sweeper.params = {}
    try:
        sweeper: Any = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=lambda _: None, config=config
        )
    except HydraException as error:
        raise InputError(f"cannot set up Optuna: {error.__cause__ or error}") from None
    sweeper.sweeper.launcher = trials
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with tempfile.TemporaryDirectory(prefix="ado-optuna-") as config.hydra.sweep.dir:
            sweeper.sweep([override.input_line for override in swept])
    except (ValueError, NotImplementedError) as error:
        if trials.count:
            raise
        raise InputError(f"Optuna cannot search these ranges: {error}") from None
    finally:
        optuna.logging.set_verbosity(verbosity)
    log.info("%d trials, at %d distinct points", trials.count, len(trials.results))
    return list(trials.results.values())


class _Trials:
    """Stands where the sweeper expects its launcher, and answers each trial with a time."""

    def __init__(self, request: Request, fixed: list[str], measure: Measure) -> None:
        self.request, self.fixed, self.measure = request, fixed, measure
        self.results: dict[str, RunResult] = {}
        self.count = 0

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        self.count += len(job_overrides)
        trials = [self._points(overrides) for overrides in job_overrides]
        # A point that comes up again is not measured again, or noise would get more chances to crown it.
        new = {key: point for trial in trials for key, point in trial.items() if key not in self.results}
        if new:
            self.results |= zip(new, self.measure(list(new.values())), strict=True)
        times = [min((_objective(self.results[key]) for key in trial), default=math.inf) for trial in trials]
        return [JobReturn(status=JobStatus.COMPLETED, _return_value=time) for time in times]

    def _points(self, overrides: Sequence[str]) -> dict[str, Point]:
        try:
            return {point.identity: point for point in self.request.grid([*self.fixed, *overrides]).points}
        except InputError as error:
            log.warning("the trial %s is not run: %s", " ".join(overrides), error)
            return {}


def _objective(result: RunResult) -> float:
    """Optuna would propose a failed trial again and again, so a failure counts as endlessly slow."""
    record = result.record
    time = record.time(*TIME_METRICS)  # a kind that short and long kernels both have
    return time.value if time and record.status == "ok" and not record.yardstick else math.inf


def _split(request: Request, defaults: Sequence[str]) -> tuple[list[str], list[Override]]:
    parsed = request.composer.parse([*defaults, *request.sweep_overrides])
    last = {override.get_key_element(): override for override in parsed}.values()
    fixed = [override.input_line or "" for override in last if not override.is_sweep_override()]
    return fixed, [override for override in last if override.is_sweep_override()]
