"""Puts the engine's faults into words."""

import re
from pathlib import PurePath

import numpy as np

from ado.emulator.engine import clocks, state
from ado.emulator.engine.taint import FROM_COPY
from ado.emulator.launch.device import DeviceState, Resident
from ado.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BITS
from ado.emulator.options import coordinates
from ado.emulator.results import Fault, FaultKind

_ACCESSES = {state.READ: "read", state.WRITE: "write", state.UPDATE: "atomic", state.ASYNC_WRITE: "cp.async"}


def fault_at(
    device: DeviceState, kind: FaultKind, message: str, pc: int, thread: int, resident: Resident | None = None
) -> Fault:
    file, line = device.program.steps[pc].line
    block = coordinates((resident or device.current).block["number"][0], device.request.grid)
    return Fault(kind, message, file, line, block, coordinates(thread, device.request.block))


def engine_fault(device: DeviceState) -> Fault:
    names = ("fault", "fault_pc", "fault_thread", "fault_address", "fault_other")
    code, pc, thread, address, other = (int(device.machine[name]) for name in names)
    if code == state.DEADLOCK:
        return _deadlock(device)
    if code in (state.OUT_OF_BOUNDS, state.MISALIGNED):
        kind, message = _bad_address(device, code, pc, address)
    elif code == state.BAD_RETURN:
        kind, message = (
            FaultKind.OUT_OF_BOUNDS,
            "an out-of-bounds write to a local array hit the return address",
        )
    elif code == state.RACE:
        kind, message = FaultKind.RACE, _race(device, pc, address, other)
    elif code == state.UNWRITTEN:
        kind, message = _unwritten(device, pc, other)
        pc = other & clocks.PC_MASK
    else:
        where = _line(device, other)
        what = f"waits at the one at {where}" if code == state.SPLIT_BARRIER else f"went on to {where}"
        kind = FaultKind.DIVERGENT_BARRIER
        message = f"divergent barrier: some threads wait here, but this one skipped it and {what}"
    return fault_at(device, kind, message, pc, thread)


def endless_loop(device: DeviceState, reason: str) -> Fault:
    resident = next(
        resident for resident in (device.current, *device.residents) if resident.block["running"][0]
    )
    warps = resident.warps
    thread = _first_thread(warps["live"] & ~warps["at_barrier"] & ~warps["at_collective"], warps["live"])
    # Name the branch that closes the loop, as the thread could be anywhere inside it.
    pc, code = _pc_of(resident, thread), device.code
    calls = np.array([step.is_call for step in device.program.steps])
    closing = (code["flow"] == state.BRANCH) & ~calls & (code["target"] <= pc) & (code["pc"] >= pc)
    pc = int(np.argmax(code["executed"] * closing)) if (code["executed"] * closing).any() else pc
    return fault_at(device, FaultKind.ENDLESS_LOOP, f"endless loop: {reason}", pc, thread, resident)


def _bad_address(device: DeviceState, code: int, pc: int, address: int) -> tuple[FaultKind, str]:
    ins = device.code[pc]
    access = f"{_ACCESSES[ins['access']]} of {ins['size']} bytes {_place(device, address % 2**64)}"
    if code == state.MISALIGNED:
        return FaultKind.MISALIGNED, f"misaligned {access}"
    recursive = any(frame.saved for frame in device.program.context.frames.values())
    if ins["space"] == state.FRAME and recursive:
        return FaultKind.STACK_OVERFLOW, "stack overflow: the recursion is too deep"
    return FaultKind.OUT_OF_BOUNDS, f"out-of-bounds {access}"


def _place(device: DeviceState, address: int) -> str:
    window, offset = divmod(address, 1 << WINDOW_BITS)
    if window == LOCAL_WINDOW:
        return f"at byte {offset - state.LOCAL_BIAS} of local memory ({device.program.stack_bytes} bytes)"
    if window == SHARED_WINDOW:
        number, offset = divmod(offset, 1 << state.SEGMENT_BITS)
        if not 0 < number < len(device.segments):
            return "far from any shared variable"
        name, start, size = device.segments[number]
        return f"at byte {offset - state.SEGMENT_BIAS - start} of shared {_plain_name(name)} ({size} bytes)"
    if buffer := device.buffers.get(window):
        return f"at byte {address - buffer.address} of {buffer.name} ({buffer.data.size} bytes)"
    return f"at {address:#x}, which is in no buffer"


def _plain_name(name: str) -> str:
    """A variable inside a function is mangled as _ZZ, the function, E, a length, and its own name."""
    for match in reversed(list(re.finditer(r"E(\d+)", name)) if name.startswith("_ZZ") else []):
        own, rest = name[match.end() :][: int(match[1])], name[match.end() + int(match[1]) :]
        if len(own) == int(match[1]) and re.fullmatch(r"[_\d$]*", rest):
            return own
    return name


def _race(device: DeviceState, pc: int, offset: int, other: int) -> str:
    name, start, _ = next(s for s in device.segments if s.start <= offset < s.start + s.size)
    verb = "read" if other < 0 else "wrote"
    thread = coordinates(other & clocks.THREAD_MASK, device.request.block)
    where = _line(device, (other >> clocks.PC_SHIFT) & clocks.PC_MASK)
    return (
        f"shared-memory race: {_ACCESSES[device.code[pc]['access']]} at byte {offset - start} of "
        f"{_plain_name(name)}, which thread {thread} {verb} at {where} with no barrier in between"
    )


def _unwritten(device: DeviceState, pc: int, origin: int) -> tuple[FaultKind, str]:
    use = f"the value is used at {_line(device, pc)}"
    if origin & FROM_COPY:
        return (
            FaultKind.RACE,
            f"shared-memory race: read before the cp.async that writes it was waited for; {use}",
        )
    return FaultKind.UNWRITTEN_SHARED, f"read of unwritten shared memory; {use}"


def _deadlock(device: DeviceState) -> Fault:
    resident = device.current
    warps = resident.warps
    thread = _first_thread(warps["at_collective"], warps["at_barrier"])
    # A lane at a barrier has already moved past it.
    pc = _pc_of(resident, thread) - (0 if warps["at_collective"].any() else 1)
    opcode = device.program.steps[pc].opcode
    message = f"divergent barrier: {opcode} waits for threads that never come to it"
    return fault_at(device, FaultKind.DIVERGENT_BARRIER, message, pc, thread)


def _first_thread(preferred: np.ndarray, otherwise: np.ndarray) -> int:
    masks = preferred if preferred.any() else otherwise
    warp = int(np.flatnonzero(masks)[0])
    lanes = int(masks[warp])
    return warp * state.WARP_SIZE + (lanes & -lanes).bit_length() - 1


def _pc_of(resident: Resident, thread: int) -> int:
    return int(resident.warps["pc"][divmod(thread, state.WARP_SIZE)])


def _line(device: DeviceState, pc: int) -> str:
    file, line = device.program.steps[pc].line
    return f"{PurePath(file).name}:{line}"
