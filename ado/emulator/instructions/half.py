"""fp16 and bf16 arithmetic. Handlers compute both halves of a register; a scalar ignores the upper."""

from ado.emulator.engine.formats import clamp_to_unit, narrow, widen
from ado.emulator.engine.intrinsics import as_f64, f64_bits
from ado.emulator.engine.lanes import lanewise
from ado.emulator.engine.native import inline
from ado.emulator.engine.state import NEAREST, Instruction
from ado.emulator.instructions.floating import (
    EXPONENTIAL,
    TANH,
    element,
    evaluate,
    extreme_modifiers,
    extreme_of,
)
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import SFU, Constant, Cost
from ado.emulator.ptx.syntax import HALVES

_MINUS_ZEROS = Constant(0x80008000)


@inline
def _value(ins: Instruction, bits: int) -> float:
    return widen(element(ins, bits), ins.exponent, ins.mantissa)


@inline
def _result(ins: Instruction, value: float) -> int:
    value = clamp_to_unit(value) if ins.saturate else value
    return element(ins, narrow(value, ins.exponent, ins.mantissa, NEAREST, 0))


@inline
def _sum_rounded_to_odd(x: float, y: float) -> float:
    """An inexact sum gets an odd last bit, so that rounding it again gives what one rounding would."""
    total = x + y
    part = total - x
    error = (x - (total - part)) + (y - part)
    bits = f64_bits(total)
    toward_zero = 1 if (error < 0.0) != (total < 0.0) else 0
    return as_f64((bits - toward_zero) | 1) if abs(error) > 0.0 else total


@inline
def _fused(ins: Instruction, a: int, b: int, c: int) -> int:
    total = _sum_rounded_to_odd(_value(ins, a) * _value(ins, b), _value(ins, c))
    return _result(ins, 0.0 if (ins.flag != 0) & (total <= 0.0) else total)


@lanewise
def fma_halves(ins: Instruction, a: int, b: int, c: int) -> int:
    """`flag` is .relu."""
    return _fused(ins, a, b, c) | _fused(ins, a >> 16, b >> 16, c >> 16) << 16


@lanewise
def extreme_halves(ins: Instruction, a: int, b: int) -> int:
    return extreme_of(ins, a, b) | extreme_of(ins, a >> 16, b >> 16) << 16


@lanewise
def function_halves(ins: Instruction, a: int) -> int:
    low, high = evaluate(ins.mode, _value(ins, a)), evaluate(ins.mode, _value(ins, a >> 16))
    return _result(ins, low) | _result(ins, high) << 16


@instruction("add", "sub", "mul", "fma", types=HALVES)
def decode_arithmetic(op: Op) -> None:
    """All four are a fused multiply-add, as on a GPU."""
    op.take("rn")
    ones = (((1 << (op.type.exponent - 1)) - 1) << op.type.mantissa) * 0x10001
    a, b, *rest = op.sources(op.type)
    sources = {
        "add": [b, Constant(ones), a],
        "sub": [b, Constant(ones | 0x80008000), a],
        "mul": [a, b, _MINUS_ZEROS],
        "fma": [a, b, *rest],
    }[op.name]
    cost = Cost("fp16", "flops_fp16", op.type.elements * (2 if op.name == "fma" else 1))
    fields = {"flush": op.has("ftz"), "saturate": op.has("sat"), "flag": op.has("relu")}
    op.emit(fma_halves, [op.result(op.operands[0])], sources, cost, **op.type.fields(), **fields)


@instruction("min", "max", types=HALVES)
def decode_extreme(op: Op) -> None:
    op.simple(extreme_halves, 2, Cost("fp16"), **extreme_modifiers(op))


@instruction("ex2", "tanh", types=HALVES)
def decode_function(op: Op) -> None:
    op.need("approx")
    op.simple(function_halves, 1, SFU, mode=TANH if op.name == "tanh" else EXPONENTIAL, flush=op.has("ftz"))
