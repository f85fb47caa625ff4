"""Puts the engine's faults into words."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from ado.emulator.engine import clocks, global_races, state
from ado.emulator.engine.taint import FROM_COPY
from ado.emulator.launch.device import DeviceState, Resident
from ado.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BITS
from ado.emulator.options import coordinates
from ado.emulator.program.dataflow import check_index
from ado.emulator.program.storage import plain_name
from ado.emulator.results import Fault, FaultKind, SourceLine, called_from

_ACCESSES = {state.READ: "read", state.WRITE: "write", state.UPDATE: "atomic", state.ASYNC_WRITE: "cp.async"}
_BAD_OPERANDS = {
    state.BAD_RANK: "the cluster has no block of rank {}; is the launch's `cluster` set?",
    state.BAD_SIZE: "a bulk copy of {} bytes, which is no multiple of 16",
    state.BAD_COUNT: "an mbarrier for {} arrivals; it takes from 1 to 1,048,575",
    state.BAD_MAP: "there is no tensor map at this address; a parameter must be `const __grid_constant__`",
    state.WRONG_RANK: "the tensor map has {} dimensions, and the copy has not",
    state.BAD_CORNER: "a tile at coordinate {}; the innermost must be at a multiple of 16 bytes, "
    "and none of a store's may be negative",
    state.FOREIGN_MBARRIER: "a copy to the block of rank {} completes on an mbarrier in another block",
    state.BAD_BYTE_COUNT: "an mbarrier is to expect {:,} bytes; it takes at most 1,048,575",
    state.BAD_BARRIER: "there is no barrier {}; they go from 0 to 15",
    state.BAD_THREAD_COUNT: "a barrier for {} threads, which is no multiple of 32",
    state.UNPAIRED_BARRIER: "each barrier.cluster.arrive needs one barrier.cluster.wait after it",
    state.PART_WARPGROUP: "wgmma needs all 128 threads of a warpgroup",
}


def fault_of(
    device: DeviceState, kind: FaultKind, message: str, pc: int, thread: int, resident: Resident | None = None
) -> Fault:
    """`thread` is numbered through the cluster."""
    rank, thread = _split_thread(device, thread)
    return _fault(device, kind, message, pc, (resident or device.current).blocks["number"][rank], thread)


def _fault(device: DeviceState, kind: FaultKind, message: str, pc: int, block: int, thread: int) -> Fault:
    step, request = device.program.steps[pc], device.request
    place = coordinates(block, request.grid), coordinates(thread, request.block)
    return Fault(kind, message, *step.line, *place, step.callers)


def _split_thread(device: DeviceState, thread: int) -> tuple[int, int]:
    return divmod(thread, int(device.machine["warp_count"]) * state.WARP_SIZE)


def line_at(device: DeviceState, pc: int) -> str:
    step = device.program.steps[pc]
    return f"{PurePath(step.line.file).name}:{step.line.line}{called_from(step.callers)}"


def shared_place(device: DeviceState, offset: int) -> str:
    """Of an offset into a cluster's shared memory."""
    rank, offset = divmod(offset, int(device.machine["shared_bytes"]))
    name, start, _ = next(
        s for s in reversed(device.segments) if s.start <= offset and (s.size or not s.name)
    )
    owner = f" in the block of rank {rank}" if device.request.cluster_size > 1 else ""
    return f"byte {offset - start} of {plain_name(name)}{owner}"


def doubts(device: DeviceState) -> tuple[tuple[str, ...], dict[SourceLine, int]]:
    """The warnings, and the indices that wrapped."""
    warnings, wraps = {}, {}
    for pc in np.flatnonzero(device.code["warning"]).tolist():
        step, value = device.program.steps[pc], int(device.code["warning"][pc])
        if step.handler is check_index:
            wraps[step.line] = value
        elif value == pc + 1 and device.code["bulk"][pc]:
            warnings[step.line] = (
                f"{line_at(device, pc)}: a thread exits while this bulk store may still read shared memory; "
                "PTX asks for cp.async.bulk.wait_group before that"
            )
        elif not device.code["volatile"][pc]:
            if not step.line.file.endswith(".py"):  # There, it is the compiler's doing.
                warnings[step.line] = (
                    f"{line_at(device, pc)}: missing proxy fence after the cp.async at "
                    f"{line_at(device, value - 1)}; PTX asks for fence.proxy.async after the wait for it"
                )
        else:
            warnings[step.line] = (
                f"{line_at(device, pc)}: lanes of a warp pass data through volatile memory (see also "
                f"{line_at(device, value - 1)}), which is right only while they stay converged; "
                "since Volta that needs __syncwarp() or a shuffle"
            )
    return tuple(warnings.values()), wraps


def engine_fault(device: DeviceState) -> Fault:
    names = ("fault", "fault_pc", "fault_block", "fault_thread", "fault_address", "fault_other")
    code, pc, block, thread, address, other = (int(device.machine[name]) for name in names)
    account = _Account(device, pc, address, other)
    kind, message = account.explain(code)
    return _fault(device, kind, message, account.pc, block, thread)


@dataclass
class _Account:
    """What the engine left of a fault. `pc` may move to the step that is more to blame."""

    device: DeviceState
    pc: int
    address: int
    other: int

    def explain(self, code: int) -> tuple[FaultKind, str]:
        match code:
            case state.OUT_OF_BOUNDS | state.MISALIGNED:
                return self._bad_address(code)
            case state.BAD_RETURN:
                return (
                    FaultKind.OUT_OF_BOUNDS,
                    "an out-of-bounds write to a local array hit the return address",
                )
            case state.RACE:
                return FaultKind.RACE, self._race()
            case state.GLOBAL_RACE:
                return FaultKind.RACE, self._global_race()
            case state.NOT_LANDED:
                return FaultKind.RACE, self._not_landed()
            case state.STILL_READ:
                return FaultKind.RACE, self._still_read()
            case state.UNWRITTEN:
                return self._undefined()
            case state.OUTSIDE_MASK:
                return (
                    FaultKind.OUTSIDE_MASK,
                    f"this lane runs {self._opcode}, but its mask {self.other:#x} leaves it out",
                )
            case state.NO_PROXY_FENCE | state.NO_GLOBAL_PROXY_FENCE:
                return FaultKind.PROXY_FENCE, self._no_proxy_fence(code == state.NO_GLOBAL_PROXY_FENCE)
            case state.BUSY_REGISTER:
                return FaultKind.BUSY_REGISTER, self._busy_register()
            case state.EARLY_EXIT | state.BLOCK_GONE | state.BLOCK_NOT_STARTED:
                return FaultKind.EARLY_EXIT, self._lifetime(code)
            case state.NO_MBARRIER | state.EARLY_MBARRIER | state.EXTRA_ARRIVAL:
                return FaultKind.BAD_MBARRIER, self._bad_mbarrier(code)
            case state.BAD_OPERAND:
                return FaultKind.BAD_OPERAND, _BAD_OPERANDS[self.other].format(self.address)
        where = self._line(self.other)
        what = f"waits at the one at {where}" if code == state.SPLIT_BARRIER else f"went on to {where}"
        message = f"divergent barrier: some threads wait here, but this one skipped it and {what}"
        return FaultKind.DIVERGENT_BARRIER, message

    @property
    def _opcode(self) -> str:
        return self.device.program.steps[self.pc].opcode

    @property
    def _other_pc(self) -> int:
        return (self.other >> clocks.PC_SHIFT) & clocks.PC_MASK

    @property
    def _shared(self) -> str:
        return shared_place(self.device, self.address)

    def _line(self, pc: int) -> str:
        return line_at(self.device, pc)

    def _action(self, pc: int) -> str:
        ins, opcode = self.device.code[pc], self.device.program.steps[pc].opcode
        if ins["bulk"] and opcode.startswith("cp."):
            return "bulk copy" if ins["access"] == state.READ or ins["between_blocks"] else "bulk store"
        is_named = ins["bulk"] or opcode.startswith(("wgmma", "mbarrier"))
        return (
            ".".join(opcode.split(".")[: 1 + ("wgmma" not in opcode)])
            if is_named
            else _ACCESSES[ins["access"]]
        )

    def _who(self, thread: int) -> str:
        rank, thread = _split_thread(self.device, thread)
        if rank >= self.device.request.cluster_size:  # An mbarrier.
            return f"the {self._action(self._other_pc)}"
        block = f" of rank {rank}" if self.device.request.cluster_size > 1 else ""
        return f"thread {coordinates(thread, self.device.request.block)}{block}"

    def _other_reads(self) -> bool:
        """Of shared memory."""
        ins, action = self.device.code[self._other_pc], self._action(self._other_pc)
        # A tainted write carries the pc of a read.
        reads = action in ("read", "wgmma", "bulk store") and not self.other & clocks.TAINTED
        return reads or bool(ins["between_blocks"] and self._action(self.pc) != "read")

    def _bad_address(self, code: int) -> tuple[FaultKind, str]:
        ins, frames = self.device.code[self.pc], self.device.program.context.frames
        access = f"{self._action(self.pc)} of {ins['size']} bytes {_place(self.device, self.address % 2**64)}"
        if code == state.MISALIGNED:
            return (
                FaultKind.MISALIGNED,
                f"misaligned {access}; it must be at a multiple of {self.other} bytes",
            )
        if ins["space"] == state.FRAME and any(frame.saved for frame in frames.values()):
            return FaultKind.STACK_OVERFLOW, "stack overflow: the recursion is too deep"
        return FaultKind.OUT_OF_BOUNDS, f"out-of-bounds {access}"

    def _race(self, was_written: bool = True) -> str:
        action, earlier = self._action(self.pc), self._action(self._other_pc)
        who, where = self._who(self.other & clocks.THREAD_MASK), self._line(self._other_pc)
        if action == earlier == "bulk copy" and not self._other_reads():
            return (
                f"a tile is overwritten before its readers are done: {action} to {self._shared}, with no "
                f"wait for the one at {where} to land there and be read"
            )
        if was_written and self._other_reads() and (action == "bulk copy" or earlier != "read"):
            return (
                f"a tile is overwritten before its readers are done: {action} to {self._shared}, which {who} "
                f"read at {where}; "
                "either it is freed too early, or that reader should have waited for this write"
            )
        verb = "read" if self._other_reads() else "wrote"
        race = f"shared-memory race: {action} at {self._shared}, which {who} {verb} at {where}"
        return f"{race} with no barrier in between{self._volatile(self._other_pc)}"

    def _volatile(self, other_pc: int) -> str:
        both = self.device.code["volatile"][[self.pc, other_pc]].all()
        return "; volatile does not order the accesses of different warps" if both else ""

    def _event(self) -> tuple[int, str, bool]:
        """Of the other global access: its pc, who made it, and whether in this cluster."""
        device, request = self.device, self.device.request
        event = device.events[self.other >> global_races.EVENT_SHIFT]
        rank, thread = _split_thread(device, int(event["agent"]) * state.WARP_SIZE + (self.other & 31))
        x, y, z = np.array(request.grid) // request.cluster
        corner = np.array(coordinates(event["cluster"], (x, y, z))) * request.cluster
        block = tuple((corner + coordinates(rank, request.cluster)).tolist())
        is_near = block == coordinates(device.machine["fault_block"], request.grid)
        return int(event["pc"]), f"thread {coordinates(thread, request.block)} of block {block}", is_near

    def _global_race(self) -> str:
        pc, who, is_near = self._event()
        ins, other = self.device.code[self.pc], self.device.code[pc]
        verb = {state.READ: "read", state.UPDATE: "updated atomically"}.get(other["access"], "wrote")
        if other["bulk"] and other["access"] != state.READ and is_near and not ins["bulk"]:
            cause = "only cp.async.bulk.wait_group without .read waits for a bulk store's data"
        elif ins["bulk"] and other["bulk"] and state.READ not in (ins["access"], other["access"]):
            cause = "two bulk stores overlap"
        elif ins["strong"] and other["strong"] and not self._volatile(pc):
            cause = "the scope of one of them is too narrow for both"
        elif is_near:
            cause = "no barrier is in between"
        else:
            cause = "blocks run in any order, and only __threadfence() and then a flag would order these"
        return (
            f"global-memory race: {self._action(self.pc)} {_place(self.device, self.address, sized=False)}, "
            f"which {who} {verb} at {self._line(pc)}; {cause}{self._volatile(pc)}"
        )

    def _not_landed(self) -> str:
        copy = self._other_pc
        if self._other_reads():
            if not self.device.code["bulk"][self.pc]:
                return self._race(was_written=False)
            self.pc, copy = copy, self.pc
        last = [record for record in self.device.current.mbarriers_in_use if record["copy_pc"] == copy]
        counts = f" ({last[0]['bytes_before']:,} in its last phase)" if last and last[0]["phase"] else ""
        return (
            f"a tile is read before it has landed: {self._action(self.pc)} at {self._shared}, which the "
            f"{self._action(copy)} at {self._line(copy)} writes; the wait is missing or for another phase, "
            f"or the mbarrier expects too few bytes{counts}"
        )

    def _still_read(self) -> str:
        self.pc, reader = self._other_pc, self.pc
        wait = "wgmma.wait_group" if self._action(reader) == "wgmma" else "cp.async.bulk.wait_group"
        return (
            f"a tile is overwritten before its readers are done: {self._action(self.pc)} to {self._shared}, "
            f"which the {self._action(reader)} at {self._line(reader)} may read until its {wait}"
        )

    def _undefined(self) -> tuple[FaultKind, str]:
        use, self.pc = f"the value is used at {self._line(self.pc)}", self.other & clocks.PC_MASK
        if self.other & FROM_COPY:
            message = f"shared-memory race: read before the cp.async that writes it was waited for; {use}"
            return FaultKind.RACE, message
        if self._opcode.startswith("shfl"):
            message = f"a shuffle reads a lane that is outside its mask, or has exited; {use}"
            return FaultKind.OUTSIDE_MASK, message
        return FaultKind.UNWRITTEN_SHARED, f"read of unwritten shared memory; {use}"

    def _no_proxy_fence(self, is_global: bool) -> str:
        if is_global:
            (pc, who, _), place = self._event(), _place(self.device, self.address, sized=False)
        else:
            pc, who, place = self._other_pc, self._who(self.other & clocks.THREAD_MASK), f"at {self._shared}"
        return (
            f"missing proxy fence: {self._action(self.pc)} {place}, which {who} wrote at {self._line(pc)}; "
            "the writer needs fence.proxy.async after that, and before the barrier"
        )

    def _busy_register(self) -> str:
        what = (
            "a register of A is overwritten"
            if self.device.code["flag"][self.pc]
            else "an accumulator is touched"
        )
        cause = (
            "which no wgmma.commit_group has followed"
            if self.address
            else "and no wait so far covers its group"
        )
        return f"{what} before wgmma.wait_group: it belongs to the wgmma at {self._line(self.other)}, {cause}"

    def _lifetime(self, code: int) -> str:
        cure = "end with a cluster barrier"
        if code == state.BLOCK_NOT_STARTED:
            return f"the block of rank {self.other} may not have started: begin with a cluster barrier"
        if code == state.BLOCK_GONE:
            return (
                f"the block of rank {self.other} has exited while its cluster still uses its memory: {cure}"
            )
        self.pc, who = self._other_pc, self._who(self.other & clocks.THREAD_MASK)
        if self.device.request.cluster_size == 1:
            return "the block exits while this copy may still write its memory: wait for its mbarrier"
        return f"a block exits while its cluster still uses its memory, as {who} does here: {cure}"

    def _bad_mbarrier(self, code: int) -> str:
        barrier = f"the mbarrier at {self._shared}"
        if code == state.NO_MBARRIER:
            return (
                f"{barrier} is used before mbarrier.init, or was overwritten; a barrier must follow the init"
            )
        if code == state.EARLY_MBARRIER:
            return (
                f"{barrier} is used with no barrier after its mbarrier.init at {self._line(self._other_pc)}"
            )
        record = self.device.current.mbarriers[self.address // 8]
        return (
            f"too many arrivals: {barrier} takes {record['expected']} in a phase, of which "
            f"{record['expected'] - record['pending']} came before this {self.other}"
        )


def _place(device: DeviceState, address: int, sized: bool = True) -> str:
    window, offset = divmod(address, 1 << WINDOW_BITS)
    if window == LOCAL_WINDOW:
        return f"at byte {offset - state.LOCAL_BIAS} of local memory ({device.program.stack_bytes} bytes)"
    if window == SHARED_WINDOW:
        number, offset = divmod(offset, 1 << state.SEGMENT_BITS)
        if not 0 < number < len(device.segments):
            return "far from any shared variable"
        name, start, size = device.segments[number]
        return f"at byte {offset - state.SEGMENT_BIAS - start} of shared {plain_name(name)} ({size} bytes)"
    if buffer := device.buffers.get(window):
        place = f"at byte {address - buffer.address} of {plain_name(buffer.name)}"
        return f"{place} ({buffer.data.size} bytes)" if sized else place
    return f"at {address:#x}, which is in no buffer"
