"""Run ncu on a command, and read what it found."""

import logging
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ado.model.kernel_names import base_name
from ado.model.profile import Profile
from ado.model.reader import ImportOptions
from ado.model.settings import CacheMode, NcuSettings
from ado.ncu.command import Selection, collecting, controlling, selecting, with_overrides
from ado.ncu.failures import NO_MATCH, NO_METRIC, PROGRAM_FAILED, NcuError, explain
from ado.ncu.locate import locate
from ado.ncu.profiles import sequence_profile
from ado.ncu.reading import note_settings, read_report
from ado.ncu.report import Report
from ado.system.errors import InputError
from ado.system.recording import signal_profiler, start_profiler
from ado.system.userfile import UserFile

__all__ = ["Capture", "Ncu", "NcuError", "Selection", "find_ncu"]

log = logging.getLogger(__name__)

_PROBE_TIMEOUT_S = 120.0
_PROBE_METRIC = "sm__cycles_elapsed.sum"
_BY_HAND = "run the program under ncu by hand to see why"
_GRACE_S = 5.0
_OUTPUT_BYTES = 1 << 20


@dataclass(frozen=True)
class Capture:
    report: bytes  # the .ncu-rep
    command: list[str]
    report_data: Report  # launch by launch between start and stop; by kernel and shape for named kernels

    def sequence(self) -> Profile:
        return sequence_profile(self.report_data)


@dataclass(frozen=True)
class Ncu:
    path: Path
    version: str

    def flags(
        self, settings: NcuSettings, arch: str | None, cache: CacheMode, select: Selection
    ) -> list[str]:
        own = [
            *("--target-processes", "all", "--import-source", "yes"),
            *selecting(select),
            *controlling(settings, cache, self.version),
            *collecting(settings, arch),
        ]
        return with_overrides(own, settings.flags)

    def profile(
        self,
        command: Sequence[str],
        settings: NcuSettings,
        *,
        arch: str | None,
        cache: CacheMode = "cold",
        select: Selection | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Capture:
        """`env` is added to this process's environment. Every failure is an `NcuError`."""
        select = select or Selection()
        try:
            return self._capture(command, self.flags(settings, arch, cache, select), select, settings, env)
        except NcuError as error:
            functions = [base_name(name) for name in select.kernels]
            if arch and error.cause.startswith(NO_METRIC):
                # Another version of ncu may name a metric differently. Its sections know their own names.
                arch = None
            elif error.cause == NO_MATCH and any("<" in name for name in select.kernels):
                log.info("ncu spells the template's arguments differently; profiling any instance of it")
                select = replace(select, kernels=functions)
            else:
                raise
        return self._capture(command, self.flags(settings, arch, cache, select), select, settings, env)

    def _capture(
        self,
        command: Sequence[str],
        flags: list[str],
        select: Selection,
        settings: NcuSettings,
        env: Mapping[str, str] | None,
    ) -> Capture:
        with tempfile.TemporaryDirectory(prefix="ado-ncu-") as folder:
            path, failure = self._run(flags, command, Path(folder), settings.timeout_s, env)
            # Named launches stand whatever the program did later. A sequence may have broken off.
            if failure and not (
                select.kernels and path.is_file() and failure.cause.startswith(PROGRAM_FAILED)
            ):
                raise failure
            try:
                report = read_report(UserFile(path), ImportOptions(sequence=not select.kernels))
            except InputError as error:
                reason = str(error).removeprefix(f"{path}: ")
                raise NcuError(f"ncu's report is unusable: {reason}", _BY_HAND) from None
            note_settings(report, " ".join(flags), f"ncu {self.version}")
            report.notes += [f"{failure.cause.capitalize()}."] if failure else []
            return Capture(path.read_bytes(), [str(self.path), *flags, *command], report)

    def probe(
        self, command: Sequence[str], settings: NcuSettings, env: Mapping[str, str] | None = None
    ) -> None:
        """Read one counter of `command`'s first launch, to learn early that ncu cannot work here."""
        own = ["--launch-count", "1", "--metrics", _PROBE_METRIC, *controlling(settings, "hot", self.version)]
        chosen = [flag for flag in settings.flags if flag.startswith("--clock-control=")]
        with tempfile.TemporaryDirectory(prefix="ado-ncu-") as folder:
            timeout_s = min(settings.timeout_s, _PROBE_TIMEOUT_S)
            _, failure = self._run(with_overrides(own, chosen), command, Path(folder), timeout_s, env)
        if failure:
            raise failure

    def _run(
        self,
        flags: Sequence[str],
        command: Sequence[str],
        folder: Path,
        timeout_s: float,
        env: Mapping[str, str] | None,
    ) -> tuple[Path, NcuError | None]:
        """Where the report is, and what went wrong."""
        # ncu would take a program whose name starts with a dash for one of its own flags.
        program = shutil.which(command[0])
        if program is None:
            raise NcuError(f"there is no program {command[0]!r}", "check the command")
        report = folder / "profile.ncu-rep"
        # A % in the report's name starts one of ncu's macros.
        destination = ["--force-overwrite", "--export", str(report).replace("%", "%%")]
        argv = [str(self.path), *flags, *destination, str(Path(program).absolute()), *command[1:]]
        log.debug("running %s", shlex.join(argv))
        status, output = _execute(argv, folder / "output", timeout_s, env)
        if status != 0 or not report.is_file():
            cause = f"ncu exited with status {status}" if status else "ncu wrote no report"
            failure = explain(output) or NcuError(cause, _BY_HAND)
            if failure.cause.startswith(PROGRAM_FAILED) and (said := _last_words(folder / "output")):
                failure = NcuError(failure.cause, f"its last line was: {said}")
            return report, failure
        return report, None


def find_ncu(path: str | None = None) -> Ncu:
    return Ncu(*locate(path))


def _execute(
    argv: list[str], log_path: Path, timeout_s: float, env: Mapping[str, str] | None
) -> tuple[int, str]:
    # A file and not a pipe, which a child of the program could hold open for ever.
    with log_path.open("w+b") as sink:
        process = start_profiler(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
        )
        try:
            status = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise NcuError(
                f"ncu took more than {timeout_s:g} s", "raise ncu.timeout_s, or profile a smaller ncu.size"
            ) from None
        finally:
            _stop(process)
        sink.seek(0)
        lines = (line for line in sink if b"==ERROR==" in line or b"==WARNING==" in line)
        return status, b"".join(lines)[:_OUTPUT_BYTES].decode(errors="replace")


def _last_words(log_path: Path) -> str:
    """The program's own last line, which is usually its error. ncu's lines start with ==."""
    with log_path.open("rb") as file:
        file.seek(max(0, log_path.stat().st_size - _OUTPUT_BYTES))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines()]
    return next((line[:200] for line in reversed(lines) if line and not line.startswith("==")), "")


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ask first: an ncu that is killed outright leaves the GPU's clocks locked."""
    if process.poll() is None:
        signal_profiler(process, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
    signal_profiler(process, signal.SIGKILL)
    process.wait()
