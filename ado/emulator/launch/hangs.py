"""Says why a launch cannot end: a barrier that some never reach, a wait that nothing satisfies, or a loop."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ado.emulator.engine import state
from ado.emulator.launch.device import DeviceState, Resident
from ado.emulator.launch.faults import fault_of, line_at, shared_place
from ado.emulator.results import Fault, FaultKind

_WAITS_SHOWN = 3
_REGISTERS, _BYTES, _ARRIVALS, _BARRIER, _UNSEEN_PHASE, _PRODUCER, _PHASE, _IDLE = range(8)


def deadlock(device: DeviceState) -> Fault:
    warps = device.current.warps
    thread = _first_thread(warps["at_collective"], warps["at_barrier"])
    # A lane at a barrier has already moved past it.
    pc = _pc_of(device.current, thread) - (0 if warps["at_collective"].any() else 1)
    message = f"divergent barrier: {device.program.steps[pc].opcode} waits for threads that never come to it"
    return fault_of(device, FaultKind.DIVERGENT_BARRIER, message, pc, thread)


def endless_loop(device: DeviceState, reason: str) -> Fault:
    resident = _stuck(device)
    warps = resident.warps
    thread = _first_thread(warps["live"] & ~warps["at_barrier"] & ~warps["at_collective"], warps["live"])
    # Name the branch that closes the loop, as the thread could be anywhere inside it.
    pc, code = _pc_of(resident, thread), device.code
    calls = np.array([step.is_call for step in device.program.steps])
    closing = (code["flow"] == state.BRANCH) & ~calls & (code["target"] <= pc) & (code["pc"] >= pc)
    pc = int(np.argmax(code["executed"] * closing)) if (code["executed"] * closing).any() else pc
    return fault_of(device, FaultKind.ENDLESS_LOOP, f"endless loop: {reason}", pc, thread, resident)


class _Wait(NamedTuple):
    """One that is lower in this order is likelier to be the cause of the others."""

    order: int
    pc: int
    thread: int
    cause: str


def endless_wait(device: DeviceState, trap: Fault | None = None) -> Fault:
    """`trap` is that of a thread which gave up after so many tries."""
    resident, waits = _stuck(device), dict[int, _Wait]()
    for warp in resident.warps[resident.warps["refused"] != 0]:
        pc, thread = int(warp["wait_pc"]), warp["agent"] * state.WARP_SIZE + _lowest(int(warp["refused"]))
        order, cause = _cause(device, resident, warp)
        waits[pc] = min(wait := _Wait(order, pc, int(thread), cause), waits.get(pc, wait))
    for warp in resident.warps[resident.warps["at_barrier"] != 0]:
        thread = int(warp["agent"]) * state.WARP_SIZE + _lowest(int(warp["at_barrier"]))
        pc = _pc_of(resident, thread) - 1
        waits.setdefault(pc, _at_barrier(device, pc, thread))
    first, *others = sorted(waits.values())[:_WAITS_SHOWN]
    message = f"a wait that can never end, for {first.cause}"
    message += "".join(f". Also stuck is {line_at(device, wait.pc)}, for {wait.cause}" for wait in others)
    if trap:
        return replace(
            trap, message=f"{trap.message}, as it gave up {line_at(device, first.pc)}: {first.cause}"
        )
    return fault_of(device, FaultKind.DEADLOCK, message, first.pc, first.thread, resident)


def _at_barrier(device: DeviceState, pc: int, thread: int) -> _Wait:
    """One in a loop may hold up the rest. One at the kernel's end is only where idle warps gather."""
    code, opcode = device.code, device.program.steps[pc].opcode
    is_looped = ((code["flow"] == state.BRANCH) & (code["target"] <= pc) & (code["pc"] > pc)).any()
    is_last = not is_looped and not (code["access"][pc:].any() or code["table"][pc:].any())
    order = _IDLE if is_last or opcode.startswith("wgmma") else _BARRIER
    return _Wait(order, pc, thread, f"threads that never come to its {opcode}")


def _cause(device: DeviceState, resident: Resident, warp: Any) -> tuple[int, str]:
    if device.program.steps[warp["wait_pc"]].opcode.startswith("setmaxnreg"):
        start = device.request.options.registers
        return (
            _REGISTERS,
            f"registers: setmaxnreg asks for more than other warps give up, of {start} for each thread",
        )
    barrier = resident.mbarriers[warp["wait_address"] // 8]
    name = f"the mbarrier at {shared_place(device, int(warp['wait_address']))}"
    due, come, expected, pending = (
        barrier[key] for key in ("bytes_due", "bytes_come", "expected", "pending")
    )

    def last(key: str) -> str:
        return f" (the last at {line_at(device, barrier[key])})"

    if due != come and (due or not pending):
        told = f"expects {due:,} bytes" + last("expect_pc") * bool(due)
        return _BYTES, f"bytes: {name} {told}, and copies bring {come:,}" + last("copy_pc") * bool(come)
    if pending != expected or come:
        arrived = expected - pending
        return _ARRIVALS, f"arrivals: {name} needs {expected}, and gets {arrived}" + last("arrive_pc") * bool(
            arrived
        )
    phase = int(barrier["phase"])
    if (unseen := phase - int(barrier["seen"])) > 1:
        return _ARRIVALS, (
            f"arrivals: {name} has completed {unseen} phases since a wait last saw one, so it gets more "
            f"than its {expected} for each"
        )
    # A producer that never starts holds up its consumers, and not the other way round.
    later = device.code[int(warp["wait_pc"]) + 1 :]
    is_producer = later[(later["access"] == state.READ) | (later["results"] > 2)]["bulk"][:1].any()
    completed = f"has completed {phase}, the last unseen" if unseen else f"has completed {phase}"
    return _UNSEEN_PHASE if unseen else _PRODUCER if is_producer else _PHASE, (
        f"a phase: {name} {completed}, and gets none of its {expected} arrivals for the next; "
        f"a wait on parity {phase % 2} is for that next one, and one on parity {1 - phase % 2} would pass"
    )


def _stuck(device: DeviceState) -> Resident:
    return next(
        resident for resident in (device.current, *device.residents) if resident.cluster["running"][0]
    )


def _lowest(lanes: int) -> int:
    return (lanes & -lanes).bit_length() - 1


def _first_thread(preferred: np.ndarray, otherwise: np.ndarray) -> int:
    masks = preferred if preferred.any() else otherwise
    warp = int(np.flatnonzero(masks)[0])
    return warp * state.WARP_SIZE + _lowest(int(masks[warp]))


def _pc_of(resident: Resident, thread: int) -> int:
    return int(resident.warps["pc"][divmod(thread, state.WARP_SIZE)])
