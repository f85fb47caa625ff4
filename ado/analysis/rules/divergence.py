"""Instructions run with many of a warp's threads switched off."""

import math

from ado.analysis.load import PIPES, Load, total
from ado.analysis.rules import traffic
from ado.analysis.rules.advice import Advice
from ado.hardware.architectures import WARP
from ado.model.metrics import Metrics

_WASTEFUL = 28
_GLARING = 24


def check(load: Load) -> Advice | None:
    active = load.value("warp.active_threads")
    if not active or active >= _WASTEFUL:
        return None
    evidence = f"{load.show('warp.active_threads')} of 32 threads are active per instruction"
    fix = (
        "Give the threads of a warp the same path: branch on the warp's index, group similar work, "
        "or replace short branches by selects."
    )
    threads = load.total("launch.threads")
    if threads and threads / math.ceil(threads / WARP) < _WASTEFUL:
        evidence += f", and a block of {threads:.0f} leaves part of a warp empty"
        fix = "Make the block a multiple of 32 threads."
    # Fuller warps make fewer shared requests. Global ones fetch the same sectors either way.
    saved = load.total("shared.wavefronts_ideal") * (1 - active / WARP)
    scales = dict.fromkeys(PIPES, active / WARP) | {"l1": traffic.remaining(traffic.l1_passes(load), saved)}
    return Advice(
        "divergence",
        load.gain(scales, overlap=WARP / active),
        evidence,
        fix,
        counter="warp.active_threads",
        location=load.hottest_line(_idle_lanes),
        glaring=active < _GLARING,
    )


def _idle_lanes(line: Metrics) -> float:
    active = line.find("warp.active_threads")
    warps = total(line, "instructions.warp")
    return warps * WARP - (warps * active.value if active else total(line, "instructions.thread"))
