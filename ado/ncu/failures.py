"""What ncu's error texts mean, and what to do about each."""

import re

from ado.system.errors import AdoError

NO_METRIC = "this GPU has no metric"
PROGRAM_FAILED = "the program exited with status"
NO_MATCH = "no kernel launch matched"


class NcuError(AdoError):
    """`permanent` means that no other kernel would fare better on this machine."""

    def __init__(self, cause: str, fix: str, permanent: bool = False) -> None:
        super().__init__(cause, fix, permanent)
        self.cause, self.fix, self.permanent = cause, fix, permanent

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}"


# The text to look for, the cause, the fix, and whether it is the machine's fault.
_KNOWN = (
    (
        "ERR_NVGPUCTRPERM",
        "this user may not read the GPU's performance counters (ERR_NVGPUCTRPERM)",
        "run as root, give a container --cap-add=SYS_ADMIN, or have the nvidia module loaded with "
        "NVreg_RestrictProfilingToAdminUsers=0",
        True,
    ),
    (
        "driver resource was unavailable",
        "another tool holds the GPU's performance counters",
        "stop the other profiler, or pause DCGM with `dcgmi profile --pause`",
        True,
    ),
    (
        "driver is not compatible",
        "this ncu does not work with the installed driver",
        "install the Nsight Compute of the driver's CUDA version and set ncu.path, or update the driver",
        True,
    ),
    (
        "failed to connect to the CUDA driver",
        "ncu found no CUDA driver",
        "check that nvidia-smi works here, and start a container with --gpus",
        True,
    ),
    (
        "Cannot lock GPU clock",
        "ncu cannot lock the clocks of this GPU, as on a MIG instance",
        "set ncu.clock_control=none",
        True,
    ),
    (
        "not supported on device",
        "this ncu does not support the GPU",
        "set ncu.path to a version that does: older for Volta and before, newer for a recent GPU",
        True,
    ),
    (
        "InterprocessLockFailed|Failed to open/create lock file",
        "ncu cannot take its lock file, which another user owns",
        "point TMPDIR at a folder of your own",
        True,
    ),
    (
        r"Failed to find metric (?:regex:)?\^?(?P<detail>[\w\\.:]+)",
        NO_METRIC + " {detail}",
        "take it out of ncu.metrics; `ncu --query-metrics` lists the valid names",
        True,
    ),
    (
        r"==ERROR== (?P<detail>.*(?:unrecognised option|for option|did not match any|[Oo]ption '?-).*)",
        "ncu rejected its command line: {detail}",
        "check ncu.set, ncu.flags and ncu.clock_control against `ncu --help`",
        True,
    ),
    (
        "LaunchFailed",
        "a kernel failed while ncu replayed it",
        "check it with compute-sanitizer; if kernels wait for each other or for the host, "
        "add --replay-mode=application to ncu.flags",
        False,
    ),
    (
        r"application returned an error code \((?P<detail>-?\d+)\)",
        PROGRAM_FAILED + " {detail} under ncu",
        "run it without ncu to see why",
        False,
    ),
    (
        "No kernels were profiled",
        NO_MATCH,
        "check the kernel's name, and that the program launches it",
        False,
    ),
)


def explain(output: str) -> NcuError | None:
    """The failure that ncu's output reports, if it reports one. Errors come on either stream."""
    for pattern, cause, fix, permanent in _KNOWN:
        if found := re.search(pattern, output):
            detail = (found.groupdict().get("detail") or "").replace("\\", "").rstrip(". \r")
            return NcuError(cause.format(detail=detail[:200]), fix, permanent)
    if found := re.search(r"==ERROR== (.+)", output):
        return NcuError(
            f"ncu failed: {found[1].rstrip('. ')[:200]}", "run the same ncu command by hand to see more"
        )
    return None
