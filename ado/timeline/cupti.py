"""Record a program without nsys: a small library, loaded into it, writes CUPTI's activity records."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ado.system.errors import InputError
from ado.system.files import cache_dir, digest, replacing
from ado.system.recording import run_quietly, run_recorder
from ado.timeline.model import (
    API_VERSION,
    HOST_EVENT,
    Kind,
    Names,
    Timeline,
    TracedGpu,
    classify_copies,
    kernel_kind,
    link_launches,
    new_activities,
)
from ado.toolchain import toolkit
from ado.toolchain.ptx import demangle

ENOUGH_LAUNCHES = 50_000
ENOUGH_KERNEL_S = 10

_SOURCE = Path(__file__).with_name("injected") / "recorder.c"
_ROW = np.dtype([(name, "i8") for name in ("kind", "start", "end", "place", "id", "name", "bytes", "detail")])
# CUPTI's own numbers.
_COPY, _MEMSET, _DRIVER, _RUNTIME, _KERNEL, _MARKER, _PEER_COPY = 1, 2, 4, 5, 10, 12, 22
_OPENS, _CLOSES = 2, 4
_ERROR = re.compile("^error (.*)", re.MULTILINE)
_FINISHED = re.compile("^(ended|error)", re.MULTILINE)
_FLUSH_S = 3.0


@dataclass(frozen=True)
class Cupti:
    path: Path
    recorder: Path

    def record(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float | None
    ) -> "Recording":
        """For that long at most, or with None, until there are enough launches."""
        recording = Recording(folder)
        hooks = dict.fromkeys(("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"), str(self.recorder))
        env = {**env, **hooks, "ADO_RECORDING": str(folder), "ADO_CUPTI": str(self.path)}
        deadline = time.monotonic() + (seconds or 0)

        def is_enough() -> bool:
            return recording.has_enough() if seconds is None else time.monotonic() > deadline

        recording.ending = run_recorder(command, env, is_enough, recording.stop)
        return recording


class Recording:
    """A folder with three files for each process that used CUDA."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ending: int | str = 0
        self.symbols: dict[str, str] = {}  # the mangled name of each kernel
        self._counted: dict[Path, int] = {}
        self._launches = self._kernel_ns = 0

    def has_enough(self) -> bool:
        for path in self.folder.glob("*.events"):
            rows = _rows(path, first := self._counted.get(path, 0))
            self._counted[path] = first + len(rows)
            kernels = rows[(rows["kind"] == _KERNEL) & (rows["start"] > 0) & (rows["end"] > 0)]
            self._launches += len(kernels)
            self._kernel_ns += int((kernels["end"] - kernels["start"]).sum())
        # Where every process has failed, waiting brings nothing more.
        if (facts := self._facts().values()) and all(map(_ERROR.search, facts)):
            return True
        return self._launches >= ENOUGH_LAUNCHES or self._kernel_ns >= ENOUGH_KERNEL_S * 10**9

    def stop(self) -> None:
        """Have each process hand over what it still holds."""
        (self.folder / "stop").touch()
        deadline = time.monotonic() + _FLUSH_S
        while not all(map(_FINISHED.search, self._facts().values())) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _facts(self) -> dict[int, str]:
        return {int(path.stem): path.read_text(errors="replace") for path in self.folder.glob("*.facts")}

    def read(self) -> Timeline:
        names, gpus, warnings = Names(), dict[str, TracedGpu](), []
        parts = [(new_activities(0), np.empty(0, HOST_EVENT), np.empty(0, HOST_EVENT))]
        for pid, facts in sorted(self._facts().items()):
            rows = _rows(self.folder / f"{pid}.events")
            # CUPTI gives no time for work that had not ended.
            rows = rows[(rows["start"] > 0) & ((rows["end"] >= rows["start"]) | (rows["kind"] == _MARKER))]
            self._name(rows, pid, names)
            activities, calls, ranges = _events(rows, pid, names)
            activities["gpu"] = _number_gpus(activities["gpu"], facts, gpus)
            parts.append((activities, calls, ranges))
            warnings += [f"CUPTI's recording broke off: {why}." for why in _ERROR.findall(facts)]
            if len(activities) and not _FINISHED.search(facts):
                warnings.append("A process ended abruptly, so its last launches may be missing.")
        activities, calls, ranges = (np.concatenate(events) for events in zip(*parts, strict=True))
        everything = [events for events in (activities, calls, ranges) if len(events)]
        origin = min((events["start"].min() for events in everything), default=0)
        for events in everything:
            events["start"] -= origin
            events["end"] -= origin
        activities["launched"][activities["launched"] > 0] -= origin
        activities = activities[np.argsort(activities["start"], kind="stable")]
        timeline = Timeline(list(gpus.values()), list(names), activities, calls, ranges)
        timeline.capture_ns = timeline.last_end()
        timeline.warnings = list(dict.fromkeys(warnings))
        return timeline

    def _name(self, rows: np.ndarray, pid: int, names: Names) -> None:
        """Turn the hashes into indices of `names`."""
        entries = (self.folder / f"{pid}.names").read_bytes().decode(errors="replace").split("\0")[:-1]
        texts = {int(key): text for key, _, text in (entry.partition(" ") for entry in entries)}
        for kind in (_KERNEL, _DRIVER, _RUNTIME, _MARKER):
            keys, which = np.unique(rows["name"][rows["kind"] == kind], return_inverse=True)
            found = [texts.get(key, "(unnamed)") for key in keys.tolist()]
            if kind == _KERNEL:
                symbols, found = found, list(map(demangle, found))
                self.symbols |= zip(found, symbols, strict=True)
            elif kind != _MARKER:
                found = [API_VERSION.sub("", name) for name in found]
            rows["name"][rows["kind"] == kind] = np.array([names[name] for name in found], int)[which]


def _rows(path: Path, first: int = 0) -> np.ndarray:
    return np.fromfile(path, _ROW, path.stat().st_size // _ROW.itemsize - first, offset=first * _ROW.itemsize)


def _events(rows: np.ndarray, pid: int, names: Names) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    work = rows[np.isin(rows["kind"], (_KERNEL, _COPY, _PEER_COPY, _MEMSET))]
    activities = new_activities(len(work))
    for ours, theirs in (("start", "start"), ("end", "end"), ("name", "name"), ("gpu", "place")):
        activities[ours] = work[theirs]
    is_kernel, is_memset = work["kind"] == _KERNEL, work["kind"] == _MEMSET
    activities["process"] = pid
    activities["bytes"][~is_kernel] = work["bytes"][~is_kernel]
    activities["name"][~is_kernel] = np.where(is_memset[~is_kernel], names["memset"], names["memcpy"])
    codes = (np.where(is_kernel | is_memset, 0, work["detail"] >> shift & 255) for shift in (0, 8, 16))
    classify_copies(activities, *codes)
    activities["kind"][is_memset] = Kind.MEMSET
    kinds = np.array([kernel_kind(name) for name in names], "i1")
    activities["kind"][is_kernel] = kinds[work["name"][is_kernel]]

    # A call of the runtime's has the id of the driver's calls inside it, and stands for them.
    runtime, driver = (rows[rows["kind"] == kind] for kind in (_RUNTIME, _DRIVER))
    api = np.concatenate([runtime, driver[~np.isin(driver["id"], runtime["id"])]])
    calls = _host_events(api, pid)
    link_launches(activities, work["id"], calls, api["id"])

    marks = rows[rows["kind"] == _MARKER]
    opened, closed = (marks[marks["detail"] & flag > 0] for flag in (_OPENS, _CLOSES))
    _, firsts, lasts = np.intersect1d(opened["id"], closed["id"], return_indices=True)
    ranges = _host_events(opened[firsts], pid)
    ranges["end"] = closed["start"][lasts]
    return activities, calls, ranges


def _host_events(rows: np.ndarray, pid: int) -> np.ndarray:
    events = np.empty(len(rows), HOST_EVENT)
    for column in ("start", "end", "name"):
        events[column] = rows[column]
    events["process"], events["thread"] = pid, pid << 32 | rows["place"]
    return events


def _number_gpus(devices: np.ndarray, facts: str, gpus: dict[str, TracedGpu]) -> np.ndarray:
    """Adds to `gpus`, by UUID: under CUDA_VISIBLE_DEVICES, every rank calls its GPU 0."""
    described = {
        int(found[0]): found[1:] for found in re.findall(r"^gpu (\d+) (\w+) (\w+) (.*)", facts, re.M)
    }
    used, which = np.unique(devices, return_inverse=True)
    numbers = []
    for device in used.tolist():
        uuid, arch, name = described.get(device, (str(device), None, None))
        is_taken = any(gpu.label == f"GPU {device}" for gpu in gpus.values())
        label = f"GPU {max(int(gpu.label[4:]) for gpu in gpus.values()) + 1 if is_taken else device}"
        gpus.setdefault(uuid, TracedGpu(label, name, arch))
        numbers.append(list(gpus).index(uuid))
    return np.array(numbers, int)[which]


def find_cupti() -> Cupti:
    """The newest that the driver can run, and the recorder, which is compiled once."""
    majors = range(toolkit.driver_major() or toolkit.cuda_major() or 0, 11, -1)
    if (path := next(filter(None, map(toolkit.cupti_library, majors)), None)) is None:
        raise InputError(f"CUPTI was not found; {toolkit.INSTALL_HINT}")
    recorder = cache_dir("recorder") / f"{digest(_SOURCE)[:16]}-{os.uname().machine}.so"
    if not recorder.exists():
        choices = [shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
        if (compiler := next((words for words in choices if words and shutil.which(words[0])), None)) is None:
            raise InputError(
                "recording with CUPTI needs a C compiler, and none was found; install gcc, or set CC"
            )
        with replacing(recorder) as partial:
            flags = ["-std=gnu11", "-O2", "-shared", "-fPIC", "-pthread", "-o", str(partial)]
            if (done := run_quietly([*compiler, *flags, str(_SOURCE), "-ldl"])).returncode:
                said = next((line for line in done.stdout.splitlines() if "error" in line), "")
                raise InputError(f"{compiler[0]} cannot build the recorder ({said[:200]}); set CC to another")
    return Cupti(path, recorder)
