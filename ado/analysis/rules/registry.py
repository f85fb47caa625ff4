"""Every rule. Between equal gains, the one listed first ranks first: causes come before symptoms."""

from collections.abc import Callable, Sequence

from ado.analysis.load import Load
from ado.analysis.rules import (
    atomics,
    bank_conflicts,
    cache_resident,
    divergence,
    fp64,
    instruction_overhead,
    launch_overhead,
    low_occupancy,
    low_reuse,
    small_grid,
    spills,
    stall,
    tensor_cores_idle,
    uncoalesced,
    unfused,
)
from ado.analysis.rules.advice import Advice
from ado.model.profile import Finding

LAUNCH_RULES: tuple[Callable[[Load], Advice | None], ...] = (
    uncoalesced.check,
    atomics.check,
    bank_conflicts.check,
    fp64.check,
    spills.check,
    small_grid.check,
    divergence.check,
    low_reuse.check,
    tensor_cores_idle.check,
    low_occupancy.check,
    instruction_overhead.check,
    stall.check,
)

# These look at all of a variant's launches together.
VARIANT_RULES: tuple[Callable[[Sequence[Load]], Finding | None], ...] = (
    unfused.check,
    launch_overhead.check,
    cache_resident.check,
)
