"""The kernels that a source declares, and the symbol of the one that a config's entry names.

The compiler is asked first: a probe that takes the entry's address expands its macros, instantiates its
template and keeps a static kernel. What C++ cannot name so, such as an overload, is matched by name.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ado.system.errors import InputError, unknown
from ado.toolchain.includes import without_comments
from ado.toolchain.program import Kernel
from ado.toolchain.ptx import base_name, demangle, split_signature

TENSOR_MAP = "tensor_map"  # stands in the place of a dtype
UNBOUNDED = "?"  # an extent that the indexing does not show
_DTYPES = {
    "double": "float64", "float": "float32", "half": "float16", "nv_bfloat16": "bfloat16", "bool": "bool",
    "nv_fp8_e4m3": "float8_e4m3fn", "nv_fp8_e5m2": "float8_e5m2", "char": "int8", "short": "int16",
    "int": "int32", "long": "int64", "longlong": "int64", "size_t": "uint64", "ptrdiff_t": "int64",
    "CUtensorMap": TENSOR_MAP, "CUtensorMap_st": TENSOR_MAP,
    **{f"int{bits}_t": f"int{bits}" for bits in (8, 16, 32, 64)},
}  # fmt: skip
_QUALIFIER = re.compile(
    r"\b(const|volatile|(__)?restrict(__)?|__grid_constant__|struct|typename|signed)\b|\w+::"
)
_ATTRIBUTE = re.compile(r"\b(__\w+__|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_GLOBAL = re.compile(r"(?:template\s*<([^;{}]*?)>[^;{}<>]*?)?\b__global__\b[^;{}(]*?(\w+)\s*\(")
_DISABLED = re.compile(r"^[ \t]*#[ \t]*if[ \t]+0\b.*?^[ \t]*#[ \t]*(else|endif)", re.MULTILINE | re.DOTALL)

Role = Literal["input", "output", "inout"]

_CAST = re.compile(r"\(\s*(?:std::)?(?:size_t|u?int\d*(?:_t)?|(?:unsigned|long|int|\s)+)\s*\)")
_CONVERSION = re.compile(r"\b(?:static_cast\s*<[^<>]*>|size_t|u?int\d*(?:_t)?|unsigned|long)\s*\(([\w.]+)\)")
_SUBSCRIPT = r"\s*\[((?:[^\[\]]|\[[^\[\]]*\])*)\]"
END_FILE = "ado-end"  # what follows the source, and always compiles if the source is whole
PROBE_FILE = "ado-entries"  # line N of it is the probe of entry N, counted from 1

_PROBE_LINE = re.compile(r"^[^\n;]*\.global[^\n;]*ado_probe_[^\n]*\n", re.MULTILINE)


@dataclass(frozen=True)
class Variable:
    """A parameter, or a member of a struct."""

    name: str
    spelled: str  # its type, as written
    dtype: str | None  # None where the type is a struct or unknown
    lanes: int = 1  # 4 for a float4
    pointers: int = 0
    is_const: bool = False
    members: tuple["Variable", ...] = ()


@dataclass(frozen=True)
class Declaration:
    name: str
    scope: str  # its namespaces, as in `outer::inner::`
    template: dict[str, str]  # the kind of each template parameter, `type`, `bool` or `int`, by name
    parameters: tuple[Variable, ...]
    body: str


def read_declarations(text: str) -> list[Declaration]:
    """Each kernel that the text defines. A template's types are taken to be float."""
    code = _ATTRIBUTE.sub(" ", _DISABLED.sub("", without_comments(text)))
    aliases = {name: kind for kind, name in re.findall(r"\btypedef\s+([^;{}]+?)\s*\b(\w+)\s*;", code)}
    aliases |= dict(re.findall(r"\busing\s+(\w+)\s*=\s*([^;]+);", code))
    aliases |= dict(re.findall(r"#\s*define\s+(\w+)[ \t]+([A-Za-z_][\w ]*)$", code, re.MULTILINE))
    structs = dict(re.findall(r"\bstruct\s+(\w+)\s*\{([^{}]*)\}", code))
    structs |= {
        name: body for body, name in re.findall(r"\btypedef\s+struct\s*\w*\s*\{([^{}]*)\}\s*(\w+)", code)
    }
    namespaces = [
        (match[1], range(match.end(), enclosed(code, match.end() - 1, "{}")[1]))
        for match in re.finditer(r"\bnamespace\s+([\w:]+)\s*\{", code)
    ]
    found = []
    for match in _GLOBAL.finditer(code):
        listed, end = enclosed(code, match.end() - 1, "()")
        if not (opening := re.compile(r"\s*(noexcept\s*)?\{").match(code, end)):
            continue  # only declared
        template = dict(_template_parameters(match[1] or ""))
        known = aliases | {name: "float" for name, kind in template.items() if kind == "type"}
        parts = [part for part in _split(listed) if part != "void"]
        parameters = tuple(_variable(part, f"arg{i}", known, structs) for i, part in enumerate(parts))
        scope = "".join(f"{name}::" for name, span in namespaces if match.start() in span)
        body, _ = enclosed(code, opening.end() - 1, "{}")
        found.append(Declaration(match[2], scope, template, parameters, body))
    return found


def kernel_names(text: str) -> dict[str, bool]:
    """Also of kernels that are only declared, each with whether it is a template."""
    code = _ATTRIBUTE.sub(" ", without_comments(text))
    return {match[2]: match[1] is not None for match in _GLOBAL.finditer(code)}


def constants(text: str) -> dict[str, int]:
    """Macros and constants that are plain whole numbers."""
    code = without_comments(text)
    pairs = re.findall(r"#\s*define\s+(\w+)[ \t]+\(?(\d+)[uU]?\)?[ \t]*$", code, re.MULTILINE)
    pairs += re.findall(r"\bconst(?:expr)?\s[\w ]*?(\w+)\s*=\s*(\d+)[uU]?\s*;", code)
    return {name: int(value) for name, value in pairs}


def enclosed(code: str, start: int, brackets: str) -> tuple[str, int]:
    """What stands between the bracket at `start` and its partner, and where that ends."""
    depth = 0
    for match in re.compile(f"[{re.escape(brackets)}]").finditer(code, start):
        depth += 1 if match[0] == brackets[0] else -1
        if depth == 0:
            return code[start + 1 : match.start()], match.end()
    return code[start + 1 :], len(code)


def split_list(listed: str, opening: str = "([{", closing: str = ")]}") -> list[str]:
    """At the commas that no bracket encloses."""
    parts, depth = [""], 0
    for character in listed:
        depth += (character in opening) - (character in closing)
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [" ".join(part.split()) for part in parts if part.strip()]


def _split(listed: str) -> list[str]:
    """Declarations, in which `<` is a bracket too, without their default values."""
    return [part.partition("=")[0].strip() for part in split_list(listed, "(<[{", ")>]}")]


def _template_parameters(listed: str) -> Iterator[tuple[str, str]]:
    for part in _split(listed):
        *kind, name = part.split()
        yield name, "type" if {"typename", "class"} & {*kind} else "bool" if "bool" in kind else "int"


def _variable(text: str, unnamed: str, aliases: Mapping[str, str], structs: Mapping[str, str]) -> Variable:
    plain = re.sub(r"\[[^\]]*\]", " ", text)
    words = re.findall(r"\w+", _QUALIFIER.sub(" ", plain))
    has_name = len(words) > 1 and words[-1] not in _DTYPES and not plain.rstrip().endswith(("*", ">"))
    name = words[-1] if has_name else unnamed
    spelled = plain[: plain.rindex(name)].strip() if has_name else plain.strip()
    expanded = spelled
    for _ in range(4):  # an alias may name another
        expanded = re.sub(r"\w+", lambda word: aliases.get(word[0], word[0]), expanded)
    kind = re.findall(r"\w+", _QUALIFIER.sub(" ", expanded))
    dtype, lanes = element_of(kind)
    others = {key: body for key, body in structs.items() if [key] != kind}  # a struct may point to its like
    members = _members(structs[kind[0]], aliases, others) if len(kind) == 1 and kind[0] in structs else ()
    is_const = re.search(r"\bconst\b", expanded.partition("*")[0]) is not None
    return Variable(name, spelled, dtype, lanes, expanded.count("*") + text.count("["), is_const, members)


def element_of(words: list[str]) -> tuple[str | None, int]:
    """The dtype and lanes of a built-in type."""
    is_unsigned = "unsigned" in words
    rest = [word for word in words if word not in ("signed", "unsigned", "int")] or ["int"]
    word = rest[0].removeprefix("__")
    if len(set(rest)) > 1:
        return None, 1
    lanes = 1
    if word not in _DTYPES and word[-1:] in ("1", "2", "3", "4"):
        word, lanes = word[:-1], int(word[-1])
    if word not in _DTYPES and word.startswith("u"):
        word, is_unsigned = word[1:], True
    dtype = _DTYPES.get(word)
    return (f"u{dtype}" if is_unsigned and dtype and dtype.startswith("int") else dtype), lanes


def _members(body: str, aliases: Mapping[str, str], structs: Mapping[str, str]) -> tuple[Variable, ...]:
    members = []
    for statement in filter(str.strip, body.split(";")):
        first, *more = _split(statement)
        if "[" in statement or "(" in statement:
            return ()  # an array or a method: more than a config's struct can say
        members.append(_variable(first, "", aliases, structs))
        kind = members[-1].spelled.partition("*")[0]
        members += [_variable(f"{kind} {name}", "", aliases, structs) for name in more]
    return tuple(members)


class Usage:
    """Guesses how a kernel uses its parameters. Plain idioms are recognised; nothing is proved."""

    def __init__(self, body: str, integers: Collection[str]) -> None:
        """`integers` are the names of the parameters that could be sizes."""
        self.body = _CONVERSION.sub(r"\1", _CAST.sub("", body))
        self.integers = integers
        assigned = re.findall(r"\b(\w+)\s*=(?!=)\s*([^;,]+)", self.body)
        self.definitions: dict[str, str] = dict(reversed(assigned))
        self.bounds: dict[str, list[str]] = {}
        for name, limit in re.findall(r"(\w+)\s*(?:<|>=)\s*\(?\s*(\w+(?:\s*\*\s*\w+)*)", self.body):
            factors = re.findall(r"\w+", limit)
            if all(factor in integers for factor in factors):
                self.bounds.setdefault(name, factors)

    def uses(self, word: str) -> bool:
        return re.search(rf"\b{re.escape(word)}\b", self.body) is not None

    def role(self, pointer: str) -> Role:
        """`inout` wherever the pointer is used in a way that could be either."""
        uses = len(re.findall(rf"\b{pointer}\b", self.body))
        accesses = re.findall(
            rf"(?<!&)(?:\b{pointer}{_SUBSCRIPT}|[;{{)]\s*\*{pointer}\b)(?:\.\w+)?\s*(=(?!=)|[-+*/|&^]=|\+\+|--|)",
            self.body,
        )
        operators = [operator for _, operator in accesses]
        if len(operators) == uses and not any(operators):
            return "input"
        return "output" if operators == ["="] * uses else "inout"

    def shape(self, pointer: str) -> list[str] | None:
        for index in re.findall(rf"\b{pointer}{_SUBSCRIPT}", self.body):
            if shape := self._shape_of(index) or self._shape_of(self.definitions.get(index.strip(), "")):
                return shape
        uses = re.findall(rf"(\*|atomic\w+\s*\(\s*&?)?\b{pointer}\b\s*(\[\s*0\s*\]|[\[+]|)", self.body)
        is_single = all(after.endswith("]") or (before and not after) for before, after in uses)
        return ["1"] if uses and is_single else None

    def axis(self, letter: str) -> tuple[list[str] | None, str | None]:
        """The extent that the grid covers along x, y or z, and what `blockIdx` is multiplied by there."""
        block = f"blockIdx.{letter}"
        step = re.search(rf"{block}\s*\*\s*([\w.]+)|([\w.]+)\s*\*\s*{block}", self.body)
        indices = (name for name, definition in self.definitions.items() if block in definition)
        extent = next((self.bounds[name] for name in indices if name in self.bounds), None)
        return extent, (step[1] or step[2]) if step else None

    def stride(self, letter: str) -> str | None:
        """The step of a loop in which the block's threads along x, y or z share out a range."""
        thread = f"threadIdx.{letter}"
        for name, start, step in re.findall(
            r"\b(\w+)\s*=\s*([\w.]+)\s*;[^;]*;\s*\1\s*\+=\s*(\w+)\s*\)", self.body
        ):
            if start == thread or re.search(rf"{thread}\s*\+\s*{name}\b|\b{name}\s*\+\s*{thread}", self.body):
                return step
        return None

    def _shape_of(self, index: str) -> list[str] | None:
        """Of `i`, where i is bounded, and of `row * width + column` in any order."""
        terms = [re.findall(r"\w+", term) for term in index.split("+")]
        match sorted(terms, key=len):
            case [[name]]:
                return self.bounds.get(name)
            case [[_], [first, second]] if (first in self.integers) != (second in self.integers):
                row, width = (second, first) if first in self.integers else (first, second)
                return [*self.bounds.get(row, [UNBOUNDED]), width]
        return None


def probes(entries: Sequence[str], left_out: Collection[str]) -> str:
    lines = [
        f'#line 1 "{END_FILE}"',
        "template <class ado_probe_t> __device__ int ado_probe_type;",
        f'#line 1 "{PROBE_FILE}"',
    ]
    for index, entry in enumerate(entries):
        address = "&" + " ".join(entry.split())
        probe = (
            f"__device__ decltype({address}) ado_probe_entry_{index} = {address}; "
            f"__device__ int* ado_probe_type_{index} = &ado_probe_type<decltype({address})>;"
        )
        lines.append("" if entry in left_out else probe)
    return "\n".join(lines) + "\n"


def read_probes(ptx: str, entries: Sequence[str]) -> tuple[str, dict[str, str], dict[str, list[str]]]:
    """The PTX without its probes, the symbol of each entry, and the parameters' types of each symbol."""
    symbols, types = {}, {}
    for index, entry in enumerate(entries):
        address = re.search(rf"ado_probe_entry_{index} = ([\w$]+);", ptx)
        typed = re.search(rf"ado_probe_type_{index} = generic\(([\w$]+)\)", ptx)
        if address and typed:
            symbols[entry] = address[1]
            _, spelled = split_signature(demangle(typed[1]).removesuffix(">"))
            if spelled is not None:
                types[address[1]] = spelled
    return _PROBE_LINE.sub("", ptx), symbols, types


def match_by_name(entry: str, kernels: Mapping[str, Kernel]) -> tuple[Kernel, ...]:
    """By symbol, by signature, or by a name that may lack its namespaces and template arguments."""
    if entry in kernels:
        return (kernels[entry],)
    name, types = split_signature(entry)
    found = [
        kernel
        for kernel in kernels.values()
        if any(
            f"::{_plain(full)}".endswith(f"::{_plain(name)}")
            for full in (kernel.name, base_name(kernel.name))
        )
    ]
    if types is not None:
        wanted = [_plain(text) for text in types]
        found = [kernel for kernel in found if [_plain(p.type or "") for p in kernel.parameters] == wanted]
    return tuple(found)


def missing_entry(
    entry: str, file: str, kernels: Mapping[str, Kernel], texts: Iterable[str], complaint: str | None
) -> InputError:
    """`complaint` is what the compiler had to say about the entry's probe."""
    is_template = kernel_names("\n".join(texts))
    short = base_name(entry).rpartition("::")[2]
    namesakes = [k.signature for k in kernels.values() if base_name(k.name).rpartition("::")[2] == short]
    if is_template.get(short) and "<" not in entry:
        return InputError(f"{short} in {file} is a template: give its arguments, as in `entry: {short}<16>`")
    if namesakes and "<" not in entry:
        return InputError(f"{file} has no kernel {entry}, but it has {' and '.join(namesakes)}")
    if short in is_template or namesakes:
        return InputError(f"cannot use the entry {entry} of {file}: {complaint or 'it was not compiled'}")
    choices = [*is_template, *(base_name(kernel.name).rpartition("::")[2] for kernel in kernels.values())]
    return InputError(unknown(f"kernel in {file}", short, choices))


def _plain(text: str) -> str:
    return re.sub(r"\bconst\b|\b__restrict(__)?\b|\s", "", text)
