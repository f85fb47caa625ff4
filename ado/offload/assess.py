"""From a profile and a config of candidates to a ranking, logged under one parent run."""

import logging
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ado.loop.loop import Loop
from ado.model.reader import Imported
from ado.model.record import Group, RunRecord
from ado.offload.candidates import Assessed, add_crossing, assess_all, crossing_of, ranking_run, run_sweep
from ado.offload.config import load_offload
from ado.offload.facts import Facts
from ado.offload.importing import perf_run, stacks_run
from ado.offload.perf_stat import looks_like_perf_stat, read_perf_stat
from ado.offload.stacks import Shares, has_stacks, read_shares
from ado.system.errors import InputError
from ado.system.recording import run_recorder
from ado.system.text import storable
from ado.system.userfile import UserFile

log = logging.getLogger(__name__)


@dataclass
class Assessment:
    profiles: list[RunRecord] = field(default_factory=list)
    ranking: RunRecord | None = None
    candidates: list[Assessed] = field(default_factory=list)  # best first
    points: list[RunRecord] = field(default_factory=list)  # of the validations

    @property
    def runs(self) -> list[RunRecord]:
        own = [*self.profiles, *filter(None, [self.ranking])]
        return [*own, *(one.run.record for one in self.candidates), *self.points]


def offload(
    paths: Sequence[Path],
    overrides: Sequence[str] = (),
    command: Sequence[str] = (),
    config_dirs: Sequence[Path] = (),
) -> Assessment:
    files = _sort_files(paths)
    config, for_runs = load_offload(files.get("config"), overrides)
    if command and "profile" in files:
        raise InputError("name a profile or a command to record one, not both")
    facts = Facts(config, for_runs, config_dirs)
    profile = None if command else files.get("profile") or config.profile
    if not (profile or command or config.candidates or "perf stat" in files):
        raise InputError("name a CPU profile, a config with `candidates`, or a program after `--`")
    if for_runs and not any(candidate.validation for candidate in config.candidates.values()):
        log.warning("%s is ignored, since no candidate has a `validation`", for_runs[0])
    source = files.get("config") or profile or files.get("perf stat") or Path(command[0])
    name = storable(source.name).split(".")[0]
    shares, recorded = _record(command, config.thread) if command else (None, None)
    shares = read_shares(UserFile(profile), config.thread) if profile else shares
    outcome, parent = Assessment(), Group(kind="offload", name=f"offload {name}")
    with Loop(facts.runners) as loop:

        def save(run: Imported, parent_id: str | None = parent.uid) -> RunRecord:
            run.record.parent_id = parent_id
            loop.publisher.save(run.record, run.files)
            return run.record

        try:
            assessed = assess_all(facts, shares, files.get("perf stat"))
        except InputError:
            # A recording took as long as the program, so a fault in the config must not lose it.
            if shares and recorded:
                kept = save(_profile_run(shares, name, recorded, []), None)
                loop.publisher.wait()
                log.warning("the recording is kept in run %s", kept.run_id)
            raise
        profiles = [_profile_run(shares, name, recorded, assessed)] if shares else []
        if "perf stat" in files and not assessed:
            profiles += [
                Imported(perf_run(run, name)) for run in read_perf_stat(UserFile(files["perf stat"]))
            ]
        with loop.publisher.group(parent):
            outcome.profiles = list(map(save, profiles))
            swept = {one.name: run_sweep(one.sweep, loop, parent.uid) for one in assessed if one.sweep}
            if swept:
                # A run that beat the CPU's roofs has had them measured again.
                assessed = assess_all(facts, shares, files.get("perf stat"))
            outcome.candidates, outcome.points = assessed, [run for runs in swept.values() for run in runs]
            for one in assessed:
                if one.sweep:
                    add_crossing(one, crossing_of(one.sweep, swept[one.name], one.estimate, facts.device))
                save(one.run)
            if assessed:
                given: dict[str, bytes | Path] = (
                    {"candidates.yaml": files["config"]} if "config" in files else {}
                )
                outcome.ranking = save(Imported(ranking_run(name, assessed, facts, shares), given))
    return outcome


def _sort_files(paths: Sequence[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in paths:
        file = UserFile(path)
        if path.suffix.lower() in (".yaml", ".yml"):
            kind = "config"
        elif looks_like_perf_stat(file):
            kind = "perf stat"
        elif has_stacks(file):
            kind = "profile"
        else:
            raise file.error("not a .yaml config, folded stacks, a speedscope profile or `perf stat` output")
        if kind in files:
            raise InputError(f"ado offload takes one {kind}, but got {files[kind]} and {path}")
        files[kind] = path
    return files


def _record(command: Sequence[str], thread: str | None) -> tuple[Shares, bytes]:
    log.info("running %s under py-spy", shlex.join(command))
    with tempfile.TemporaryDirectory(prefix="ado-py-spy-") as folder:
        file = UserFile(_py_spy(command, Path(folder)))
        return read_shares(file, thread), file.read_bytes()


def _profile_run(shares: Shares, name: str, recorded: bytes | None, assessed: Sequence[Assessed]) -> Imported:
    run = stacks_run(shares, name, {frame for one in assessed for frame in one.functions})
    run.files |= {"profile.speedscope.json": recorded} if recorded else {}
    return run


def _py_spy(command: Sequence[str], folder: Path) -> Path:
    """A speedscope file of the threads that ran, in child processes too."""
    py_spy = shutil.which("py-spy", path=Path(sys.executable).parent) or shutil.which("py-spy")
    if py_spy is None:
        raise InputError("py-spy was not found; `pip install py-spy`, or name a profile")
    if shutil.which(command[0]) is None:
        raise InputError(f"the command '{command[0]}' was not found")
    output = folder / "profile.speedscope.json"
    argv = [py_spy, "record", "--format=speedscope", "--subprocesses", f"--output={output}", "--", *command]
    run_recorder(argv)
    # py-spy can fail after it has written the profile, when the program ends under it.
    if not output.exists() or not output.stat().st_size:
        raise InputError(
            "py-spy recorded nothing; its message is above. It needs a "
            "Python program that runs for a while, and permission to trace it (in a container: SYS_PTRACE)"
        )
    return output
