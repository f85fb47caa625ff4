"""The engine's state for one launch, and for each resident block."""

import ctypes
import zlib
from typing import Any

import numpy as np

from ado.emulator.engine import access, blocks, races, state, taint, warps
from ado.emulator.engine.native import address_of
from ado.emulator.memory import LINE_BYTES, PARAMETER_WINDOW, WAYS, Buffer, Memory, window_start
from ado.emulator.options import CheckedLaunch
from ado.emulator.program.assemble import PINNED, Program
from ado.emulator.program.steps import THREAD_REGISTERS, Argument, Constant, Register, Special, Value
from ado.emulator.program.storage import round_up

_CACHE_LINE = 64

# numba's convention: places for a result and an exception, then the handler's own arguments.
_HANDLER = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4, ctypes.c_int64)
_UNLIMITED = 2**62
# Cooperative groups find a grid's barrier through %envreg1 and %envreg2. It lies after the parameters.
_WORKSPACE_BYTES = 16


def aligned_zeros(count: int, dtype: Any) -> np.ndarray:
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype)


class Resident:
    """The memory of one resident block. The engine reuses it for block after block."""

    def __init__(self, program: Program, request: CheckedLaunch, shared_bytes: int, granules: int) -> None:
        warp_count = -(-request.threads // state.WARP_SIZE)
        lanes = warp_count * state.WARP_SIZE
        self.registers = aligned_zeros(lanes * program.slot_count, np.int64).reshape(
            warp_count, -1, state.WARP_SIZE
        )
        self.local = np.zeros((lanes, program.stack_bytes), np.uint8)
        self.shared = aligned_zeros(shared_bytes, np.uint8)
        self.warps = aligned_zeros(warp_count, state.WARP)
        self.barriers = np.zeros(state.BARRIER_COUNT, state.BARRIER)
        self.block = np.zeros(1, state.BLOCK)
        self._taints = np.zeros((warp_count, program.slot_count), np.int64)
        copies = (program.code["access"] == state.ASYNC_WRITE).any()
        self._arrays = {
            "warps": self.warps,
            "barriers": self.barriers,
            "local": self.local,
            "shared": self.shared,
            "writes": aligned_zeros(granules, np.int64),
            "reads": aligned_zeros(2 * granules, np.int64),
        } | ({"copies": np.zeros(lanes * state.COPY_RING, state.COPY)} if copies else {})
        for name, array in self._arrays.items():
            self.block[name] = array.ctypes.data

        self.warps["index"] = np.arange(warp_count)
        self.warps["registers"] = self.registers.ctypes.data + self.warps["index"] * self.registers.strides[0]
        self.warps["taints"] = self._taints.ctypes.data + self.warps["index"] * self._taints.strides[0]
        thread, (x, y, _) = np.arange(lanes).reshape(warp_count, -1), request.block
        values = (thread % x, thread // x % y, thread // (x * y), thread // state.WARP_SIZE)
        for name, value in zip(THREAD_REGISTERS, values, strict=True):
            self.registers[:, PINNED[Register(name)]] = value

    @property
    def nbytes(self) -> int:
        return self.registers.nbytes + sum(array.nbytes for array in self._arrays.values())

    def checksum(self) -> int:
        """Of all that the block's threads can see."""
        total = 0
        for array in (self.registers, self.local, self.shared, self.warps["pc"]):
            total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, total)
        return total


class DeviceState:
    def __init__(self, program: Program, memory: Memory, request: CheckedLaunch) -> None:
        self.program, self.memory, self.request = program, memory, request
        self.code = aligned_zeros(len(program.code), state.INSTRUCTION)
        self.code[:] = program.code
        self.counts = np.zeros(len(self.code), state.COUNTS)
        self.segments = program.context.shared.segments(request.dynamic_shared_bytes)
        self.residents: list[Resident] = []
        self.buffers: dict[int, Buffer] = {}
        self.buffer_table = np.zeros(0, state.BUFFER)
        self._record = aligned_zeros(1, state.MACHINE)
        self.machine: Any = self._record[0]
        self._held: dict[object, np.ndarray] = {}  # The engine has only their addresses.
        self._run = _HANDLER(address_of(blocks.run))

        self._workspace_offset = round_up(len(request.parameters), 16)
        parameters = request.parameters.ljust(self._workspace_offset + _WORKSPACE_BYTES, b"\0")
        self._parameters = Buffer(
            "the kernel's parameters",
            window_start(PARAMETER_WINDOW),
            np.frombuffer(parameters, np.uint8).copy(),
        )
        self._describe_launch()
        self._describe_shared_memory()
        self._describe_caches()
        self._fill_constants()
        self.map_buffers()
        self.add_resident()

    def run(self, until: int) -> int:
        """Run until the engine stops, or has run `until` steps in all. Returns why it stopped."""
        self._set(stop=state.RUNNING, pause_at=until)
        unused = ctypes.byref(ctypes.c_int64())
        self._run(unused, unused, self._record.ctypes.data, None, 0)
        return int(self.machine["stop"])

    @property
    def current(self) -> Resident:
        return self.residents[self.machine["turn"]]

    def add_resident(self) -> None:
        size = int(self.machine["shared_bytes"])
        granules = size >> int(self.machine["granule_bits"]) if self.request.options.check_shared else 0
        self.residents.append(Resident(self.program, self.request, size, granules))
        contexts = np.array([resident.block.ctypes.data for resident in self.residents], np.int64)
        self._set(contexts=contexts, context_count=len(contexts), turn=len(contexts) - 1)

    def map_buffers(self) -> None:
        """Bring the engine's table up to date with the memory, as after a kernel's malloc or free."""
        mapped = self.memory.buffers | {PARAMETER_WINDOW: self._parameters}
        if (missing := max(mapped) + 1 - len(self.buffer_table)) > 0:
            self.buffer_table = np.concatenate([self.buffer_table, np.zeros(missing, state.BUFFER)])
        for window in self.buffers.keys() - mapped.keys():
            self.buffer_table["size"][window] = 0
        for window in mapped.keys() - self.buffers.keys():
            data = mapped[window].data
            touched = self._held[window] = np.zeros(data.size // LINE_BYTES + 1, np.uint8)
            self.buffer_table[window] = (data.ctypes.data, data.size, touched.ctypes.data, 0, 0, 0)
        self.buffers = mapped
        self._set(buffers=self.buffer_table, buffer_count=len(self.buffer_table))

    def _set(self, **fields: int | np.ndarray) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._held[name] = value
            self.machine[name] = value.ctypes.data if isinstance(value, np.ndarray) else value

    def _describe_launch(self) -> None:
        program, request, options = self.program, self.request, self.request.options
        self._set(
            code=self.code, counts=self.counts, entry=program.entry, proxy=np.zeros(1, state.INSTRUCTION)
        )
        self._set(code_length=len(self.code), slot_count=program.slot_count, stack_bytes=program.stack_bytes)
        self._set(grid_x=request.grid[0], grid_y=request.grid[1], threads=request.threads)
        self._set(warp_count=-(-request.threads // state.WARP_SIZE), sm_count=max(1, options.sm_count))
        self._set(block_list=0 if request.blocks is None else request.blocks, block_count=request.block_count)
        self._set(budget=_UNLIMITED if options.budget is None else max(1, options.budget), may_grow=1)
        self._set(counting=options.count, resolve=address_of(access.resolve))
        if (self.code["flow"] == state.COLLECTIVE).any():
            self._set(rendezvous=address_of(warps.rendezvous))
        if self.code["table"].any():
            self._set(matrices=aligned_zeros(3 * state.MATRIX_ELEMENTS, np.float64))
        if (self.code["access"] == state.UPDATE).any():
            self._set(hot_addresses=np.zeros(state.HOT_ADDRESS_COUNT, state.HOT_ADDRESS))

    def _describe_shared_memory(self) -> None:
        bounds = np.array(
            [(segment.start, segment.start + segment.size) for segment in self.segments], np.int64
        )
        size = round_up(int(bounds.max()), 16)
        self._set(segments=bounds, segment_count=len(bounds), shared_bytes=size)
        self._set(seen_words=np.zeros(size // 4, np.int64))
        may_be_shared = np.isin(self.code["space"], (state.SHARED, state.GENERIC)) & (self.code["access"] > 0)
        self._set(granule_bits=int(self.code["size"][may_be_shared].min(initial=4)).bit_length() - 1)
        if size and self.request.options.check_shared:
            self._set(checking=1, watch=address_of(races.watch), propagate=address_of(taint.propagate))

    def _describe_caches(self) -> None:
        options = self.request.options
        if options.l2 is not None:
            sets = max(0, options.l1_bytes) // (LINE_BYTES * WAYS)
            self._set(l1=np.zeros(self.machine["sm_count"] * sets * WAYS, np.int64), l1_sets=sets)
            self._set(l2=options.l2.entries, l2_sets=options.l2.sets)
            self._set(l1_reciprocal=(2**63 - 1) // max(1, sets), l2_reciprocal=(2**63 - 1) // options.l2.sets)

    def _fill_constants(self) -> None:
        pool = aligned_zeros(self.program.pool_slots * state.WARP_SIZE, np.uint64).reshape(
            -1, state.WARP_SIZE
        )
        specials = self._special_values()
        for value, slot in self.program.constants.items():
            pool[-1 - slot] = [number % 2**64 for number in self._lanes_of(value, specials)]
        self._held["constants"] = pool
        self._set(constants=pool.ctypes.data + pool.nbytes)

    def _lanes_of(self, value: Value, specials: dict[str, int]) -> tuple[int, ...]:
        if isinstance(value, Constant):
            return value.value if isinstance(value.value, tuple) else (value.value,)
        if isinstance(value, Argument):
            raw = self.request.parameters[value.offset : value.offset + value.size]
            return (int.from_bytes(raw, "little", signed=value.signed),)
        assert isinstance(value, Special)
        return (specials[value.name],)

    def _special_values(self) -> dict[str, int]:
        request = self.request
        values = dict.fromkeys(state.BLOCK_SLOTS, 0)
        for axis, threads, count in zip("xyz", request.block, request.grid, strict=True):
            values |= {f"%ntid.{axis}": threads, f"%nctaid.{axis}": count}
        values["%envreg1"], values["%envreg2"] = divmod(
            self._parameters.address + self._workspace_offset, 2**32
        )
        return values | {
            "%nsmid": int(self.machine["sm_count"]),
            "%dynamic_smem_size": request.dynamic_shared_bytes,
            "%total_smem_size": int(self.machine["shared_bytes"]),
        }
