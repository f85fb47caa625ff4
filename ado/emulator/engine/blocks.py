"""Runs the grid: one cluster at a time, and more of them only while those begun wait for one another."""

from ado.emulator.engine.clocks import LAST_TIME, tick
from ado.emulator.engine.intrinsics import as_cluster, as_warp, fill_bytes, i64
from ado.emulator.engine.lanes import block_at, register, set_lanes, warp_at
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    ALL_LANES,
    BARRIER_BYTES,
    BARRIER_COUNT,
    BLOCK_BYTES,
    DEADLOCK,
    FAULTED,
    FINISHED,
    NEEDS_BLOCK,
    NO_FAULT,
    PAUSED,
    RUNNING,
    SLOT_BYTES,
    SUSPECTED,
    WARP_BYTES,
    WARP_SIZE,
    YIELDED,
    Block,
    Cluster,
    Instruction,
    Machine,
)
from ado.emulator.engine.warps import move_lanes, run_warp

_STALLED_ROUNDS = 16


@jit
def _forget_accesses(m: Machine, cluster: Cluster) -> None:
    """Turn the time back before it overflows."""
    fill_bytes(cluster.writes, 0, m.granules * 8)
    fill_bytes(cluster.reads, 0, m.granules * 16)
    fill_bytes(cluster.clocks, 0, cluster.clock_bytes)
    cluster.time = 0
    for agent in range(m.cluster_warps):
        warp = warp_at(cluster, agent)
        fill_bytes(warp.lane_known.ctypes.data, 0, WARP_SIZE * WARP_SIZE * 4)
        warp.stores_landed = 0
        warp.commit_times[:] = 0


@inline
def _split(number: int, width: int, height: int) -> tuple[int, int, int]:
    row = number // width
    return number - row * width, row % height, row // height


@inline
def _start_block(m: Machine, cluster: Cluster, block: Block) -> None:
    block.number = cluster.number
    if m.cluster_size > 1:
        x, y, z = _split(cluster.number, m.grid_x // m.cluster_x, m.grid_y // m.cluster_y)
        i, j, k = _split(block.rank, m.cluster_x, m.cluster_y)
        block.number = (
            x * m.cluster_x + i + m.grid_x * (y * m.cluster_y + j + m.grid_y * (z * m.cluster_z + k))
        )
    block.sm = (m.next_cluster * m.cluster_size + block.rank) % m.sm_count
    block.live_warps = m.warp_count
    for number in range(BARRIER_COUNT if block.busy_barriers else 0):
        fill_bytes(block.barriers + number * BARRIER_BYTES, 0, BARRIER_BYTES - 8)  # All but its clock.
    block.busy_barriers = block.bypassed = block.tainted = block.copies_unseen = block.free_registers = 0
    for index in range(m.warp_count):
        warp = warp_at(block, index)
        warp.live = (1 << min(WARP_SIZE, m.threads - index * WARP_SIZE)) - 1
        warp.polls = warp.polled = warp.last_polled = warp.idle_polls = warp.refused = 0
        warp.oldest_event = warp.pending_count = warp.cluster_arrived = warp.cluster_owed = 0
        warp.register_count = m.register_count
        warp.product_group = warp.products_done = warp.product_group + 1
        move_lanes(warp, m.entry, ALL_LANES)
        warp.arrived[:] = 0
        warp.bypassed[:] = 0
        warp.recent_events[:] = 0
        if block.copies:
            warp.copies_begun[:] = 0
            warp.copies_done[:] = 0


@jit
def _start(m: Machine, cluster: Cluster) -> None:
    cluster.number = i64(m.cluster_list)[m.next_cluster] if m.cluster_list else m.next_cluster
    cluster.running, cluster.live_blocks = 1, m.cluster_size
    cluster.idle_rounds = cluster.has_fenced = cluster.barrier_phases = 0
    if m.checking and cluster.time > LAST_TIME // 2:
        _forget_accesses(m, cluster)
    elif m.releases:  # The horizons are not this cluster's.
        fill_bytes(cluster.clocks, 0, cluster.clock_bytes)
    # What earlier blocks left in the shadow is now too old to count.
    cluster.accessed = m.checking
    cluster.started = cluster.synced = tick(m)
    fill_bytes(cluster.shared, 0xFF, m.shared_bytes * m.cluster_size)  # NaN in every format.
    for rank in range(m.cluster_size):
        _start_block(m, cluster, block_at(cluster, rank))
    m.next_cluster += 1


@jit
def _enter(m: Machine, block: Block) -> None:
    x, y, z = _split(block.number, m.grid_x, m.grid_y)
    place = _split(block.rank, m.cluster_x, m.cluster_y)
    values = (x, y, z, block.sm, x // m.cluster_x, y // m.cluster_y, z // m.cluster_z, *place, block.rank)
    for slot in range(m.block_slots):
        set_lanes(register(m, -(slot + 1) * SLOT_BYTES), values[slot], ALL_LANES)


@inline
def _run_block(m: Machine, block: Block) -> bool:
    """True if a warp gave way to other clusters."""
    yielded = False
    for index in range(m.warp_count):
        m.warp = block.warps + index * WARP_BYTES
        warp = as_warp(m.warp)
        if warp.live and not warp.frozen:
            run_warp(m, warp)
            if m.stop == SUSPECTED:
                warp.frozen, m.stop = 1, RUNNING
            elif m.stop == YIELDED:
                yielded, m.stop = True, RUNNING
            if m.stop != RUNNING:
                break
    return yielded


@inline
def _run_round(m: Machine, cluster: Cluster, entered: int) -> tuple[int, bool]:
    """Give each warp a turn. Takes and returns the block whose numbers the constant pool holds."""
    executed, progress = m.executed, m.progress
    m.spun, yielded = 0, False
    for rank in range(m.cluster_size):
        m.block = cluster.blocks + rank * BLOCK_BYTES
        block = block_at(cluster, rank)
        if block.live_warps and entered != block.number:
            entered = block.number
            _enter(m, block)
        yielded |= _run_block(m, block)
        if m.stop != RUNNING:
            return entered, yielded
    if m.executed == executed:
        m.stop = FAULTED
        m.fault = DEADLOCK if m.fault == NO_FAULT else m.fault
    cluster.idle_rounds = cluster.idle_rounds + m.spun if m.progress == progress else 0
    return entered, yielded


def run(m: Machine, _: Instruction, __: int) -> None:
    """Run until there is something for Python to do, which `stop` names."""
    entered, skipped = -1, 0
    while m.stop == RUNNING:
        m.cluster = i64(m.contexts)[m.turn]
        cluster = as_cluster(m.cluster)
        if not cluster.running:
            if m.next_cluster == m.cluster_count or (m.executed >= m.budget and m.stalled == 0):
                m.turn = (m.turn + 1) % m.context_count
                skipped += 1
                m.stop = FINISHED if skipped == m.context_count else RUNNING
                continue
            _start(m, cluster)
        skipped = 0
        entered, yielded = _run_round(m, cluster, entered)
        if m.stop != RUNNING:
            return
        if not cluster.live_blocks:
            cluster.running = m.stalled = 0
            m.blocks_run += m.cluster_size
        if m.executed >= m.pause_at:
            m.stop = PAUSED if m.fault == NO_FAULT else FAULTED
        elif m.spun and cluster.idle_rounds >= _STALLED_ROUNDS and m.fault == NO_FAULT:
            m.turn = (m.turn + 1) % m.context_count
            m.stalled += 1
            if m.stalled > m.context_count and m.may_grow and m.next_cluster < m.cluster_count:
                m.stop = NEEDS_BLOCK
        elif yielded and m.fault == NO_FAULT:
            m.turn = (m.turn + 1) % m.context_count
