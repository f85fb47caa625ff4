"""A stand-in for ncu: it records its command line, then hands back a report or prints an error."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

# What ncu prints, and its exit status.
ERRORS = {
    "permission": (
        "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access NVIDIA GPU Performance "
        "Counters on the target device 0.",
        1,
    ),
    "dcgm": ("==ERROR== Profiling failed because a driver resource was unavailable.", 9),
    "driver": ("==ERROR== Cuda driver is not compatible with Nsight Compute.", 1),
    "mig": ("==ERROR== Cannot lock GPU clock frequencies on MIG!", 1),
    "device": ("==ERROR== Profiling is not supported on device 0.", 1),
    "metric": ("==ERROR== Failed to find metric regex:^no__such\\.(sum|min|max|avg|pct|ratio|max_rate)$", 9),
    "program": ("==ERROR== The application returned an error code (3).", 3),
    "no_kernels": ("==WARNING== No kernels were profiled.", 0),
    "silent": ("", 0),
    "hang": ("", 0),
}

_SCRIPT = """\
import json, subprocess, sys, time
from pathlib import Path

folder = Path(__file__).parent
plan = json.loads((folder / "ncu.json").read_text())
words = sys.argv[1:]
if words == ["--version"]:
    print(f"NVIDIA (R) Nsight Compute Command Line Profiler\\nVersion {plan['version']}.0 (build 1)")
    sys.exit()
with open(folder / "ncu.calls", "a") as calls:
    print(json.dumps(words), file=calls)
at = words.index("--export")
if plan["error"] and any(plan["only_with"] in word for word in words):
    time.sleep(60 if plan["error"] == "hang" else 0)
    print(plan["text"])
    sys.exit(plan["status"])
destination = Path(words[at + 1].replace("%%", "%"))
report = Path(plan["report"]).read_bytes() if plan["report"] else b"NVR\\0"
program = subprocess.Popen(words[at + 2 :]) if plan["run_command"] else None
written = 0
while program and program.poll() is None:
    # Like the real one, it adds each launch to the file as that ends. These are the report's own again.
    if plan["writes_early"] and (log := Path("gpu-calls.jsonl")).exists():
        for written in range(written + 1, log.read_text().count("profiler stop") + 1):
            print('==PROF== Profiling "k"', flush=True)
            with open(destination, "ab") as file:
                file.write(report if written == 1 else report[8 + int.from_bytes(report[4:8], "little") :])
    time.sleep(0.01)
destination.write_bytes(report)
if program and program.returncode:
    print(f"==ERROR== The application returned an error code ({program.returncode}).")
    sys.exit(program.returncode)
"""


@dataclass
class FakeNcu:
    path: Path

    @property
    def calls(self):
        """The arguments of each call but `--version`."""
        log = self.path.with_name("ncu.calls")
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def install(
    folder, report=None, error=None, run_command=False, only_with="", version="2026.1.0", writes_early=True
):
    """`report` may have any form that ado reads. `only_with` limits `error` to calls with that text."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    text, status = ERRORS[error] if error else ("", 0)
    plan = {
        "report": report and str(report),
        "error": error,
        "text": text,
        "status": status,
        "run_command": run_command,
        "only_with": only_with,
        "version": version,
        "writes_early": writes_early,
    }
    (folder / "ncu.json").write_text(json.dumps(plan))
    program = folder / "ncu"
    program.write_text(f"#!{sys.executable} -S\n{_SCRIPT}")
    program.chmod(0o755)
    return FakeNcu(program)
