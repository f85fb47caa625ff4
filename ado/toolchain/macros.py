"""Params as macros, and the ways in which a source can get in their way."""

import re
from collections.abc import Collection, Mapping, Sequence

from ado.model.expr import Value
from ado.toolchain.errors import Diagnostic, compile_error, diagnostics, quoted_line

PARAMS_FILE = "params"

_REDEFINED = re.compile(r'redefinition of macro "(\w+)"|"(\w+)" redefined|\'(\w+)\'(?: macro)? redefined')
_TEMPLATE_HEAD = re.compile(r"\btemplate\s*<([^;{}]*?)>")
_DECLARED = re.compile(r"\w[\s.]+(\w+)\s*(?:=[^,]*)?(?:,|$)")


def definitions(macros: Mapping[str, Value], names: Collection[str]) -> str:
    """Not -D flags, which would reach the headers that nvcc includes by itself, where T and N are taken."""
    values = {name: int(value) if isinstance(value, bool) else value for name, value in macros.items()}
    lines = [f"#define {name} {value}\n" for name, value in values.items() if name in names]
    return f'#line 1 "{PARAMS_FILE}"\n' + "".join(lines)


def template_arguments(macros: Collection[str], entries: Sequence[str], code: str) -> set[str]:
    """With `template <int TILE>` and the entry `k<TILE>`, the macro must be defined for the entry alone."""
    declared = {name for head in _TEMPLATE_HEAD.findall(code) for name in _DECLARED.findall(head.strip())}
    return declared.intersection(macros, re.findall(r"\w+", " ".join(entries)))


def refuse_redefinitions(macros: Collection[str], log: str) -> None:
    """The source's value would win, and a sweep over the param would measure one kernel many times."""
    for found in diagnostics(log):
        match = _REDEFINED.search(found.text)
        if match and (name := match[match.lastindex or 0]) in macros:
            text = f"this #define overrides the param {name}; remove it, or put it under #ifndef {name}"
            raise compile_error(log, str(found._replace(text=text)))


def name_clash(macros: Collection[str], error: Diagnostic, log: str) -> str | None:
    """A param whose value stands where the failing line declares that name."""
    for name in macros if error.text.startswith("expected") else ():
        if re.search(rf"\b(?!return\b|case\b)\w+[\s*&]+{re.escape(name)}\s*[=,;>)]", quoted_line(error, log)):
            return f"{error}; the param {name} is a macro and replaces that name here, so rename one of them"
    return None
