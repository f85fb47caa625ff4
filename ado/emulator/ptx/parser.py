"""PTX text to syntax trees. A function's body stays text until a kernel needs it."""

import itertools
import math
import re
from collections import defaultdict
from dataclasses import replace

from ado.emulator.errors import PtxError, UnsupportedError
from ado.emulator.ptx.syntax import (
    TYPES,
    Address,
    Body,
    FloatBits,
    Function,
    Location,
    Negated,
    Operand,
    Scope,
    Statement,
    Unit,
    Variable,
)
from ado.emulator.results import SourceLine

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_MODULE_ITEM = re.compile(
    r"""\s*(?:
        \.file\s+(?P<file>\d+)\s+"(?P<path>(?:[^"\\\n]|\\.)*)"[^\n]*
      | \.address_size\s+(?P<address_size>\d+)
      | \.alias\s+(?P<alias>[\w$]+)\s*,\s*(?P<aliased>[\w$]+)\s*;
      | \.(?:version|target|loc)\b[^\n]* | @@DWARF[^\n]* | \.pragma\b[^;]*; | \.section\b[^{]*\{[^}]*\}
      | (?:\.(?:visible|extern|weak)\s+)* \.(?P<kind>entry|func)\b \s* (?:\.attribute\s*\([^)]*\)+\s*)?
        (?:\((?P<returns>[^)]*)\))? \s* (?P<name>[\w$%]+) \s* (?:\((?P<parameters>[^)]*)\))?
        (?P<directives>(?:\.pragma[^;]*;|[^{;])*) (?P<end>[{;])
      | (?P<variable>\.[^;]*);
    )""",
    re.VERBOSE,
)
_BRACE = re.compile(r"[{}]")
_DIRECTIVE = re.compile(r"\.(\w+)([\d,\s]*)")
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")

_SPACES = ("reg", "param", "local", "shared", "global", "const")
_QUALIFIER = re.compile(r"\s*\.(\w+)(?:::\w+)?(?:\s*\([^)]*\)|\s+(\d+))?")
_DECLARATOR = re.compile(r"\s*([\w$%]+(?:\s*<\s*\d+\s*>)?)\s*((?:\[\s*\d*\s*\]\s*)*)")
_HANDLES = ("texref", "samplerref", "surfref")

_BODY_ITEM = re.compile(
    r"""\s*(?P<item>
        (?P<brace>[{}]) | (?P<loc>\.loc\b[^\n]*) | \.file\b[^\n]* | \.pragma\b[^;]*; | ;
      | [\w$%]+ \s*:\s* \.call(?:prototype|targets)\b[^;]*;
      | (?P<table>[\w$%]+) \s*:\s* \.branchtargets\b (?P<targets>[^;]*);
      | (?P<label>[\w$%]+) \s*:(?!:)
      | (?P<declaration>\.[^;]*);
      | (?:@\s*(?P<guard>!?\s*[\w$%]+)\s+)? (?P<opcode>[a-z][\w.:]*) (?P<operands>[^;]*);
    )""",
    re.VERBOSE,
)

_Position = tuple[int, int, int]
_LOC = re.compile(r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_INLINED = re.compile(r"function_name\s+([^,\s]+)")
_LIBRARY = re.compile(
    r"/(nvidia/\w+|targets/[\w-]+|cuda(-[\d.]+)?|CUDA/v[\d.]+|usr|cupy/_core)/include/|__nv_nvrtc_builtin"
)

NAME = re.compile(r"(?<![\w$.])[A-Za-z_$%][\w$]*(?:\.[xyzw]\b)?")
_OPERAND = re.compile(r"\s*(\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,]+?)\s*(?:,|$)")
_INTEGER = re.compile(r"([-+~]?)\s*(0[xX][\da-fA-F]+|0[bB][01]+|\d+)[uU]?")
_FLOAT_BITS = re.compile(r"(-?)0(?:[fF]([\da-fA-F]{8})|[dD]([\da-fA-F]{16}))")
_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+)([eE][-+]?\d+)?")
_TERM = re.compile(r"[-+]*[^-+]+")


def parse_unit(text: str) -> Unit:
    text = _STRING_OR_COMMENT.sub(lambda m: m[1] or " " + "\n" * m[0].count("\n"), text)
    text = text.lstrip("\ufeff").rstrip("\0 \t\r\n")
    if not re.search(r"^\s*\.version\b", text, re.MULTILINE):
        raise PtxError("this is not PTX: it has no .version directive")
    unit, position, line, counted = Unit(), 0, 1, 0
    unit.is_debug = bool(re.search(r"^\s*\.target\b.*\bdebug\b", text, re.MULTILINE))
    while position < len(text):
        item = _MODULE_ITEM.match(text, position)
        if item is None:
            rest = text[position:].lstrip()
            line = text.count("\n", 0, len(text) - len(rest)) + 1
            raise PtxError(f"cannot read line {line} of the PTX: `{rest.splitlines()[0][:80]}`")
        position = item.end()
        if item["file"]:
            unit.files[int(item["file"])] = _unescape(item["path"])
        elif item["address_size"] == "32":
            raise UnsupportedError("the emulator runs only 64-bit PTX: compile with -m64")
        elif item["alias"] and item["aliased"] in unit.functions:
            unit.functions[item["alias"]] = unit.functions[item["aliased"]]
        elif item["variable"]:
            unit.variables.update({v.name: v for v in parse_declaration(item["variable"])})
        elif item["kind"]:
            line, counted = line + text.count("\n", counted, position), position
            body = None
            if item["end"] == "{":
                position = _closing_brace(text, position, item["name"]) + 1
                body = text[item.end() : position - 1]
            if body is not None or item["name"] not in unit.functions:
                unit.functions[item["name"]] = _function(item, body, line)
    return unit


def _function(item: re.Match[str], body: str | None, line: int) -> Function:
    directives = {
        name: tuple(int(number) for number in re.findall(r"\d+", numbers))
        for name, numbers in _DIRECTIVE.findall(item["directives"])
    }
    parameters, returns = parse_parameters(item["parameters"]), parse_parameters(item["returns"])
    return Function(item["name"], item["kind"] == "entry", parameters, returns, directives, body, line)


def _closing_brace(text: str, start: int, name: str) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    raise PtxError(f"the PTX ends in the middle of {name}")


def _unescape(path: str) -> str:
    """Compilers write a path's other bytes as octal escapes."""
    raw = _ESCAPE.sub(lambda m: bytes([int(m[1], 8) & 0xFF]) if len(m[1]) == 3 else m[1], path.encode())
    return raw.decode(errors="replace")


def parse_declaration(text: str) -> list[Variable]:
    """Read, for example, `.global .align 4 .b8 table[16] = {1, 2}` or `.reg .b32 a, b, %r<9>`."""
    head, _, initializer = text.partition("=")
    directives: dict[str, str | None] = {}
    position = 0
    while match := _QUALIFIER.match(head, position):
        # What follows .ptr describes the memory pointed to.
        if "ptr" not in directives:
            directives[match[1]] = match[2]
        position = match.end()
    space = next((word for word in directives if word in _SPACES), None)
    kinds = (TYPES.get("u64" if word in _HANDLES else word) for word in directives)
    kind = next(filter(None, kinds), None)
    declarators = [_DECLARATOR.fullmatch(item) for item in head[position:].split(",")]
    if space is None or kind is None or not all(declarators):
        raise PtxError(f"cannot read the declaration `{' '.join(head.split())[:80]}`")

    element = kind.size * next((int(word[1]) for word in directives if word in ("v2", "v4")), 1)
    variables = []
    for declarator in filter(None, declarators):
        unsized = initializer.count(",") + 1 if initializer else 0
        extents = [int(n) if n else unsized for n in re.findall(r"\[\s*(\d*)\s*\]", declarator[2])]
        variables.append(
            Variable(
                name=declarator[1].replace(" ", ""),
                space=space,
                type=kind,
                size=element * math.prod(extents),
                align=int(directives.get("align") or element),
                extern="extern" in directives,
                initializer=initializer.strip() or None,
            )
        )
    return variables


def parse_parameters(text: str | None) -> list[Variable]:
    items = (text or "").split(",")
    return [variable for item in items if item.strip() for variable in parse_declaration(item)]


def parse_body(function: Function, files: dict[int, str]) -> Body:
    text = (function.text or "").rstrip()
    body, lines, numbers = Body([], []), LineTracker(files), itertools.count(1)
    scope = Scope(0, variables={v.name: v for v in (*function.parameters, *function.returns)})
    position, line, counted = 0, function.ptx_line, 0
    while position < len(text):
        item = _BODY_ITEM.match(text, position)
        start = item.start("item") if item else len(text) - len(text[position:].lstrip())
        line, counted = line + text.count("\n", counted, start), start
        if item is None:
            raise PtxError(f"cannot read line {line} of the PTX: `{text[start:].splitlines()[0][:80]}`")
        position = item.end()
        if item["opcode"]:
            statement = Statement(
                item["opcode"], item["operands"], item["guard"], scope, lines.location, line
            )
            body.statements.append(statement)
        elif item["loc"]:
            lines.read(item["loc"])
        elif item["label"]:
            scope.names.add(item["label"])
            body.statements.append(f"{item['label']}@{scope.number}")
        elif item["brace"]:
            scope = Scope(next(numbers), scope) if item["brace"] == "{" else scope.parent or scope
        elif item["table"]:
            scope.targets[item["table"]] = item["targets"].replace(",", " ").split()
        elif item["declaration"]:
            for variable in parse_declaration(item["declaration"]):
                _declare(variable, scope, body)
    body.wrappers = lines.wrappers
    return body


def _declare(variable: Variable, scope: Scope, body: Body) -> None:
    prefix, ranged, count = variable.name.partition("<")
    if variable.type.name == "pred":
        scope.predicates.add(prefix)
    if variable.space != "reg":
        scope.variables[variable.name] = variable
        body.variables.append(variable)
    elif ranged:
        scope.ranges[prefix] = int(count.rstrip(">"))
    else:
        scope.names.add(variable.name)


class LineTracker:
    """Code inlined from NVIDIA's headers is blamed on the user's line that called it."""

    def __init__(self, files: dict[int, str]) -> None:
        self.location = Location(None)
        self._files = files
        self._library = {n for n, path in files.items() if _LIBRARY.search(path.replace("\\", "/"))}
        # Beside sources with paths, a bare name is a header that the compiler held in memory.
        bare = {number for number, path in files.items() if not re.search(r"[/\\]|\.cu$|\.py$", path)}
        if any("/" in files[number] for number in files.keys() - self._library):
            self._library |= bare
        self._chains: dict[_Position, tuple[_Position, ...]] = {}
        self._inlined: dict[str, set[SourceLine]] = defaultdict(set)

    @property
    def wrappers(self) -> set[SourceLine]:
        """The lines that are all the code of an inlined function."""
        return {line for lines in self._inlined.values() if len(lines) == 1 for line in lines}

    def read(self, directive: str) -> None:
        if (match := _LOC.match(directive)) is None:
            return
        position = (int(match[1]), int(match[2]), int(match[3]))
        chain: tuple[_Position, ...] = (position,)
        if match[4]:
            caller = (int(match[4]), int(match[5]), int(match[6]))
            chain += self._chains.get(caller, (caller,))
        self._chains[position] = chain
        if (function := _INLINED.search(directive)) and position[1] and position[0] in self._files:
            self._inlined[function[1]].add(SourceLine(self._files[position[0]], position[1]))

        known = [(file, line) for file, line, _ in chain if line and file in self._files]
        own = [(file, line) for file, line in known if file not in self._library]
        if own or known:
            line, *callers = (SourceLine(self._files[file], line) for file, line in own or known[-1:])
            self.location = Location(line, chain if position[1] else (), not own, tuple(callers))
        else:
            self.location = replace(self.location, site=())


def parse_operands(text: str) -> tuple[Operand, ...]:
    return tuple(parse_operand(item) for item in _OPERAND.findall(" ".join(text.split())))


def parse_operand(text: str) -> Operand:
    if NAME.fullmatch(text):
        return text
    if (number := parse_number(text)) is not None:
        return number
    if text[0] in "{(":
        items = parse_operands(text[1:-1])
        # Inline assembly writes a negative number as (-1).
        return items[0] if text[0] == "(" and len(items) == 1 and isinstance(items[0], int) else items
    if text[0] == "[" and "," in text:  # A tensor map, and coordinates.
        return parse_operands(text[1:-1])
    if "|" in text:
        return tuple(parse_operand(part.strip()) for part in text.split("|"))
    if text[0] == "!":
        return Negated(text[1:].strip())
    return _parse_address(text.strip("[]"))


def parse_number(text: str) -> int | float | FloatBits | None:
    if match := _INTEGER.fullmatch(text):
        digits = match[2]
        value = int(digits, 8) if digits.isdigit() and digits[0] == "0" else int(digits, 0)
        return {"-": -value, "~": ~value}.get(match[1], value)
    if match := _FLOAT_BITS.fullmatch(text):
        bits = 32 if match[2] else 64
        return FloatBits(int(match[2] or match[3], 16) ^ (bool(match[1]) << (bits - 1)), bits)
    return float(text) if _FLOAT.fullmatch(text) else None


def _parse_address(text: str) -> Address:
    base, offset = None, 0
    for term in _TERM.findall(text.replace(" ", "")):
        bare = term.lstrip("+-")
        if isinstance(number := parse_number(bare), int):
            offset += -number if term.count("-") % 2 else number
        elif base is None and NAME.fullmatch(bare):
            base = bare
        else:
            raise PtxError(f"cannot read the operand `{text}`")
    return Address(base, offset)
