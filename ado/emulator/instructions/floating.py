"""fp32 and fp64 arithmetic, on the host's own units: the engine sets their rounding mode.

The .approx instructions give the correctly rounded result, which is within their error bounds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ado.emulator.engine.formats import clamp_to_unit, flushed, widen
from ado.emulator.engine.intrinsics import as_f32, as_f64, f32_bits, f64_bits, fma32, fma64
from ado.emulator.engine.lanes import lanewise
from ado.emulator.engine.native import inline
from ado.emulator.engine.state import NEAREST, Instruction
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import ALU, SFU, Cost
from ado.emulator.ptx.syntax import HALVES

_FLOATS = ("f32", "f64")
_NAN = 0x7FFFFFFF
FUNCTIONS = SINE, COSINE, LOGARITHM, EXPONENTIAL, TANH, INVERSE_ROOT = range(6)
_FUNCTION_NAMES = dict(zip(("sin", "cos", "lg2", "ex2", "tanh", "rsqrt"), FUNCTIONS, strict=True))


@inline
def single(ins: Instruction, bits: int) -> Any:
    return as_f32(flushed(bits, 8, 23) if ins.flush else bits)


@inline
def single_result(ins: Instruction, value: Any) -> int:
    bits = f32_bits(np.float32(clamp_to_unit(value)) if ins.saturate else value)
    bits = _NAN if bits & _NAN > 0x7F800000 else bits
    return flushed(bits, 8, 23) if ins.flush else bits


@lanewise
def add_f32(ins: Instruction, a: int, b: int) -> int:
    """With `mode` as the sign bit, this subtracts."""
    return single_result(ins, single(ins, a) + single(ins, b ^ ins.mode))


@lanewise
def multiply_f32(ins: Instruction, a: int, b: int) -> int:
    return single_result(ins, single(ins, a) * single(ins, b))


@lanewise
def fma_f32(ins: Instruction, a: int, b: int, c: int) -> int:
    return single_result(ins, fma32(single(ins, a), single(ins, b), single(ins, c)))


@lanewise
def divide_f32(ins: Instruction, a: int, b: int) -> int:
    """With `flag` it is a × (1 / b), and that reciprocal is 0 where it would be subnormal."""
    x, y = single(ins, a), single(ins, b)
    return single_result(ins, x * math.copysign(0.0, y) if ins.flag and abs(y) > 2.0**126 else x / y)


@lanewise
def root_f32(ins: Instruction, a: int) -> int:
    return single_result(ins, math.sqrt(single(ins, a)))


@lanewise
def add_f64(ins: Instruction, a: int, b: int) -> int:
    return f64_bits(as_f64(a) + as_f64(b ^ ins.mode))


@lanewise
def multiply_f64(ins: Instruction, a: int, b: int) -> int:
    return f64_bits(as_f64(a) * as_f64(b))


@lanewise
def fma_f64(ins: Instruction, a: int, b: int, c: int) -> int:
    return f64_bits(fma64(as_f64(a), as_f64(b), as_f64(c)))


@lanewise
def divide_f64(ins: Instruction, a: int, b: int) -> int:
    return f64_bits(as_f64(a) / as_f64(flushed(b, 11, 52) if ins.flush else b))


@lanewise
def root_f64(ins: Instruction, a: int) -> int:
    """With `flag`, the reciprocal of the root."""
    root = math.sqrt(as_f64(flushed(a, 11, 52) if ins.flush else a))
    return f64_bits(1.0 / root if ins.flag else root)


@inline
def evaluate(function: int, x: float) -> float:
    if function == EXPONENTIAL:
        return math.exp2(x)
    if function == LOGARITHM:
        return math.log2(x)
    if function == INVERSE_ROOT:
        return 1.0 / math.sqrt(x)
    if function == TANH:
        return math.tanh(x)
    return math.sin(x) if function == SINE else math.cos(x)


@lanewise
def function_f32(ins: Instruction, a: int) -> int:
    return single_result(ins, np.float32(evaluate(ins.mode, np.float64(single(ins, a)))))


@inline
def element(ins: Instruction, bits: int) -> int:
    """The lowest element of a register, in any format."""
    return (flushed(bits, ins.exponent, ins.mantissa) if ins.flush else bits) & ins.mask


@inline
def extreme_of(ins: Instruction, a: int, b: int) -> int:
    """The minimum, or with `flag` the maximum. NaN loses, unless `mode` has bit 1. Bit 2 is .xorsign.abs."""
    sign = 1 << (ins.bits - 1)
    x, y = element(ins, a), element(ins, b)
    xor_sign = (x ^ y) & sign if ins.mode & 2 else 0
    x, y = (x & ~sign, y & ~sign) if ins.mode & 2 else (x, y)
    p, q = widen(x, ins.exponent, ins.mantissa), widen(y, ins.exponent, ins.mantissa)
    less = (p < q) | ((p == q) & (x & sign != 0))
    chosen = y if p != p else x if (q != q) | (less != (ins.flag != 0)) else y
    invalid = (p != p) | (q != q) if ins.mode & 1 else (p != p) & (q != q)
    return ins.mask & ~sign if invalid else chosen | xor_sign


@lanewise
def float_extreme(ins: Instruction, a: int, b: int) -> int:
    return extreme_of(ins, a, b)


@lanewise
def change_sign(ins: Instruction, a: int) -> int:
    """Flip the sign bits in `mode`, or with `flag` clear them."""
    if ins.flush:
        a = element(ins, a) | (element(ins, a >> 16) << 16 if ins.bits == 16 else 0)
    return a & ~ins.mode if ins.flag else a ^ ins.mode


@lanewise
def copy_sign(ins: Instruction, a: int, b: int) -> int:
    sign = 1 << (ins.bits - 1)
    return a & sign | b & ~sign


_ARITHMETIC: dict[str, tuple[Callable[..., None], Callable[..., None], int, int]] = {
    # The fp32 and fp64 handlers, the number of sources, and FLOPs.
    "add": (add_f32, add_f64, 2, 1),
    "sub": (add_f32, add_f64, 2, 1),
    "mul": (multiply_f32, multiply_f64, 2, 1),
    "fma": (fma_f32, fma_f64, 3, 2),
    "mad": (fma_f32, fma_f64, 3, 2),
}


def _modifiers(op: Op) -> dict[str, int]:
    return {"rounding": op.rounding() or NEAREST, "flush": op.has("ftz"), "saturate": op.has("sat")}


def extreme_modifiers(op: Op) -> dict[str, int]:
    mode = op.has("NaN") | (op.has("xorsign") and op.has("abs")) << 1
    return {"flag": op.name == "max", "mode": mode, "flush": op.has("ftz")}


@instruction(*_ARITHMETIC, types=_FLOATS)
def decode_arithmetic(op: Op) -> None:
    narrow, wide, arity, flops = _ARITHMETIC[op.name]
    pipe, sign = f"fp{op.type.bits}", (op.name == "sub") << (op.type.bits - 1)
    cost = Cost(pipe, f"flops_{pipe}", flops)
    op.simple(wide if op.type.bits == 64 else narrow, arity, cost, mode=sign, **_modifiers(op))


@instruction("div", "rcp", "sqrt", types=_FLOATS)
def decode_divide_or_root(op: Op) -> None:
    by_reciprocal = op.take("approx", "full") == "approx" and op.name == "div"
    handlers = (root_f32, root_f64) if op.name == "sqrt" else (divide_f32, divide_f64)
    sources = [op.source(1.0, op.type), *op.sources(op.type)] if op.name == "rcp" else op.sources(op.type)
    cost = Cost("sfu", f"flops_fp{op.type.bits}", 1)
    handler, result = handlers[op.type.bits == 64], op.result(op.operands[0])
    op.emit(handler, [result], sources, cost, flag=by_reciprocal, **_modifiers(op))


@instruction(*_FUNCTION_NAMES, types=["f32"])
def decode_function(op: Op) -> None:
    op.need("approx")
    op.simple(function_f32, 1, SFU, mode=_FUNCTION_NAMES[op.name], flush=op.has("ftz"))


@instruction("rsqrt", types=["f64"])
def decode_inverse_root(op: Op) -> None:
    op.need("approx")
    op.simple(root_f64, 1, SFU, flag=True, flush=op.has("ftz"))


@instruction("min", "max", types=_FLOATS)
def decode_extreme(op: Op) -> None:
    if len(op.operands) > 3:
        raise op.refuse(f"{op.statement.opcode} of three numbers")
    op.simple(float_extreme, 2, Cost("fp64") if op.type.bits == 64 else ALU, **extreme_modifiers(op))


@instruction("neg", "abs", types=(*_FLOATS, *HALVES))
def decode_sign(op: Op) -> None:
    signs = 0x80008000 if op.type.bits == 16 else 1 << (op.type.bits - 1)
    op.simple(change_sign, 1, ALU, mode=signs, flag=op.name == "abs", flush=op.has("ftz"))


@instruction("copysign", types=_FLOATS)
def decode_copy_sign(op: Op) -> None:
    op.simple(copy_sign, 2, ALU)
