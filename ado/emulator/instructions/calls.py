"""Calls and returns. Arguments, results and the return address go through each thread's stack."""

from ado.emulator.engine.intrinsics import as_warp, commit, i64
from ado.emulator.engine.lanes import fail, has, instruction_at, operand
from ado.emulator.engine.state import BAD_RETURN, CONTROL, FRAME, LOCAL_BIAS, WARP_SIZE, Instruction, Machine
from ado.emulator.instructions.control import (
    decode_exit,
    emit_host_call,
    emit_trap,
    jump_if_equal,
    skip_unless_guard,
)
from ado.emulator.instructions.load_store import emit_load, emit_store
from ado.emulator.instructions.moves import move
from ado.emulator.program.context import call_targets
from ado.emulator.program.decoding import Op, add, instruction
from ado.emulator.program.steps import (
    CONTROL_PIPE,
    STACK_POINTER,
    CodeAddress,
    Constant,
    HostCall,
    Register,
    Value,
)
from ado.emulator.program.storage import RETURN_ADDRESS_OFFSET
from ado.emulator.ptx.syntax import B64, Function, Operand

_HOST_FUNCTIONS = ("vprintf", "__assertfail", "malloc", "free")


def jump_to_register(m: Machine, ins: Instruction, mask: int) -> None:
    targets = operand(m, ins, 0)
    for lane in range(WARP_SIZE):
        # Writing past the end of a local array can reach a return address.
        if has(mask, lane) and not (
            0 <= targets[lane] < m.code_length and instruction_at(m, targets[lane]).resumes
        ):
            fail(m, BAD_RETURN, ins, lane, 0, 0)
            return
    commit(i64(as_warp(m.warp).pc.ctypes.data), targets, mask)


def begin_kernel(op: Op) -> None:
    if op.context.frames[op.routine].size or op.routine.callees:
        op.emit(move, [STACK_POINTER], [Constant(LOCAL_BIAS)])


def _read(op: Op, offset: int, result: Register | None = None) -> Register:
    result = result or op.temporary()
    emit_load(op, [result], STACK_POINTER, offset, FRAME, B64, None)
    return result


def _write(op: Op, offset: int, value: Value) -> None:
    emit_store(op, [value], STACK_POINTER, offset, FRAME, B64, None)


def _copy(op: Op, target: int, origin: int, size: int) -> None:
    for word in range(0, size, 8):
        _write(op, target + word, _read(op, origin + word))


def _offset(op: Op, name: Operand) -> int:
    variable, offsets = op.variable(name), op.context.frames[op.routine].offsets
    if variable is None or variable not in offsets or variable.space != "param":
        raise op.refuse("a call whose arguments are not .param variables")
    return offsets[variable]


def _call(op: Op, function: Function, arguments: list[int], results: list[int]) -> None:
    if function.text is None:
        if function.name not in _HOST_FUNCTIONS:
            raise op.refuse(f"a call of {function.name}, which is not defined in this file")
        emit_host_call(op, HostCall(function.name, tuple(arguments), results[0] if results else None))
        return
    if function.is_kernel:
        raise op.malformed()
    callee = op.context.routines[function.name]
    own, theirs = op.context.frames[op.routine], op.context.frames[callee]
    saved = own.saved if callee.reaches(op.routine) else {}
    back = op.context.unique("return")

    _write(op, own.size + RETURN_ADDRESS_OFFSET, CodeAddress(back))
    for parameter, offset in zip(function.parameters, arguments, strict=True):
        _copy(op, own.size + theirs.offsets[parameter], offset, parameter.size)
    for name, offset in saved.items():
        _write(op, offset, Register(name))
    op.emit(add, [STACK_POINTER], [STACK_POINTER, Constant(own.size)])
    jump = op.jump(function.name, CONTROL_PIPE)
    jump.is_call, jump.is_last = True, False

    op.listing.append(back)
    op.emit(add, [STACK_POINTER], [STACK_POINTER, Constant(-own.size)], resumes=True)
    for name, offset in saved.items():
        _read(op, offset, Register(name))
    for result, offset in zip(function.returns, results, strict=False):
        _copy(op, offset, own.size + theirs.offsets[result], result.size)


@instruction("call")
def decode_call(op: Op) -> None:
    op.take("uni")
    place = 1 if isinstance(op.operands[0], tuple) else 0
    results = [_offset(op, name) for name in op.vector(0)] if place else []
    target, passed = op.operands[place], op.operands[place + 1 : place + 2]
    arguments = [_offset(op, name) for names in passed if isinstance(names, tuple) for name in names]
    end, functions = skip_unless_guard(op), call_targets(op.context.unit, op.statement)
    if target in op.context.unit.functions:
        _call(op, functions[0], arguments, results)
    else:
        labels = [op.context.unique("case") for _ in functions]
        for function, label in zip(functions, labels, strict=True):
            jump_if_equal(
                op, op.source(target), op.context.variables.function_address(function.name), B64, label
            )
        emit_trap(op, "a call through a pointer that names no function of its type")
        for function, label in zip(functions, labels, strict=True):
            op.listing.append(label)
            _call(op, function, arguments, results)
            op.jump(end)
    op.listing.append(end)


@instruction("ret")
def decode_return(op: Op) -> None:
    op.take("uni")
    if op.routine.function.is_kernel:
        decode_exit(op)
    else:
        op.emit(
            jump_to_register, [], [_read(op, RETURN_ADDRESS_OFFSET)], CONTROL_PIPE, CONTROL
        ).is_last = True
