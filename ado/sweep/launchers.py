"""What ado adds around Hydra's joblib and submitit launchers: resources, failures and a clean end."""

import logging
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from omegaconf import DictConfig

from ado.config.request import Request
from ado.config.schema import Point
from ado.system.errors import InputError

log = logging.getLogger(__name__)


class Backend(Protocol):
    driver: int | None  # this process, where jobs are its children

    def launching(self) -> AbstractContextManager[None]:
        """Around one batch. On the way out no job of it runs, and one that died has raised nothing."""

    def close(self) -> dict[str, bytes]:
        """Returns the logs of the jobs, by artifact path."""


class Joblib:
    def __init__(self, launcher: DictConfig, points: Sequence[Point]) -> None:
        self.driver: int | None = os.getpid()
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
        self.driver: int | None = None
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
