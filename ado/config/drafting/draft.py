"""Draft a config for kernels that take the same parameters: each becomes a variant."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from ado.config.drafting.arguments import GUESS, Arguments, config_name
from ado.toolchain.declarations import Declaration, Usage, constants

_HEAD = """\
# Drafted from the kernels' signatures. Check the shapes, the grids and each line that says it is a guess.
# Kernels with the same parameters became variants: remove any that computes something else.
"""
_TO_ADD = """\
# With no reference, the first variant's output stands in for one.
# reference: ../reference.py:reference
# flops: the arithmetic that the problem needs, for the roofline
"""
_BLOCK_WORD = re.compile("BLOCK|THREADS", re.IGNORECASE)


def guess_value(name: str, kernels: Sequence[Declaration]) -> int:
    """For a macro that the source leaves to its build."""
    is_flat = not any("threadIdx.y" in kernel.body for kernel in kernels)
    return 256 if is_flat and _BLOCK_WORD.search(name) else 16


def entry_of(kernel: Declaration) -> tuple[str, dict[str, int]]:
    """With a param for each number of a template. A macro of the number's own name would break its header."""
    params, written = {}, []
    for name, kind in kernel.template.items():
        if kind == "int":
            written.append(f"{name}_VALUE")
            params[written[-1]] = guess_value(name, [kernel])
        else:
            written.append("float" if kind == "type" else "true")
    return kernel.scope + kernel.name + (f"<{', '.join(written)}>" if written else ""), params


def draft_config(kernels: Sequence[Declaration], source: str, text: str, macros: Mapping[str, int]) -> str:
    """`source` is the path as the config gives it, and `macros` are those that its `text` leaves open."""
    arguments = Arguments(kernels[0])
    lines = [arguments.size_line + GUESS]
    if macros:
        lines.append(f"params: {_flow(macros)} # macros of the source; check their values")
    lines += ["args:", *(f"  {line}" for line in arguments.lines), _TO_ADD, "variants:"]
    for kernel in kernels:
        lines += (f"  {line}" for line in _variant(kernel, arguments, source, text, macros))
    return _HEAD + "\n".join(lines) + "\n"


def _variant(
    kernel: Declaration, arguments: Arguments, source: str, text: str, macros: Mapping[str, int]
) -> Iterator[str]:
    # Variants may name their parameters differently, and the config goes by the first one's names.
    pairs = zip(kernel.parameters, arguments.kernel.parameters, strict=True)
    sizes = {own.name: config_name(first.name) for own, first in pairs if first.name in arguments.sizes}
    entry, params = entry_of(kernel)
    known = {name: str(value) for name, value in constants(text).items()} | {name: name for name in macros}
    known |= {name.removesuffix("_VALUE"): name for name in params}
    free = next(name for name in ("BLOCK", "THREADS", "THREADS_") if not re.search(rf"\b{name}\b", text))
    grid, block = _launch(Usage(kernel.body, sizes), sizes, arguments, known, free)
    if free in block:
        params[free] = {1: 256, 2: 16, 3: 8}[len(block)]
    yield f"{config_name(kernel.name)}:"
    if params:
        yield f"  params: {_flow(params)}"
    yield "  cuda:"
    yield f"    - source: {_quoted(source)}"
    yield f"      entry: {_quoted(entry)}"
    yield f"      grid: [{', '.join(map(_quoted, grid))}]"
    yield f"      block: [{', '.join(block)}]"
    if re.search(r"\bextern\s+__shared__", kernel.body):
        yield f"      shared_bytes: {' * '.join(['8', *block])}{GUESS}"
    yield f"      args: [{', '.join(config_name(variable.name) for variable in arguments.kernel.parameters)}]"


def _launch(
    usage: Usage, sizes: Mapping[str, str], arguments: Arguments, known: Mapping[str, str], free: str
) -> tuple[list[str], list[str]]:
    """`known` gives the source's numbers as expressions, and `free` names a param for the block's side."""
    grid, block = [], []
    for index, letter in enumerate("xyz"):
        extent, step = usage.axis(letter)
        spare = config_name(arguments.sizes[min(index, len(arguments.sizes) - 1)])
        covered = " * ".join(sizes[name] for name in extent) if extent else spare
        fixed, stride = (
            word if word.isdigit() else known.get(word) for word in (step or "", usage.stride(letter) or "")
        )
        block.append((stride or fixed or free) if usage.uses(f"threadIdx.{letter}") else "1")
        if not usage.uses(f"blockIdx.{letter}"):
            grid.append("1")
        else:
            is_tiled = fixed or (step or "").startswith("blockDim")
            grid.append(f"cdiv({covered}, {fixed or block[-1]})" if is_tiled else covered)
    return _trimmed(grid), _trimmed(block)


def _trimmed(dimensions: list[str]) -> list[str]:
    while len(dimensions) > 1 and dimensions[-1] == "1":
        dimensions.pop()
    return dimensions


def _flow(values: Mapping[str, int]) -> str:
    return "{" + ", ".join(f"{config_name(name)}: {value}" for name, value in values.items()) + "}"


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[\w./-]+", text, re.ASCII) and config_name(text) == text
    return text if is_plain else json.dumps(text, ensure_ascii=False)
