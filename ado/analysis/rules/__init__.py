"""One small rule for each limiter, named after its finding.

Between equal gains, the one listed first ranks first: causes come before symptoms.
"""

from collections.abc import Callable, Sequence

from ado.analysis.load import Advice, Load
from ado.analysis.rules import compute, latency, memory, sequence
from ado.model.profile import Finding

LAUNCH_RULES: tuple[Callable[[Load], Advice | None], ...] = (
    memory.uncoalesced,
    memory.narrow_accesses,
    memory.atomics,
    memory.bank_conflicts,
    memory.constant_conflicts,
    compute.fp64,
    memory.spills,
    latency.small_grid,
    compute.divergence,
    memory.low_reuse,
    compute.tensor_cores_idle,
    compute.padded_tiles,
    compute.wgmma_idle,
    latency.shallow_pipeline,
    latency.low_occupancy,
    compute.instruction_overhead,
    latency.stall,
)

SEQUENCE_RULES: tuple[Callable[[Sequence[Load]], Finding | None], ...] = (
    sequence.copies,
    sequence.idle_gaps,
    sequence.unfused,
    sequence.launch_overhead,
    sequence.cache_resident,
)
