"""Arithmetic over sizes and params, evaluated by walking the syntax tree and never by `eval`."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from ado.system.errors import InputError, unknown

Value = bool | int | float | str

# Far above any size, and low enough that 9**9**9 cannot hang the process.
_MAX_BITS = 256


def _power(base: Any, exponent: Any) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > _MAX_BITS:
        raise OverflowError("the power is too large")
    return base**exponent if exponent >= 0 and isinstance(exponent, int) else math.pow(base, exponent)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cdiv": lambda a, b: -(-a // b),
    "min": min,
    "max": max,
    "abs": abs,
    "ceil": math.ceil,
    "floor": math.floor,
    "sqrt": math.sqrt,
    "log2": math.log2,
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: lambda a, b: a * _power(2, b),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NODES = (
    ast.Expression, ast.Constant, ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.boolop,
    ast.Compare, ast.IfExp, ast.Call,
)  # fmt: skip


def evaluate(expression: Value, names: Mapping[str, Value]) -> Value:
    if not isinstance(expression, str):
        return expression
    try:
        return _value(ast.parse(expression.strip(), mode="eval").body, names)
    except SyntaxError:
        cut = expression.count("(") != expression.count(")")
        hint = '; in a YAML list, quote an expression that holds a comma: ["cdiv(n, BLOCK)"]' if cut else ""
        raise InputError(f"cannot read the expression '{expression}'{hint}") from None
    except (InputError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"in '{expression}': {error}") from None


def evaluate_number(expression: Value, names: Mapping[str, Value]) -> int | float:
    value = evaluate(expression, names)
    if isinstance(value, str):
        raise InputError(f"'{expression}' is the text '{value}', where a number is needed")
    return value


def evaluate_count(expression: Value, names: Mapping[str, Value], minimum: int = 1) -> int:
    """A whole number. `1e6` and `n / 2` count when they come out whole."""
    value = evaluate_number(expression, names)
    if isinstance(value, bool) or not math.isfinite(value) or value != int(value) or value < minimum:
        shown = f"'{expression}' gives {value}" if isinstance(expression, str) else f"got {value}"
        raise InputError(f"needs a whole number of at least {minimum}, but {shown}")
    return int(value)


def names_in(text: str) -> set[str]:
    """Those that it needs values for. One that no value can have, if the text is not arithmetic."""
    try:
        nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
    except (SyntaxError, ValueError, RecursionError):
        return {text}
    known = (*_NODES, *_ARITHMETIC, *_COMPARISONS)
    if not all(isinstance(node, known) for node in nodes):
        return {text}
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    return {node.id for node in names if not (node in called and node.id in _FUNCTIONS)}


def _value(node: ast.expr, names: Mapping[str, Value]) -> Any:
    match node:
        case ast.Constant(value=bool() | int() | float() | str() as constant):
            return constant
        case ast.Name(id=name):
            if name not in names:
                raise InputError(unknown("name", name, names))
            return names[name]
        case ast.BinOp(left=left, op=binary, right=right) if type(binary) in _ARITHMETIC:
            return _ARITHMETIC[type(binary)](_number(left, names), _number(right, names))
        case ast.UnaryOp(op=unary, operand=operand) if type(unary) in _ARITHMETIC:
            return _ARITHMETIC[type(unary)](_number(operand, names))
        case ast.BoolOp(op=logic, values=values):
            return (all if isinstance(logic, ast.And) else any)(_value(value, names) for value in values)
        case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in _COMPARISONS for op in ops):
            terms = [_value(term, names) for term in (left, *rest)]
            return all(_COMPARISONS[type(op)](a, b) for op, a, b in zip(ops, terms, terms[1:], strict=False))
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            return _value(body if _value(test, names) else otherwise, names)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
            if name not in _FUNCTIONS:
                raise InputError(unknown("function", name, _FUNCTIONS))
            return _FUNCTIONS[name](*(_number(arg, names) for arg in args))
    raise InputError(f"'{ast.unparse(node)}' is not arithmetic")


def _number(node: ast.expr, names: Mapping[str, Value]) -> Any:
    value = _value(node, names)
    if isinstance(value, str):
        raise InputError(f"'{ast.unparse(node)}' is text, not a number")
    return value
