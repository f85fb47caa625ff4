"""Which accesses in a cluster happened before which: vector clocks, by agent and by lane.

An agent is a warp, or an mbarrier, which stands for the copies that complete on it. A clock has a time for
each, and then its horizon: how many of the releases to the whole GPU it has seen.
Where hardware orders more than the PTX memory model promises (shuffles, locks without fences), so do these.
"""

from ado.emulator.engine.intrinsics import as_cluster, as_warp, i32, i64, lowest_bit, warp_size
from ado.emulator.engine.lanes import has
from ado.emulator.engine.native import inline, jit
from ado.emulator.engine.state import (
    BLOCK_SCOPE,
    CLUSTER_SCOPE,
    GPU_SCOPE,
    HORIZON_COUNT,
    READ,
    RUNNING,
    WARP_SIZE,
    YIELDED,
    Cluster,
    Instruction,
    Machine,
    Warp,
)
from ado.emulator.memory import WINDOW_BITS

# An access is remembered as time | pc | flags | agent | lane.
THREAD_MASK = 0xFFFF
AGREED = 1 << 16  # Several threads wrote this same value. The lane is then MANY_WARPS, or 0 for one warp's.
MANY_WARPS = 31
TAINTED = 1 << 17  # It holds unwritten data; the pc is that of the first read.
IN_FLIGHT = 1 << 18  # A cp.async will write it.
PC_SHIFT = 19
PC_MASK = (1 << 20) - 1
TIME_SHIFT = 39
LAST_TIME = (1 << 24) - 1


@inline
def stamp(cluster: Cluster, agent: int, pc: int) -> int:
    """An access made now, less its lane and flags."""
    cluster.accessed = 1
    return cluster.time << TIME_SHIFT | pc << PC_SHIFT | agent * WARP_SIZE


@inline
def agent_of(access: int) -> int:
    return (access & THREAD_MASK) >> 5


@inline
def pc_of(access: int) -> int:
    return (access >> PC_SHIFT) & PC_MASK


@inline
def tick(m: Machine) -> int:
    """A time later than every access so far."""
    cluster = as_cluster(m.cluster)
    cluster.time += cluster.accessed
    cluster.accessed = 0
    if cluster.time == LAST_TIME:
        m.checking = 0
    return cluster.time


@inline
def happened_before(cluster: Cluster, warp: Warp, lane: int, access: int) -> bool:
    time, agent = access >> TIME_SHIFT, agent_of(access)
    if time < cluster.synced or time < i64(warp.known)[agent]:
        return True
    return agent == warp.agent and (access & 31 == lane or time < warp.lane_known[lane, access & 31])


@inline
def agreed(write: int, agent: int) -> int:
    """The entry for a write whose value `agent` has written too."""
    is_wide = agent_of(write) != agent or (write & AGREED and write & 31 == MANY_WARPS)
    return write & ~31 | AGREED | (MANY_WARPS if is_wide else 0)


@inline
def is_own_value(write: int, agent: int) -> bool:
    """Whether this agent may be among those that wrote the same."""
    return write & AGREED != 0 and (write & 31 == MANY_WARPS or agent_of(write) == agent)


@jit
def may_race(m: Machine, ins: Instruction, other: Instruction, agent: int) -> bool:
    """May these two go unordered? `agent` made the other, or is -1 for one in another cluster."""
    own = as_warp(m.warp).agent
    if ins.peeks and other.peeks and (ins.access == READ or other.access == READ):
        return True
    if ins.volatile and other.volatile:
        if agent == own:  # Right only while the warp stays converged, which nothing promises.
            ins.warning = other.pc + 1
        return agent == own
    apart = BLOCK_SCOPE if agent // m.warp_count == own // m.warp_count else CLUSTER_SCOPE
    return min(ins.strong, other.strong) >= (GPU_SCOPE if agent < 0 else apart)


@inline
def merge(m: Machine, target: int, source: int) -> None:
    for index in range(m.clock_width):
        i64(target)[index] = max(i64(target)[index], i64(source)[index])


@jit
def publish(m: Machine, warp: Warp, clock: int) -> None:
    merge(m, clock, warp.known)
    i64(clock)[warp.agent] = tick(m)


@jit
def pass_fence(m: Machine, clock: int) -> None:
    """Add all that happened before this warp's next step to a clock of what has passed some fence."""
    publish(m, as_warp(m.warp), clock)
    for agent in range(m.cluster_warps):
        i64(clock)[agent] = max(i64(clock)[agent], as_cluster(m.cluster).synced)


@inline
def release(m: Machine) -> None:
    """Order what this warp has done before whatever follows the next `acquire` in its cluster."""
    if m.checking:
        cluster = as_cluster(m.cluster)
        publish(m, as_warp(m.warp), cluster.released)
        cluster.releases += 1


@jit
def pass_horizon(m: Machine, ins: Instruction, horizon: int) -> int:
    """Leave a horizon at the global words in hand, and return the furthest there. Some words share one."""
    furthest, lanes = 0, m.global_lanes
    while lanes:
        address = m.address[lowest_bit(lanes)]
        lanes &= lanes - 1
        for word in range(address >> 2, (address + ins.size + 3) >> 2):
            place = i64(m.horizons + 8 * ((word + (address >> WINDOW_BITS) * 0x9E37) % HORIZON_COUNT))
            place[0] = max(place[0], horizon)
            furthest = max(furthest, place[0])
    return furthest


@inline
def acquire(m: Machine, ins: Instruction) -> None:
    cluster, warp = as_cluster(m.cluster), as_warp(m.warp)
    if warp.acquired != cluster.releases:
        warp.acquired = cluster.releases
        merge(m, warp.known, cluster.released)
    if m.global_lanes and m.releases:
        horizon = max(pass_horizon(m, ins, 0), i64(warp.known)[m.clock_width - 1])
        m.signalled |= horizon != i64(warp.known)[m.clock_width - 1]
        i64(warp.known)[m.clock_width - 1] = horizon


@inline
def give_way(m: Machine) -> None:
    """After a signal between clusters, each that waits gets to see it before any can send the next.

    Otherwise one that leaves a grid's barrier late would seem to have waited for the following one too.
    """
    if m.signalled and m.context_count > 1 and m.stop == RUNNING:
        m.stop = YIELDED
    m.signalled = 0


@jit
def _synchronize_some(warp: Warp, mask: int, time: int) -> None:
    rows = i32(warp.lane_known.ctypes.data)
    for other in range(WARP_SIZE):
        latest = time
        if not has(mask, other):
            latest = 0
            for lane in range(warp_size()):
                latest = max(latest, rows[lane * WARP_SIZE + other] if has(mask, lane) else 0)
        for lane in range(WARP_SIZE):
            if has(mask, lane):
                rows[lane * WARP_SIZE + other] = latest


@inline
def synchronize_lanes(m: Machine, mask: int) -> None:
    if m.checking:
        warp, time = as_warp(m.warp), tick(m)
        if mask == warp.live:
            i64(warp.known)[warp.agent] = time
        elif time > max(as_cluster(m.cluster).synced, i64(warp.known)[warp.agent]):
            _synchronize_some(warp, mask, time)
