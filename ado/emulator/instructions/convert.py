"""cvt, between any two types. Floats go through float64, which holds every format exactly."""

from typing import Any

from ado.emulator.engine.formats import clamp_to_unit, flushed, narrow, widen
from ado.emulator.engine.intrinsics import (
    below,
    f64_bits,
    logical_shift,
    round_to_integer,
    truncate,
    wrapping_sub,
)
from ado.emulator.engine.lanes import extend, lanewise
from ado.emulator.engine.native import Handler, inline
from ado.emulator.engine.state import AWAY, NEAREST, Instruction
from ado.emulator.instructions.moves import join_all, move, upper_part
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import ALU, SFU, Value
from ado.emulator.ptx.syntax import Type

# Bits of `mode`.
_TO_INTEGRAL, _RELU, _FINITE = 1, 2, 4
_TWO_TO_63 = 2.0**63
_SIGN = -(1 << 63)


@inline
def _float_source(ins: Instruction, a: int) -> float:
    """.ftz concerns only fp32."""
    bits = flushed(a, 8, 23) if (ins.flush != 0) & (ins.bits == 32) else a
    return widen(bits, ins.exponent, ins.mantissa)


@inline
def _float_result(ins: Instruction, value: float) -> int:
    value = clamp_to_unit(value) if ins.saturate else value
    value = 0.0 if (ins.mode & _RELU != 0) & (value <= 0.0) else value
    if ins.to_bits == 64:
        return f64_bits(value)
    bits = narrow(value, ins.to_exponent, ins.to_mantissa, ins.rounding, ins.mode & _FINITE)
    bits <<= ins.to_bits - 1 - ins.to_exponent - ins.to_mantissa  # tf32 fills the top of its word.
    return flushed(bits, 8, 23) if (ins.flush != 0) & (ins.to_bits == 32) else bits


@inline
def _largest(ins: Instruction) -> int:
    return ins.to_mask ^ ins.to_sign


@lanewise
def convert_integer(ins: Instruction, a: int) -> int:
    value = extend(a, ins.mask, ins.sign)
    if ins.saturate:
        if (ins.sign != 0) & (value < 0):
            return max(value, wrapping_sub(0, ins.to_sign))
        return value if below(value, _largest(ins)) else _largest(ins)
    return extend(value, ins.to_mask, ins.to_sign)


@lanewise
def integer_to_float(ins: Instruction, a: int) -> int:
    value = extend(a, ins.mask, ins.sign)
    # Each half converts exactly, so their sum rounds only once.
    high, low = (value >> 32 if ins.sign else logical_shift(value, 32)), value & 0xFFFFFFFF
    if (ins.to_bits < 64) & (abs(high) >= 1 << 20):
        low = (low | ((low & 0x7FF) + 0x7FF)) & ~0x7FF  # Round to odd, as `narrow` rounds again.
    return _float_result(ins, float(high) * 2.0**32 + float(low))


@lanewise
def float_to_integer(ins: Instruction, a: int) -> int:
    value = round_to_integer(_float_source(ins, a))
    if value != value:
        return 1 << (ins.to_bits - 1) if (ins.bits == 64) | (ins.to_bits == 64) else 0
    limit = float(1 << (ins.to_bits - 2)) * (2.0 if ins.to_sign else 4.0)
    if value >= limit:
        return _largest(ins)
    value = max(value, -limit if ins.to_sign else 0.0)
    return truncate(value - _TWO_TO_63) ^ _SIGN if value >= _TWO_TO_63 else truncate(value)


@lanewise
def float_to_float(ins: Instruction, a: int) -> int:
    value = _float_source(ins, a)
    return _float_result(ins, round_to_integer(value) if ins.mode & _TO_INTEGRAL else value)


def _handler(target: Type, origin: Type) -> Handler:
    if origin.is_float:
        return float_to_float if target.is_float else float_to_integer
    return integer_to_float if target.is_float else convert_integer


@instruction("cvt")
def decode_convert(op: Op) -> None:
    if len(op.types) != 2:
        raise op.refuse()
    target, origin = op.types
    integral = op.rounding("i")
    fields: dict[str, Any] = origin.fields() | target.fields("to_")
    fields["rounding"] = AWAY if op.has("rna") else integral or op.rounding() or NEAREST
    fields["mode"] = (
        (integral is not None) * _TO_INTEGRAL | op.has("relu") * _RELU | op.has("satfinite") * _FINITE
    )
    fields |= {"flush": op.has("ftz"), "saturate": op.has("sat")}
    handler, result, sources = _handler(target, origin), op.result(op.operands[0]), op.sources(origin)
    # Widening a half and packing two floats run at full rate; other conversions of floats do not.
    fast = handler is convert_integer or target.elements == 2 or (origin.bits, target.bits) == (16, 32)
    cost = ALU if fast and (origin.is_float or not target.is_float) else SFU
    if target.elements == 1:
        op.emit(handler, [result], sources, cost, **fields)
        return
    if origin.elements == 2:
        sources = [op.compute(upper_part, sources[0], bits=origin.bits), sources[0]]
    high, low = (op.compute(handler, source, **fields) for source in sources)
    op.emit(move, [result], [join_all(op, [low, high], target.bits)], cost)


@instruction("cvt.pack")
def decode_pack(op: Op) -> None:
    op.need("sat")
    target, origin = op.types[:2]
    a, b, *rest = op.sources()
    fields = origin.fields() | target.fields("to_")
    parts: list[Value] = [op.compute(convert_integer, source, saturate=True, **fields) for source in (b, a)]
    op.emit(move, [op.result(op.operands[0])], [join_all(op, [*parts, *rest], target.bits)], ALU)
