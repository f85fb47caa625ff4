"""Watch clocks, throttling and other processes while samples are taken."""

from collections import Counter, deque
from dataclasses import dataclass
from statistics import median

from ado.measure.cuda.nvml import POWER_CAP, Sensors
from ado.model.profile import Profile
from ado.model.vocabulary import Metric

_DIP = 0.9  # of the highest clock so far
_MOST_DISCARDS = 25  # in a row; past this, the low clock is no dip but the steady state
_LONGEST_DIP_US = 1e6  # likewise, or a slow kernel would spend its whole deadline on discards
_RATED = 0.98
_DISTURBING_SHARE = 0.1  # of the samples: fewer cannot move the median far


@dataclass(frozen=True)
class State:
    clock_mhz: int | None
    reasons: set[str]


class Monitor:
    def __init__(self, sensors: Sensors, rated_mhz: float, samples: int) -> None:
        """Only the last `samples` count, since those before them were the warm-up."""
        self.sensors, self.rated_mhz = sensors, rated_mhz
        self.latest = State(None, set())
        self.kept: deque[State] = deque(maxlen=samples)
        self._peak_mhz = 0
        self._dip_us: list[float] = []

    def look(self) -> None:
        """Call this while the GPU works: an idle one tells nothing."""
        self.latest = State(self.sensors.clock_mhz(), self.sensors.throttle_reasons())
        self._peak_mhz = max(self._peak_mhz, self.latest.clock_mhz or 0)

    def accept(self, elapsed_us: float) -> bool:
        """Whether to keep the sample during which `look` was last called."""
        state = self.latest
        # Under a power cap the clock swings all the time. To keep only its highs would flatter the kernel.
        throttled = state.reasons - {POWER_CAP}
        dipped = throttled and state.clock_mhz and state.clock_mhz < _DIP * self._peak_mhz
        self._dip_us = [*self._dip_us, elapsed_us] if dipped else []
        if dipped and len(self._dip_us) <= _MOST_DISCARDS and sum(self._dip_us) <= _LONGEST_DIP_US:
            return False
        self.kept.append(state)
        return True

    def report(self, profile: Profile) -> None:
        if not self.sensors.available:
            profile.warnings.append(
                "NVML is not available, so throttling or a shared GPU would go unnoticed."
            )
            return
        clocks = [state.clock_mhz for state in self.kept if state.clock_mhz]
        others = self.sensors.neighbours()
        figures: dict[Metric, float | None] = {
            "gpu.clock_mhz": median(clocks) if clocks else None,
            "gpu.memory_clock_mhz": self.sensors.memory_clock_mhz(),
            "gpu.power_limit_w": self.sensors.power_limit_w(),
            "gpu.other_processes": others.present if others else None,
        }
        for name, value in figures.items():
            profile.metrics.put(name, value, "measured")
        profile.details["clocks_mhz"] = clocks
        profile.details["throttle_reasons"] = sorted(set().union(*(state.reasons for state in self.kept)))
        profile.disturbances += self._throttling()
        if others and others.busy:
            profile.disturbances.append("Another process was using the GPU; nvidia-smi shows which.")

    def _throttling(self) -> list[str]:
        slowed = Counter(reason for state in self.kept for reason in self._slowing(state))
        reasons = sorted(r for r, count in slowed.items() if count > _DISTURBING_SHARE * len(self.kept))
        advice = "lock a clock that it can hold, with nvidia-smi --lock-gpu-clocks"
        return [f"The GPU was throttled by {' and '.join(reasons)}; {advice}."] if reasons else []

    def _slowing(self, state: State) -> set[str]:
        """A card that boosts past its rated clock is always at its power cap, and is not slow for it."""
        at_rated = (state.clock_mhz or 0) >= _RATED * self.rated_mhz
        return state.reasons - {POWER_CAP} if at_rated else state.reasons
