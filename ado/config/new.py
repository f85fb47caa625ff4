"""`ado new`: write the files of a new kernel, and never over anything."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from ado.config.drafting import UNKNOWN, Arguments, draft_config, entry_of, guess_value
from ado.config.host_code import read_launch
from ado.system import workers
from ado.system.errors import AdoError, InputError
from ado.toolchain.entries import Declaration, read_declarations
from ado.toolchain.includes import absolute, local_texts, without_comments

log = logging.getLogger(__name__)

_NAME = re.compile(r"[A-Za-z_][\w-]{0,99}", re.ASCII)
_HYDRA_WORDS = ("null", "true", "false", "inf", "nan")
_DEFAULTED = re.compile(r"#\s*ifndef\s+(\w+)\s*#\s*define\s+\1[ \t]+(\d+)[ \t]*$", re.MULTILINE)
_UNDEFINED = re.compile(r"""identifier "([A-Z][A-Z\d_]*)" is undefined""")
_ARCH = "sm_90a"  # any would do; a recent one refuses the least

# A small kernel that runs as it is, to be edited into one's own.
_CONFIG = """\
description: y = a * x + b
size: {n: 2 ** 22}
args:
  x: {dtype: float32, shape: [n]}
  y: {dtype: float32, shape: [n], output: true}
  a: {dtype: float32, value: 2.5}
  b: {dtype: float32, value: 1.0}
  n: {dtype: int32, value: n}
reference: ../${name}_reference.py:reference
flops: 2 * n

variants:
  naive:
    hypothesis: One thread for each element.
    params: {BLOCK: 256} # each param reaches CUDA as a macro
    cuda: # the launches, in order
      - source: ../${name}.cu
        entry: scale_and_shift
        grid: ["cdiv(n, BLOCK)"]
        block: [BLOCK]
        args: [x, y, a, b, n]
    cpu: ../${name}_reference.py:reference # for runner=cpu: any Python function, numba's too

  # For `ado audit`, add a variant for each idea, and name the findings that it answers:
  # vectorized:
  #   after: naive
  #   addresses: [instruction_overhead]
  #   hypothesis: float4 loads need a quarter of the requests.
  #   cuda: ...
"""
_SOURCE = """\
__global__ void scale_and_shift(const float* x, float* y, float a, float b, int n) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i < n) y[i] = a * x[i] + b;
}
"""
_REFERENCE = '''\
import numpy as np


def reference(x: np.ndarray, a: float, b: float) -> np.ndarray:
    """Gets the args, sizes and params that it names. Returns the output, or a dict of several."""
    return a * x + b
'''


@dataclass
class Created:
    folder: Path
    files: list[Path]
    kernels: list[str]
    unfinished: list[Path]  # configs with a value that only their author knows


def new(name: str, folder: Path | None = None, source: Path | None = None) -> Created:
    """With `source`, a config for each signature among its kernels; else a small kernel to edit."""
    if not _NAME.fullmatch(name) or name.lower() in _HYDRA_WORDS:
        raise InputError(f"'{name}' cannot name a kernel: use letters, digits, _ and -, as in my_softmax")
    folder = Path(name) if folder is None else folder.expanduser()
    config = Template(_CONFIG).substitute(name=name)
    starter = {f"kernel/{name}.yaml": config, f"{name}.cu": _SOURCE, f"{name}_reference.py": _REFERENCE}
    texts = starter if source is None else _drafts(name, folder, source.expanduser())
    files = {folder / path: text for path, text in texts.items()}
    _write_all(files)
    kernels = [path.stem for path in files if path.suffix == ".yaml"]
    return Created(folder, list(files), kernels, [path for path, text in files.items() if UNKNOWN in text])


def _drafts(name: str, folder: Path, source: Path) -> dict[str, str]:
    text = "\n".join(local_texts(source).values())
    if "${" in str(absolute(source)):
        raise InputError(f"a config cannot name {source}, for Hydra takes ${{ as an interpolation")
    groups = _by_signature(read_declarations(text), source)
    macros = _open_macros(source, text, [kernel for group in groups for kernel in group])
    # Relative within a project, so that it can move. A config's folder is taken with its links resolved.
    written = os.path.relpath(absolute(source), (folder / "kernel").resolve())
    if not absolute(source).is_relative_to(Path.cwd()):
        written = str(absolute(source))
    drafts: dict[str, str] = {}
    for group in groups:
        stem = f"{name}_{group[0].name}" if drafts else name
        stem += f"_{len(drafts)}" if f"kernel/{stem}.yaml" in drafts else ""
        drafts[f"kernel/{stem}.yaml"] = draft_config(group, written, text, macros)
    return drafts


def _by_signature(kernels: Sequence[Declaration], source: Path) -> list[list[Declaration]]:
    groups: dict[object, dict[str, Declaration]] = {}
    refusals = []
    for kernel in kernels:
        try:
            Arguments([kernel])
        except InputError as error:
            refusals.append(f"cannot draft {kernel.name}: {error}")
            continue
        signature = tuple((p.dtype or p.spelled, p.lanes, p.pointers) for p in kernel.parameters)
        groups.setdefault(signature, {}).setdefault(kernel.name, kernel)
    if not groups:
        raise InputError(
            f"{source}: {refusals[0]}" if refusals else f"{source} defines no __global__ function"
        )
    for refusal in refusals:
        log.warning(refusal)
    return [list(group.values()) for group in groups.values()]


def _open_macros(source: Path, text: str, kernels: Sequence[Declaration]) -> dict[str, int]:
    """Those under `#ifndef`, with their own values, and those that the compiler finds undefined."""
    macros = {name: int(value) for name, value in _DEFAULTED.findall(without_comments(text))}
    entries = dict(entry_of(kernel, read_launch(text, kernel, {}, ()).template) for kernel in kernels)
    try:
        macros, problem = workers.call(
            _complete_macros, absolute(source), kernels, entries, macros, timeout_s=120
        )
    except AdoError as error:
        problem = str(error)
    if problem:
        log.warning("the draft could not be compiled: %s", problem)
    return macros


def _complete_macros(
    source: Path,
    kernels: Sequence[Declaration],
    entries: Mapping[str, dict[str, int]],
    macros: dict[str, int],
) -> tuple[dict[str, int], str | None]:
    from ado.toolchain.build import build
    from ado.toolchain.errors import CompileError
    from ado.toolchain.program import BuildRequest

    numbers = {name: value for params in entries.values() for name, value in params.items()}
    while True:
        try:
            build(BuildRequest(source, _ARCH, tuple(entries), macros | numbers))
        except CompileError as error:
            undefined = [name for name in _UNDEFINED.findall(error.log) if name not in macros]
            if not undefined:
                return macros, str(error)
            macros |= {name: guess_value(name, kernels) for name in undefined}
        else:
            return macros, None


def _write_all(files: Mapping[Path, str]) -> None:
    """All of them or none."""
    if taken := [path for path in files if os.path.lexists(path)]:
        raise InputError(f"{taken[0]} exists already; choose another name, or another --config-dir")
    written = []
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
        except (OSError, UnicodeError) as error:
            for done in written:
                done.unlink()
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot write {path}: {cause}; choose another --config-dir") from None
