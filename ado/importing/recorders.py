"""The first stage of `ado profile`: what a whole program does, by nsys, by CUPTI, or failing both by ncu."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ado.model.settings import NcuSettings
from ado.ncu.driver import Ncu, NcuError, find_ncu
from ado.ncu.report import Report
from ado.system.errors import AdoError, InputError
from ado.system.recording import ENOUGH, INTERRUPTED
from ado.system.userfile import UserFile
from ado.timeline.cupti import Cupti, find_cupti
from ado.timeline.model import Names, Timeline, TracedGpu, kernel_kind, new_activities
from ado.timeline.nsys import Nsys, find_nsys, usable_nsys
from ado.timeline.nsys_database import read_database, read_symbols

log = logging.getLogger(__name__)

NSYS_SECONDS = 120.0  # it tells nothing until it ends, so its launches cannot be counted
SURVEYED_LAUNCHES = 1000
_OWN_LIMITS = ("--duration", "-d", "--delay", "-y", "--capture-range", "-c")

Recorder = Nsys | Cupti | Ncu


@dataclass
class Recorded:
    tool: str
    timeline: Timeline  # from ncu, the kernels back to back
    ending: int | str  # as `run_recorder` gives it
    symbols: Mapping[str, str] = field(default_factory=dict)  # the mangled name of each kernel
    report: Path | None = None


def choose_recorder(wanted: str | None, nsys: str | None, ncu: str | None) -> tuple[Recorder, list[str]]:
    """The one that is wanted, or else the first that works, and why those before it do not."""
    finders: dict[str, Callable[[], Recorder]] = {
        "nsys": lambda: find_nsys(nsys) if nsys else usable_nsys(),
        "cupti": find_cupti,
        "ncu": lambda: find_ncu(ncu),
    }
    reasons: list[str] = []
    for name in [wanted] if wanted else finders:
        try:
            return finders[name](), reasons
        except AdoError as error:
            if wanted:
                raise InputError(str(error)) from None
            reasons.append(str(error).partition("; ")[0])
    raise InputError(f"nothing here can record a program ({', '.join(reasons)}); `ado doctor` has the fixes")


def record(
    recorder: Recorder,
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    seconds: float | None,
    nsys_flags: Sequence[str],
    ncu: NcuSettings,
) -> Recorded:
    """With no `seconds`, for as long as it takes to have enough."""
    if isinstance(recorder, Cupti):
        recording = recorder.record(command, folder, env, seconds)
        timeline = recording.read()
        if len(timeline.activities) or not timeline.warnings or recording.ending == INTERRUPTED:
            return Recorded("cupti", timeline, recording.ending, recording.symbols)
        log.warning("%s Trying ncu alone.", timeline.warnings[0])
    if isinstance(recorder, Nsys):
        is_limited = any(flag.partition("=")[0] in _OWN_LIMITS for flag in nsys_flags)
        seconds = seconds or (math.inf if is_limited else NSYS_SECONDS)
        report, ending = recorder.profile(command, folder, nsys_flags, env, seconds)
        database = recorder.export(report, file := UserFile(report))
        return Recorded("nsys", read_database(database, file), ending, read_symbols(database, file), report)
    try:
        timeline = _back_to_back(find_ncu(ncu.path).survey(command, ncu, SURVEYED_LAUNCHES))
    except NcuError as error:
        raise InputError(f"ncu cannot list the program's kernels: {error}") from None
    return Recorded("ncu", timeline, ENOUGH if len(timeline.activities) >= SURVEYED_LAUNCHES else 0)


def _back_to_back(report: Report) -> Timeline:
    """Only to choose kernels and weigh their findings by: ncu runs each alone, and knows no gaps."""
    launches = sorted(
        (int(number), kernel.name, round(ns or 0))
        for kernel in report.kernels
        for number, ns in kernel.durations_ns
    )
    names, activities = Names(), new_activities(len(launches))
    activities["name"] = [names[name] for _, name, _ in launches]
    activities["kind"] = [kernel_kind(name) for _, name, _ in launches]
    activities["end"] = np.cumsum([ns for _, _, ns in launches])
    activities["start"][1:] = activities["end"][:-1]
    typical = report.kernels[0].typical
    return Timeline([TracedGpu("GPU 0", typical.device, typical.arch)], list(names), activities)
