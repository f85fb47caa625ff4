"""Find nsys, record a program with it, and export its reports."""

import math
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ado.system.errors import InputError
from ado.system.recording import run_quietly, run_recorder
from ado.system.userfile import UserFile
from ado.toolchain.toolkit import ask_version, programs

INSTALL_HINT = (
    "install Nsight Systems (conda-forge's nsight-compute package holds it too) and put nsys on PATH"
)
_EXPORT_TIMEOUT_S = 3600
_PROBE_TIMEOUT_S = 60
_VERSION = re.compile(r"Nsight Systems version (\d+(?:\.\d+)*)")


@dataclass(frozen=True)
class Nsys:
    path: Path
    version: str

    def profile_command(self, command: Sequence[str], report: Path, flags: Sequence[str] = ()) -> list[str]:
        """CPU sampling is off: it needs privileges, and slows the host, which widens the gaps."""
        ours = {"--trace": "cuda,nvtx", "--sample": "none", "--cpuctxsw": "none"}
        if tuple(map(int, self.version.split("."))) >= (2022, 4):
            ours["--cuda-graph-trace"] = "node"  # or a graph's kernels stay hidden
        short = {"-t": "--trace", "-s": "--sample"}
        given = {short.get(flag[:2], flag.partition("=")[0]) for flag in flags}
        defaults = [f"{flag}={value}" for flag, value in ours.items() if flag not in given]
        # nsys expands % in the name of its output.
        output = str(report).replace("%", "%%")
        return [str(self.path), "profile", *defaults, *flags, f"--output={output}", *command]

    def profile(
        self,
        command: Sequence[str],
        folder: Path,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        seconds: float = math.inf,
    ) -> tuple[Path, int | str]:
        """The report, and how the program ended."""
        argv, deadline = self.profile_command(command, folder / "report", flags), time.monotonic() + seconds
        ending = run_recorder(argv, env, lambda: time.monotonic() > deadline)
        return self._report_in(folder, "its message is above"), ending

    def probe(self) -> None:
        """Record a program that does nothing: only that shows whether the importer is there and works."""
        with tempfile.TemporaryDirectory(prefix="ado-nsys-") as folder:
            argv = self.profile_command(["true"], Path(folder, "report"))
            try:
                said = run_quietly(argv, _PROBE_TIMEOUT_S).stdout.strip().rpartition("\n")[2]
            except subprocess.TimeoutExpired:
                said = f"it gave no answer in {_PROBE_TIMEOUT_S} s"
            self._report_in(Path(folder), said)

    def _report_in(self, folder: Path, said: str) -> Path:
        report = next((path for path in folder.iterdir() if path.suffix in (".nsys-rep", ".qdrep")), None)
        if report is None and any(folder.glob("*.qdstrm")):
            raise InputError(
                f"{self.path} lacks the importer that makes a report of a recording; {INSTALL_HINT}"
            )
        if report is None:
            raise InputError(f"nsys wrote no report: {said}")
        return report

    def export(self, report: Path, file: UserFile) -> Path:
        """The database, beside the report. `file` is what the user named, which errors blame."""
        database = report.with_name("trace.sqlite")
        argv = [str(self.path), "export", "--type=sqlite", f"--output={database}", str(report)]
        try:
            done = run_quietly(argv, _EXPORT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise file.error(f"nsys export did not finish in {_EXPORT_TIMEOUT_S} s") from None
        if done.returncode or not database.exists():
            lines = [line.strip() for line in done.stdout.splitlines() if line.strip()]
            errors = [line for line in lines if re.search(r"error|fail|invalid|version", line, re.I)]
            said = (errors or lines or [f"status {done.returncode}"])[0][:200]
            raise file.error(
                f"nsys {self.version} cannot export it: it is cut off, damaged or from a newer nsys ({said})"
            )
        return database


def find_nsys(path: str | None = None) -> Nsys:
    """The given one, else the one on PATH, else one in the usual folders of the toolkit and of ncu."""
    for candidate in [Path(shutil.which(path) or path)] if path else programs("nsys"):
        if found := _VERSION.search(ask_version(candidate)):
            return Nsys(candidate.absolute(), found[1])
    raise InputError(f"'{path}' is not a working nsys" if path else f"nsys was not found; {INSTALL_HINT}")


def usable_nsys() -> Nsys:
    """The first that makes a report. The one inside Nsight Compute often cannot."""
    failures = []
    for candidate in list(map(str, programs("nsys"))) or [""]:
        try:
            nsys = find_nsys(candidate)
            nsys.probe()
            return nsys
        except InputError as error:
            failures.append(error)
    raise failures[0]
