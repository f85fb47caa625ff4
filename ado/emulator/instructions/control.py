"""Branches, exits and traps."""

from ado.emulator.engine.state import CONTROL, HOST_CALL, Instruction, Machine
from ado.emulator.instructions.access import site_of
from ado.emulator.instructions.barrier import exit_threads
from ado.emulator.instructions.compare import EQUAL, compare_integers
from ado.emulator.instructions.moves import move
from ado.emulator.program.decoding import Op, instruction
from ado.emulator.program.steps import CONTROL_PIPE, Constant, Cost, HostCall, Step, Value
from ado.emulator.ptx.syntax import U32, Operand, Scope, Type

_BRANCH_COST = Cost("control", "branches", per_warp=1)


def call_host(m: Machine, ins: Instruction, mask: int) -> None:
    m.stop, m.call_pc, m.call_lanes = HOST_CALL, ins.pc, mask


def emit_host_call(op: Op, call: HostCall) -> Step:
    step = op.emit(call_host, [], [], CONTROL_PIPE, CONTROL)
    step.host_call = call
    return step


def emit_trap(op: Op, message: str) -> None:
    emit_host_call(op, HostCall(message)).is_last = True


def skip_unless_guard(op: Op) -> str:
    """Turn the guard into a branch, for steps that need guards of their own. Returns its label."""
    end = op.context.unique("end")
    if op.guard:
        op.guard_negated = not op.guard_negated
        op.jump(end)
    op.guard, op.guard_negated = None, False
    return end


def jump_if_equal(op: Op, value: Value, wanted: int, kind: Type, label: str) -> None:
    equal = op.compute(compare_integers, value, Constant(wanted), mode=EQUAL, **kind.fields())
    op.jump(label).guard = equal


def _label(op: Op, name: Operand) -> str:
    return op.result(name).name


@instruction("bra")
def decode_branch(op: Op) -> None:
    op.take("uni")
    # ptxas lays out the code anew, which does away with most unconditional branches.
    op.jump(_label(op, op.operands[0]), _BRANCH_COST if op.guard else None).fields["site"] = site_of(op)


@instruction("brx.idx")
def decode_indexed_branch(op: Op) -> None:
    op.take("uni")
    table = str(op.operands[1])
    scope: Scope | None = op.statement.scope
    while scope and table not in scope.targets:
        scope = scope.parent
    if scope is None:
        raise op.malformed()
    end, index = skip_unless_guard(op), op.temporary()
    op.emit(move, [index], [op.source(op.operands[0])], _BRANCH_COST)
    for number, name in enumerate(scope.targets[table]):
        jump_if_equal(op, index, number, U32, _label(op, name))
    emit_trap(op, "a branch's index is outside its table")
    op.listing.append(end)


@instruction("exit")
def decode_exit(op: Op) -> None:
    op.emit(exit_threads, [], [], CONTROL_PIPE, CONTROL).is_last = True


@instruction("trap", "brkpt")
def decode_trap(op: Op) -> None:
    emit_trap(op, f"the kernel ran a {op.name} instruction")


@instruction("nanosleep", "pmevent", "griddepcontrol")
def decode_pause(op: Op) -> None:
    """Launches run one after another, so the grids that this one depends on have ended."""
    op.ignore("mask", "wait", "launch_dependents")
    op.emit(move, [op.temporary()], [Constant(0)], CONTROL_PIPE)
