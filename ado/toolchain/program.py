"""What a build is asked for, and what it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ado.model.base import Strict
from ado.model.expr import Value

Kind = Literal["pointer", "float", "integer", "struct"]


@dataclass(frozen=True)
class Request:
    source: Path  # .cu, .ptx, or .py for numba.cuda
    arch: str  # sm_80, sm_90a
    entries: tuple[str, ...]  # the kernels wanted, as C++ would name them: `scale`, `ns::k<TILE, float>`
    macros: Mapping[str, Value] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    clusters: Mapping[str, tuple[int, int, int]] = field(default_factory=dict)  # by entry
    # For numba.cuda, which builds one entry at a time: each argument's dtype and rank, and what it imports.
    signature: tuple[tuple[str, int | None], ...] = ()
    imports: tuple[Path, ...] = ()


class Parameter(Strict):
    size: int
    align: int = 1  # of a struct
    kind: Kind | None = None  # None where PTX alone cannot tell a pointer from an integer
    type: str | None = None  # in C++, as in `float const*`


class Resources(Strict):
    registers: int = 0
    shared_bytes: int = 0  # static
    stack_bytes: int = 0
    spill_store_bytes: int = 0
    spill_load_bytes: int = 0


class Kernel(Strict):
    symbol: str  # mangled, as the PTX and the cubin have it
    name: str  # demangled, without its parameters
    parameters: tuple[Parameter, ...]
    resources: Resources = Resources()
    max_threads: int | None = None  # __launch_bounds__
    required_block: tuple[int, int, int] | None = None
    required_cluster: tuple[int, int, int] | None = None  # __cluster_dims__
    cooperative: bool = False  # it synchronises the whole grid

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(p.type or f'{p.size} bytes' for p in self.parameters)})"


class Program(Strict):
    """One source, compiled. The cubin is assembled from this very PTX."""

    source: Path
    arch: str
    compiler: str  # with its version
    ptx_path: Path  # both are named for their content, and never change
    cubin_path: Path
    kernels: dict[str, tuple[Kernel, ...]]  # by entry; an overloaded name has several
    warnings: tuple[str, ...] = ()

    @property
    def ptx(self) -> str:
        return self.ptx_path.read_text(encoding="utf-8")
