"""Run a sweep's points through Hydra's joblib or submitit launcher, with resources and a clean end."""

import copy
import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from ado.config.compose import quoted
from ado.config.points import Point
from ado.config.request import Request
from ado.loop.session import Result, Session, new_record
from ado.results.folder import RunFolder, read_folder
from ado.sweep import jobs
from ado.system.errors import InputError

log = logging.getLogger(__name__)

_BATCH = 500  # points that are composed and launched at once, unless the sweeper's config says otherwise


def hydra_setup(request: Request) -> tuple[HydraContext, DictConfig]:
    config = copy.deepcopy(request.master)
    return HydraContext(request.composer.loader, Callbacks(config)), config


class Launcher:
    """Each job finds a run folder under its number, leaves its result there, and publishes it too.

    A launcher returns either every job's value or none, and one job that dies must not cost the others'.
    """

    def __init__(
        self, session: Session, request: Request, parent: RunFolder, probes: Sequence[Point], stack: ExitStack
    ) -> None:
        # The jobs need their parent, so a store that is down stops the sweep before it has cost anything.
        location = session.publisher.store().location
        context, config = hydra_setup(request)
        self._publisher, self._parent_id, self._count = session.publisher, parent.record.run_id, 0
        self._batch = max(config.hydra.sweeper.get("max_batch_size") or 0, 0) or _BATCH
        self._folder = stack.enter_context(_sweep_folder(location.folder, config))
        config.hydra.sweep.dir = str(self._folder)
        config.hydra.overrides.hydra = [f"hydra.sweep.dir={quoted(self._folder)}", "hydra.sweep.subdir=."]
        self._backend: Joblib | Slurm
        if request.launcher == "slurm":
            self._backend = Slurm(config.hydra.launcher, request, probes, self._folder)
            if location.database:
                log.warning("SQLite is unsafe across nodes; set MLFLOW_TRACKING_URI to a tracking server")
        else:
            self._backend = Joblib(config.hydra.launcher, probes)
        stack.callback(lambda: parent.files.update(self._backend.close()))
        stack.callback(jobs.close_runners)
        task = jobs.Task(
            self._folder,
            request.config_dirs,
            request.literals,
            not request.sets("runner.gpu"),
            self._backend.parent_pid,
        )
        self._launcher = Plugins.instance().instantiate_launcher(context, task, config)

    def measure(self, points: Iterable[Point]) -> Iterator[Result]:
        rest = iter(points)
        while batch := [
            Result(point, new_record(point, point.device)) for point in islice(rest, self._batch)
        ]:
            for result in batch:
                record = result.record
                record.parent_id, record.status, record.error = self._parent_id, "killed", jobs.NO_ANSWER
            self._launch(batch)
            yield from batch

    def inspect(self, winners: Sequence[Result]) -> None:
        if winners:
            self._launch(winners)

    def _launch(self, results: Sequence[Result]) -> None:
        numbered = dict(enumerate(results, self._count))
        self._count += len(results)
        orders = []
        for number, result in numbered.items():
            RunFolder(result.record).write(self._folder / str(number))
            own = [o for o in result.point.overrides if not o.lstrip("+~").startswith("hydra")]
            orders.append([*own, f"variant={quoted(result.point.job.variant)}", f"+{jobs.NUMBER}={number}"])
        log.info("launching %d job%s", len(orders), "s" * (len(orders) > 1))
        is_complete = False
        try:
            with self._backend.launching():
                for returned in self._launcher.launch(orders, min(numbered)):
                    _ = returned.return_value  # raises what the job did not expect
            is_complete = True
        finally:
            for number, result in numbered.items():
                answer = read_folder(self._folder / str(number))
                vars(result.record).update(vars(answer.record))
                # A job leaves the run's id only once the store has all of it.
                if not answer.record.run_id and (is_complete or answer.record.revision):
                    self._publisher.save(result.record, answer.files)


class Joblib:
    def __init__(self, launcher: DictConfig, points: Sequence[Point]) -> None:
        self.parent_pid: int | None = os.getpid()
        runners = {point.settings.runner.name for point in points}
        if launcher.n_jobs == 0:
            raise InputError("hydra.launcher.n_jobs must not be 0")
        if launcher.n_jobs == -1 and "cuda" in runners:
            from ado.measure.cuda.query import list_gpus

            launcher.n_jobs = len(list_gpus())
        elif launcher.n_jobs == -1 and "cpu" in runners:
            launcher.n_jobs = 1

    @contextmanager
    def launching(self) -> Iterator[None]:
        """Around one batch. On the way out no job of it runs, and one that died has raised nothing."""
        from joblib.externals.loky import BrokenProcessPool

        try:
            yield
        except BrokenProcessPool:
            log.warning("one of joblib's workers was killed, which ends them all; resume=true runs the rest")

    def close(self) -> dict[str, bytes]:
        from joblib.externals.loky import get_reusable_executor

        # Idle workers would stay for minutes, and serve the next sweep with this one's folder and store.
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)
        return {}


class Slurm:
    def __init__(self, launcher: DictConfig, request: Request, points: Sequence[Point], folder: Path) -> None:
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise InputError("sbatch and srun are not on PATH; run this on a login node of the cluster")
        self.parent_pid: int | None = None
        self.folder = folder / "slurm"
        self._ended: set[str] = set()
        launcher.submitit_folder = str(self.folder / "%j")
        # On a login node `auto` means the emulator, but the job decides for itself.
        wants_gpu = request.master.runner.name == "auto" and not request.sets("runner")
        wants_gpu |= "runner=auto" in request.overrides
        wants_gpu |= any(point.settings.runner.name == "cuda" for point in points)
        if wants_gpu and all(launcher[key] is None for key in ("gpus_per_node", "gpus_per_task", "gres")):
            launcher.gpus_per_node = 1

    @contextmanager
    def launching(self) -> Iterator[None]:
        from submitit.core.utils import FailedJobError, UncompletedJobError

        try:
            try:
                yield
            except (FailedJobError, UncompletedJobError) as error:
                if not self._open_jobs():
                    reason = str(error).strip().splitlines() or ["sbatch failed"]
                    raise InputError(f"Slurm refused the jobs: {reason[-1]}") from None
                # submitit gives up at the first job that died, while the others still run.
                for job in self._open_jobs():
                    job.wait()
        except BaseException:
            if ids := [job.job_id for job in self._open_jobs()]:
                log.warning("cancelling the sweep's Slurm jobs")
                subprocess.run(["scancel", *ids], check=False, stdout=2)
            raise
        finally:
            self._ended |= {job.job_id for job in self._open_jobs()}

    def close(self) -> dict[str, bytes]:
        """Returns the jobs' logs, by artifact path."""
        logs = {}
        for path in sorted(self.folder.glob("*/*_log.*")):
            with suppress(OSError):
                logs[f"slurm/{path.name}.txt"] = path.read_bytes()[-1_000_000:]
        return logs

    def _open_jobs(self) -> list[Any]:
        """Hydra's launcher keeps its jobs to itself, but each leaves a file."""
        from submitit import SlurmJob

        ids = {path.parent.name for path in self.folder.glob("*/*_submitted.pkl")} - self._ended
        return [SlurmJob(self.folder / "%j", job_id) for job_id in sorted(ids) if job_id[0].isdigit()]


@contextmanager
def _sweep_folder(store: Path, config: DictConfig) -> Iterator[Path]:
    """In the store's folder, or in `hydra.sweep.dir` if that was set. It is gone when the sweep ends."""
    written: Any = OmegaConf.to_container(config.hydra.sweep)
    is_set = not written["dir"].startswith("multirun/${now:")
    base = Path(config.hydra.sweep.dir).absolute() if is_set else store / "sweeps"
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
