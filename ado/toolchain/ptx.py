"""What PTX says about its kernels, whose mangled names the C++ runtime reads back."""

import ctypes
import math
import re
from collections.abc import Mapping
from functools import cache

from ado.toolchain.includes import without_comments
from ado.toolchain.program import Kernel, Kind, Parameter

_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?([^{;]*)(?:\{|\.pragma)")
_PARAMETER = re.compile(r"\.(?P<type>[bsuf])(?P<bits>\d+)\b[^\[]*(?:\[\s*(?P<count>\d+)\s*\])?")
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"((?:\\.|[^"\\])*)"', re.MULTILINE)
_LOCATION = re.compile(r"\s*\.loc\s+(\d+)\s+(\d+)")


def read_kernels(ptx: str, types: Mapping[str, list[str]]) -> dict[str, Kernel]:
    """By symbol. `types` has the parameters of kernels whose names do not tell, being `extern "C"`."""
    kernels = {}
    code = without_comments(ptx)
    for entry in _ENTRY.finditer(code):
        symbol, declared, directives = entry.groups("")
        body = code[entry.end() :].partition("\n}\n")[0]
        name, spelled = split_signature(demangle(symbol))
        texts = [text for text in declared.split(",") if text.strip()]
        known = types.get(symbol, spelled)
        if known is None or len(known) != len(texts):
            known = [""] * len(texts)
        bounds = _dimensions(directives, "maxntid")
        kernels[symbol] = Kernel(
            symbol=symbol,
            name=name,
            parameters=tuple(map(_parameter, texts, known)),
            max_threads=math.prod(bounds) if bounds else None,
            required_block=_dimensions(directives, "reqntid"),
            required_cluster=_dimensions(directives, "reqnctapercluster"),
            # That is where a cooperative launch puts the address of the grid's barrier.
            cooperative="%envreg" in body,
        )
    return kernels


def with_visible(ptx: str, symbol: str) -> str:
    """Export a static kernel or a template's instance, since it is loaded by name."""
    declared = rf"^(?:\.weak\s+)?(\.entry\s+{re.escape(symbol)}(?![\w$]))"
    return re.sub(declared, r".visible \1", ptx, flags=re.MULTILINE)


def with_cluster(ptx: str, symbol: str, cluster: tuple[int, int, int]) -> str:
    """As __cluster_dims__ would have it, so that an ordinary launch makes clusters."""
    directives = f".explicitcluster .reqnctapercluster {', '.join(map(str, cluster))} "
    header = rf"(\.entry\s+{re.escape(symbol)}(?![\w$])[^{{;]*)\{{"
    return re.sub(header, lambda match: match[1] + directives + "{", ptx, count=1)


def target(ptx: str) -> str | None:
    match = re.search(r"^\s*\.target\s+(sm_\w+)", ptx, re.MULTILINE)
    return match[1] if match else None


def source_line(ptx: str, number: int) -> tuple[str, int] | None:
    """The source's file and line that a line of the PTX came from."""
    for text in reversed(ptx.splitlines()[:number]):
        if (place := _LOCATION.match(text)) and int(place[2]):
            escaped = dict(_FILE.findall(ptx)).get(place[1], "")
            path = escaped.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
            return path, int(place[2])
    return None


def _parameter(declaration: str, cpp_type: str) -> Parameter:
    match = _PARAMETER.search(declaration)
    if match is None:  # a texture, sampler or surface reference
        return Parameter(size=8)
    size = int(match["bits"]) // 8 * int(match["count"] or 1)
    kind: Kind | None = None
    if match["count"]:
        kind = "struct"
    elif "*" in cpp_type or "&" in cpp_type or ".ptr" in declaration:
        kind = "pointer"
    elif match["type"] == "f" or cpp_type in ("float", "double"):
        kind = "float"
    elif cpp_type or (match["type"] != "b" and size < 8):
        kind = "integer"
    align = re.search(r"\.align\s+(\d+)", declaration) if kind == "struct" else None
    return Parameter(size=size, align=int(align[1]) if align else 1, kind=kind, type=cpp_type or None)


def _dimensions(directives: str, name: str) -> tuple[int, int, int] | None:
    match = re.search(rf"\.{name}\s+([\d,\s]+)", directives)
    if match is None:
        return None
    x, y, z, *_ = [int(number) for number in re.findall(r"\d+", match[1])] + [1, 1]
    return x, y, z


@cache
def _runtime() -> ctypes.CDLL | None:
    for name in ("libstdc++.so.6", "libc++abi.dylib"):
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def demangle(symbol: str) -> str:
    """`void ns::k<16>(float const*, int)`, or the symbol itself if it is not mangled."""
    if not symbol.startswith("_Z") or (runtime := _runtime()) is None:
        return symbol
    function = runtime["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    address = function(symbol.encode(), None, None, None)
    if not address:
        return symbol
    text = ctypes.string_at(address).decode()
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def split_signature(text: str) -> tuple[str, list[str] | None]:
    """A function's name and its parameters' types, which are None if the text has no list of them."""
    text = re.sub(r"\(anonymous namespace\)::|^void ", "", text.strip())
    if not text.endswith(")"):
        return text, None
    types: list[str] = []
    depth, end = 0, len(text) - 1
    for index in reversed(range(len(text))):
        depth += (text[index] in ")>]") - (text[index] in "(<[")
        if depth == 0 or (depth == 1 and text[index] == ","):
            types.insert(0, text[index + 1 : end].strip())
            end = index
        if depth == 0:
            break
    return text[:end].strip(), [name for name in types if name not in ("", "void")]


def base_name(name: str) -> str:
    """Without template arguments or parameters."""
    return re.split(r"[<(]", name, maxsplit=1)[0].strip()
