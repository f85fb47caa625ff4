"""Run a sweep through Hydra's plugins: joblib or Slurm to launch it, Optuna to choose its points."""

import copy
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from ado.config.request import Request
from ado.config.schema import Point
from ado.loop.bench import Result
from ado.loop.execute import execute
from ado.loop.logbook import Logbook
from ado.model.record import RunRecord
from ado.results.snapshot import Snapshot
from ado.sweep import jobs, search
from ado.sweep.launchers import Backend, Joblib, Slurm
from ado.sweep.search import Addressed
from ado.sweep.winners import inspect, to_inspect
from ado.system.errors import AdoError, InputError
from ado.tracking.location import StoreError

log = logging.getLogger(__name__)

_NO_ANSWER = "its job ended without a result; resume=true runs it again"


def dispatch(
    logbook: Logbook, request: Request, parent: str, points: Sequence[Point], defaults: Sequence[str] = ()
) -> list[Result]:
    """Every job logs its own run under `parent`. `points` are the sweep's, or a search's first ones."""
    config = copy.deepcopy(request.master)
    context = HydraContext(request.composer.loader, Callbacks(config))
    with ExitStack() as stack:
        folder = stack.enter_context(_sweep_folder(logbook, config))
        config.hydra.sweep.dir = str(folder)
        pool: _Here | _Pool = _Here(logbook, parent)
        if request.launcher != "basic":
            pool = _Pool(logbook, request, parent, points, context, config)
            stack.callback(pool.close)
        if request.sweeper == "optuna":
            results = search.minimize(request, defaults, context, config, pool.measure)
        else:
            addressed = request.addressed([*defaults, *request.sweep_overrides])
            size = max(config.hydra.sweeper.max_batch_size or 0, 0) or len(addressed)
            batches = [addressed[start : start + size] for start in range(0, len(addressed), size)]
            results = [result for batch in batches for result in pool.measure(batch)]
        pool.inspect(to_inspect(results))
    return results


class _Here:
    """Hydra's basic launcher: one point after another, in this process."""

    def __init__(self, logbook: Logbook, parent: str) -> None:
        self.logbook, self.parent = logbook, parent

    def measure(self, batch: Sequence[Addressed]) -> list[Result]:
        return [execute(self.logbook, point, self.parent) for _, point in batch]

    def inspect(self, winners: Sequence[Result]) -> None:
        for winner in winners:
            inspect(self.logbook, winner, self.parent)


class _Pool:
    def __init__(
        self,
        logbook: Logbook,
        request: Request,
        parent: str,
        points: Sequence[Point],
        context: HydraContext,
        config: DictConfig,
    ) -> None:
        self.logbook, self.folder = logbook, Path(config.hydra.sweep.dir)
        # The jobs need a real parent, so a store that is down stops the sweep before it has cost anything.
        self.store = logbook.store
        self.parent = logbook.run_id_of(parent)
        self.backend: Backend
        if request.launcher == "slurm":
            self.backend = Slurm(config.hydra.launcher, request, points, self.folder)
            if logbook.location.database:
                log.warning("SQLite is unsafe across nodes; set MLFLOW_TRACKING_URI to a tracking server")
        else:
            self.backend = Joblib(config.hydra.launcher, points)
        pick_gpu = not request.sets("runner.gpu")
        task = jobs.Task(
            self.folder, self.parent, request.config_dirs, pick_gpu, self.backend.driver, jobs.thread_limits()
        )
        # Hydra composes a config in each job, which is used only to carry the job's number.
        config.hydra.overrides.hydra = [f"hydra.sweep.dir={_quoted(self.folder)}", "hydra.sweep.subdir=."]
        self.launcher = Plugins.instance().instantiate_launcher(context, task, config)
        self.note = [f"{key}={value}" for key, value in request.literals.items() if key == "note"]
        self.count = 0

    def measure(self, batch: Sequence[Addressed]) -> list[Result]:
        own = [[o for o in overrides if not o.lstrip("+~").startswith("hydra")] for overrides, _ in batch]
        mailboxes = self._launch([[*overrides, *self.note] for overrides in own])
        return [self._result(mailbox, point) for mailbox, (_, point) in zip(mailboxes, batch, strict=True)]

    def inspect(self, winners: Sequence[Result]) -> None:
        for winner, mailbox in zip(winners, self._launch(winners) if winners else (), strict=True):
            if isinstance(answer := mailbox.get("answer"), Result):
                winner.record, winner.files = answer.record, answer.files
            else:
                log.warning("%s was not profiled: %s", winner.record.variant, answer or "its job died")

    def close(self) -> None:
        if logs := self.backend.close():
            with suppress(StoreError):
                self.store.describe_group(self.parent, logs, {"ado.jobs": str(self.count)})

    def _launch(self, orders: Sequence[jobs.Order]) -> list[jobs.Mailbox]:
        mailboxes = [jobs.Mailbox(self.folder, self.count + offset) for offset in range(len(orders))]
        self.count += len(orders)
        for mailbox, order in zip(mailboxes, orders, strict=True):
            mailbox.put("order", order)
        log.info("launching %d job%s", len(orders), "s" * (len(orders) > 1))
        try:
            with self.backend.launching():
                numbers = [[f"+ado_job={mailbox.number}"] for mailbox in mailboxes]
                for returned in self.launcher.launch(numbers, mailboxes[0].number):
                    _ = returned.return_value  # raises what the job did not expect
        except KeyboardInterrupt:
            for mailbox in mailboxes:
                if isinstance(begun := mailbox.get("begun"), RunRecord) and not mailbox.get("answer"):
                    jobs.close_lost(self.logbook, begun, self.parent, "interrupted")
            raise
        return mailboxes

    def _result(self, mailbox: jobs.Mailbox, point: Point) -> Result:
        answer, begun = mailbox.get("answer"), mailbox.get("begun")
        if isinstance(answer, Result):
            return answer
        record = begun if isinstance(begun, RunRecord) else _never_begun(point)
        if isinstance(answer, AdoError):
            record.status, record.error = "failed", str(answer)
            self.logbook.add(record, parent_id=self.parent)
        else:
            record = jobs.close_lost(self.logbook, record, self.parent, _NO_ANSWER)
        return Result(point, record, Snapshot({}, Path(), {}))


def _never_begun(point: Point) -> RunRecord:
    job, settings = point.job, point.settings
    return RunRecord(
        kernel=job.kernel,
        variant=job.variant,
        runner=settings.runner.name,
        device=point.device.name if point.device else "unknown",
        size=job.size,
        params=job.params,
        cache=settings.cache,
    )


@contextmanager
def _sweep_folder(logbook: Logbook, config: DictConfig) -> Iterator[Path]:
    """In the store's folder, or in `hydra.sweep.dir` if that was set. It is gone when the sweep ends."""
    written: Any = OmegaConf.to_container(config.hydra.sweep)
    is_set = not written["dir"].startswith("multirun/${now:")
    base = Path(config.hydra.sweep.dir).absolute() if is_set else logbook.location.folder / "sweeps"
    made = [folder for folder in (base, *base.parents) if not folder.exists()]
    try:
        base.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix="sweep-", dir=base, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(f"cannot make a folder in {base}: {error.strerror}; set hydra.sweep.dir") from None
    try:
        with scratch:
            yield Path(scratch.name)
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def _quoted(path: Path) -> str:
    return QuotedString(str(path), Quote.single).with_quotes()
