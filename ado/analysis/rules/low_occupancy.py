"""Too few warps on an SM to hide their latencies, although the grid has more to offer."""

from ado.analysis.load import Load
from ado.analysis.rules.advice import Advice
from ado.model.vocabulary import Metric, metric

_ENOUGH_PCT = 60.0
_GLARING_PCT = 25.0
_MOST_GAIN = 2.0  # more warps get fewer registers or smaller tiles, so count on one doubling

# Each limiter in words, and the metric that says how much the kernel takes of it.
_CAUSES: dict[str, tuple[str, Metric]] = {
    "registers": ("registers per thread", "launch.registers"),
    "shared": ("shared memory per block", "launch.shared_bytes"),
    "blocks": ("too few threads per block", "launch.threads"),
    "warps": ("an awkward number of threads per block", "launch.threads"),
}
_FIXES = {
    "registers": "Use fewer registers: a smaller tile per thread, or __launch_bounds__ short of spilling.",
    "shared": "Use less shared memory per block, or share it among more threads.",
    "blocks": "Use larger blocks.",
    "warps": "Choose a block size that divides the SM's warps.",
}


def check(load: Load) -> Advice | None:
    theoretical, achieved = load.value("occupancy.theoretical_pct"), load.value("occupancy.achieved_pct")
    waves = load.value("launch.waves")
    if not theoretical or (waves is not None and waves <= 1):
        return None  # every block is resident already: that is `small_grid`
    if theoretical < _ENOUGH_PCT:
        return _limited(load, theoretical, min(_MOST_GAIN, 100 / theoretical, waves or _MOST_GAIN))
    if achieved and achieved < min(_ENOUGH_PCT, theoretical - 10):
        return Advice(
            "low_occupancy",
            load.gain({}, overlap=min(_MOST_GAIN, theoretical / achieved)),
            evidence=f"Occupancy averages {achieved:.0f}% where {theoretical:.0f}% would fit",
            fix="Warps or blocks end at different times, or too soon for the SM to refill: "
            "even out their work, or give each more of it.",
            counter="occupancy.achieved_pct",
        )
    return None


def _limited(load: Load, theoretical: float, overlap: float) -> Advice:
    limits = {name: limit for name in _CAUSES if (limit := load.value(metric(f"occupancy.limit.{name}")))}
    evidence = f"At most {theoretical:.0f}% occupancy"
    fix = "Use fewer registers or less shared memory per block."
    if limits:
        limiter = min(limits, key=limits.__getitem__)
        cause, amount = _CAUSES[limiter]
        evidence += f", limited by {cause}" + (f" ({load.show(amount)})" if load.value(amount) else "")
        fix = _FIXES[limiter]
        best = load.value("occupancy.best_block")
        if best and limiter in ("blocks", "warps"):
            fix += f" {best:.0f} threads give the most."
    if achieved := load.value("occupancy.achieved_pct"):
        evidence += f"; {achieved:.0f}% was achieved"
    gain = load.gain({}, overlap)
    glaring = gain is None and theoretical <= _GLARING_PCT
    return Advice("low_occupancy", gain, evidence, fix, "occupancy.theoretical_pct", glaring=glaring)
