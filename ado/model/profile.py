"""What one run or imported report tells, and what ado concludes from it."""

from collections import Counter
from pathlib import PureWindowsPath
from typing import Any, Literal, NamedTuple

from pydantic import Field

from ado.model.base import Stored
from ado.model.expr import Value
from ado.model.metrics import Metrics, Origin

Precision = Literal[
    "fp64", "fp32", "fp16", "bf16",
    "tensor_fp64", "tensor_tf32", "tensor_fp16", "tensor_bf16", "tensor_fp8", "tensor_int8",
]  # fmt: skip
KernelFinding = Literal[
    "uncoalesced", "bank_conflicts", "divergence", "atomics", "low_occupancy", "small_grid", "spills", "fp64",
    "tensor_cores_idle", "low_reuse", "unfused", "instruction_overhead", "stall", "cache_resident",
    "launch_overhead", "narrow_accesses", "constant_conflicts", "wgmma_idle", "shallow_pipeline",
    "padded_tiles", "copies", "idle_gaps",
]  # fmt: skip
Bound = Literal[
    "memory", "compute", "latency", "occupancy", "launch", "host", "transfer", "communication", "unknown"
]

THROTTLED = "The GPU was throttled by"  # how such a disturbance begins


class Roofs(Stored):
    """Ceilings: dense TFLOP/s by precision, and GB/s by level of memory."""

    tflops: dict[str, float] = {}
    gbps: dict[str, float] = {}
    origin: Literal["measured", "declared"] = "declared"
    attainable: "Roofs | None" = None  # what probes reached, where these are peaks


class Instruction(NamedTuple):
    offset: int  # in bytes, from the kernel's start
    text: str
    executed: int | None  # by warps
    samples: dict[str, int]  # by stall reason


class LineProfile(Stored):
    file: str
    line: int
    metrics: Metrics = Field(default_factory=Metrics)
    arrays: dict[str, str] = {}  # those that it touches, where known: "global" or "shared", by name
    sass: list[Instruction] = Field(default=[], exclude=True)  # for the annotated source, and not stored

    @property
    def place(self) -> str:
        return f"{PureWindowsPath(self.file).name}:{self.line}"  # which splits at either kind of slash

    def samples_by_reason(self) -> Counter[str]:
        samples: Counter[str] = Counter()
        for instruction in self.sass:
            samples.update(instruction.samples)
        return samples


class NcuEstimate(Stored):
    rule: str  # or its section, where the text names no rule
    speedup: float  # a factor
    scope: Literal["global", "local"] | None = None  # of the whole launch, or of one unit's work


class LaunchProfile(Stored):
    name: str
    grid: tuple[int, int, int] | None = None
    block: tuple[int, int, int] | None = None
    metrics: Metrics = Field(default_factory=Metrics)
    lines: list[LineProfile] = []
    reads: list[str] = []  # buffers by name, where known: they show what fusion would remove
    writes: list[str] = []
    operators: list[str] = []  # PyTorch's, that launched it
    ncu_estimates: list[NcuEstimate] = []  # what ncu's own rules promise, the largest first


class Profile(Stored):
    """Counts in `metrics` are sums over the launches; `launch.*` and `occupancy.*` are the longest one's."""

    metrics: Metrics = Field(default_factory=Metrics)
    launches: list[LaunchProfile] = []
    samples_us: list[list[float]] = []  # a list per process, or on a GPU per place in memory
    kernel_samples_us: list[list[float]] = []  # likewise by CUPTI, of a short kernel
    compilers: list[str] = []  # of the launches, with their versions
    tuned: dict[str, dict[str, Value]] = {}  # the config that Triton's autotuner chose, by kernel
    roofs: Roofs | None = None
    precision: str | None = None  # the compute roof that applies
    cache: Literal["cold", "hot"] | None = None
    notes: list[str] = []  # how the numbers were obtained
    warnings: list[str] = []  # reasons to doubt them
    doubts: list[str] = []  # reasons why its time may not be that of the whole work
    disturbances: list[str] = []  # throttling or sharing, which makes a verdict inconclusive
    details: dict[str, Any] = {}  # whatever else a runner or reader knows, as JSON

    @property
    def cautions(self) -> list[str]:
        """All that a reader is warned of."""
        return self.warnings + self.disturbances


def caution_kind(text: str) -> str:
    """Figures follow the colon, so two runs' cautions of one kind agree up to it."""
    return text.partition(":")[0]


class Finding(Stored):
    id: str
    speedup: float | None  # a factor for the whole variant
    evidence: str
    fix: str
    origin: Origin | None = None  # of the evidence; the speedup is always an estimate
    location: str | None = None  # file:line
    launch: str | None = None
    counter: str | None = None  # the metric that the fix should move
    moves_roof: bool = False  # the fix removes bytes or uses another math pipe


class Diagnosis(Stored):
    bound: Bound = "unknown"
    summary: str = ""
    findings: list[Finding] = []  # by expected gain
    stop: bool = False  # counters show that nothing worth 5% is left
