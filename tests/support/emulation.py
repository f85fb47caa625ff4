"""Compile CUDA or wrap PTX, and run it in the emulator on NumPy arrays."""

import hashlib
import re
from functools import cache

import numpy as np

from ado import emulator
from ado.system.files import cache_dir, write_atomically
from ado.toolchain.build import build
from ado.toolchain.program import BuildRequest

HEADER = ".version 8.4\n.target sm_90\n.address_size 64\n"


@cache
def compile_cuda(code, entry="k", arch="sm_80", flags=()):
    """The PTX and the entry's symbol. The source's path depends on its text, so that builds are cached."""
    source = cache_dir("tests") / f"{hashlib.sha256(code.encode()).hexdigest()[:16]}.cu"
    if not source.exists():
        write_atomically(source, code.encode())
    program = build(BuildRequest(source, arch, entries=(entry,), flags=flags))
    return program.ptx, program.kernels[entry][0].symbol


@cache
def compile_file(source, arch="sm_80"):
    """The PTX of a file of extern "C" kernels."""
    return build(BuildRequest(source, arch, entries=())).ptx


def launch(ptx, symbol, grid, block, *arguments, shared=0, **options):
    """Arrays are mapped as a, b, c and so on; Python numbers are passed as int and float."""
    memory, names = emulator.Memory(), iter("abcdefghijklmnop")

    def convert(value):
        if isinstance(value, np.ndarray):
            return np.uint64(memory.map(value, next(names)))
        return {int: np.int32, float: np.float32}.get(type(value), lambda same: same)(value)

    kernel = emulator.Module(ptx, memory).kernel(symbol)
    return kernel.launch(
        grid, block, [convert(value) for value in arguments], shared, emulator.Options(**options)
    )


def attempt(code, grid, block, *arguments, entry="k", arch="sm_80", flags=(), **options):
    return launch(*compile_cuda(code, entry, arch, flags), grid, block, *arguments, **options)


def run(code, grid, block, *arguments, **options):
    """Like `attempt`, for a kernel that must have no fault."""
    result = attempt(code, grid, block, *arguments, **options)
    assert result.fault is None, str(result.fault)
    assert result.complete
    return result


def marked_line(code, mark="// here"):
    return next(number for number, line in enumerate(code.splitlines(), 1) if mark in line)


def evaluate(instructions, dtype, *inputs):
    """Run PTX that sets `d` from `a`, `b`, `c` and `e`, once for each element of the inputs."""
    output = np.zeros(len(inputs[0]), dtype)
    arrays = dict(zip("dabce", (output, *map(np.ascontiguousarray, inputs)), strict=False))
    lines = [".reg .b64 index, address; .reg .b32 block, lane; .reg .pred p, q;"]
    lines += ["mov.u32 block, %ctaid.x; mov.u32 lane, %tid.x; mad.lo.u32 lane, block, 32, lane;"]
    lines += [f"setp.ge.u32 p, lane, {len(output)}; @p ret;"]
    for name, array in reversed(arrays.items()):
        bits = 8 * array.itemsize
        lines += [f".reg .b{bits} {name}; ld.param.u64 address, [{name}_array];"]
        lines += [f"mad.wide.u32 address, lane, {array.itemsize}, address;"]
        lines += [f"ld.global.b{bits} {name}, [address];"]
    lines += [
        re.sub(r";?\s*$", ";", instructions, count=1),
        f"st.global.b{8 * output.itemsize} [address], d;",
    ]
    parameters = ", ".join(f".param .u64 {name}_array" for name in arrays)
    ptx = HEADER + f".entry k({parameters}) {{\n" + "\n".join(lines) + "\n}"
    result = launch(ptx, "k", -(-len(output) // 32), 32, *arrays.values(), count=False)
    assert result.fault is None, str(result.fault)
    return output
