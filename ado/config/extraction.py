"""Write a kernel that no file declares as it stands, as in a notebook or a function, as a file of its own.

The file holds the kernel's functions and what they use. Plain values are written as they are now; anything
else is made again by the statements that made it.
"""

import __future__

import argparse
import ast
import dis
import inspect
import linecache
import math
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ado.config.kernel import Kernel, Site, jit_function
from ado.system.errors import InputError

_OURS = re.compile(r"((\w+\.)*kernel|.+\.(variant|reference))(\(.*)?", re.DOTALL)
_SETTING = re.compile(r"torch\.(backends\.[\w.]+ =|_\w+\.config\.[\w.]+ =|set_\w+\()")
_MOST_CHARACTERS = 100_000  # of a plain value


class _Statement(NamedTuple):
    node: ast.stmt
    text: str


def extract(declared: Kernel, name: str) -> str:
    """The file's text, in which the kernel has this name."""
    return _Writer(declared, name).text()


class _Writer:
    def __init__(self, declared: Kernel, name: str) -> None:
        self.declared, self.name = declared, name
        self.imports, self.blocks = {"import ado"}, list[str]()
        self.values: dict[str, Any] = {name: declared}

    def text(self) -> str:
        declared = self.declared
        for site in {id(site.space): site for site in declared._sites.values()}.values():
            settings = [s for s in _history(site) if _SETTING.match(ast.unparse(s.node))]
            for statement in settings:
                self._statement(statement, site, site.space)
        for part, site in declared._sites.items():
            function = (
                self._expression(declared._functions[part], site) if part in declared._functions else None
            )
            own = part.removeprefix("variants.")
            keys = {"inputs": declared._keys, "reference": {}}.get(part)
            keys = {"name": own, **declared._variants[own]} if keys is None else keys
            given = [function, *(f"{key}={self._key(value, site, key)}" for key, value in keys.items())]
            call = {"inputs": f"{self.name} = ado.kernel", "reference": f"{self.name}.reference"}
            self.blocks.append(f"{call.get(part, f'{self.name}.variant')}({', '.join(filter(None, given))})")
        imports = sorted(
            self.imports, key=lambda line: ("__future__" not in line, line.startswith("from"), line)
        )
        return "\n\n\n".join(["\n".join(imports), *self.blocks]) + "\n"

    def _key(self, value: Any, site: Site, key: str) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{k!r}: {self._key(item, site, k)}" for k, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(self._key(item, site, key) for item in value) + "]"
        if function := jit_function(value):
            self._define(function.__name__, value, function, site)
            return str(function.__name__)
        if isinstance(value, str) and "__global__" in value:
            return f'r"""{value}"""' if '"""' not in value and value[-1] not in '\\"' else repr(value)
        if key in ("source", "include_dirs") and isinstance(value, str | Path):
            return repr(str((Path(site.file).absolute().parent if site.stamp else Path.cwd()) / value))
        return self._literal(value) or repr(str(value))

    def _expression(self, value: Any, site: Site) -> str:
        """For one of the kernel's functions, once all that it needs is written."""
        function = _underlying(value)
        node = function and _definition(function)
        if node and (value is function or _decorators(node)):
            # It may share its name with the kernel, or with another's variant.
            name = function.__name__
            while self.values.get(name, value) is not value:
                name = "_" + name
            self._define(name, value, function, site)
            return str(name)
        for call in ast.walk(_parse(_source(site.file))):
            # It is the call at the site, or the one that its result gets.
            if isinstance(call, ast.Call) and call.args and site.end in map(_end, (call, call.func)):
                expression = self._as_it_was(call.args[0], site)
                closure = _closure(function) if function else {}
                self._need_all(expression, site, {**site.space, **site.local, **closure})
                return ast.unparse(expression)
        raise InputError(
            f"ado cannot find the source of {_title(value)}; declare the kernel in a file or a notebook"
        )

    def _define(self, name: str, value: Any, function: Any, site: Site) -> None:
        if self._is_written(name, value):
            return
        if (node := _definition(function)) is None:
            raise InputError(
                f"ado cannot find the source of {name}; declare the kernel in a file or a notebook"
            )
        is_declared = any(value is part for part in self.declared._functions.values())
        node.decorator_list = [self._as_it_was(d, site) if is_declared else d for d in _decorators(node)]
        lines = _source(function.__code__.co_filename).splitlines()
        # A default keeps the value that it was given, as in a loop. The later go first, so that columns hold.
        keyword = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        defaults = [*zip(node.args.defaults, function.__defaults__ or (), strict=False)]
        defaults += [(default, function.__kwdefaults__[arg.arg]) for arg, default in keyword if default]
        for default, held in reversed(defaults):
            if default.lineno == default.end_lineno and (literal := self._literal(held)):
                line = lines[default.lineno - 1].encode()
                before, after = line[: default.col_offset].decode(), line[default.end_col_offset :].decode()
                lines[default.lineno - 1] = before + literal + after
        body = _dedented(lines[node.lineno - 1 : node.end_lineno], node)
        text = "".join(f"@{ast.unparse(decorator)}\n" for decorator in node.decorator_list) + body
        outer = (
            site.local if function.__globals__ is site.space and "<locals>" in function.__qualname__ else {}
        )
        names = {**function.__globals__, **outer, **_closure(function)}
        if function.__code__.co_flags & __future__.annotations.compiler_flag:
            self.imports.add("from __future__ import annotations")
        self._need_all(_parse(text), site, names, skip={node.name})
        self.blocks.append(re.sub(rf"\bdef {node.name}\b", f"def {name}", text, count=1))

    def _as_it_was(self, expression: ast.expr, site: Site) -> ast.expr:
        """With the plain values that it read when it ran. A lambda's body reads its own when it is called."""
        nodes = list(ast.walk(expression))
        later = {id(n) for node in nodes if isinstance(node, ast.Lambda) for n in ast.walk(node.body)}
        own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in site.then.keys() - own and id(node) not in later:
                then = site.then[node.id]
                if literal := self._literal(then):
                    node.id = f"({literal})"
                elif node.id not in site.local and site.space.get(node.id) is not then:
                    raise InputError(
                        f"{node.id} was assigned again after the kernel took it; give each its own name"
                    )
        return ast.parse(ast.unparse(expression), mode="eval").body

    def _need_all(self, node: ast.AST, site: Site, names: Mapping[str, Any], skip: Any = ()) -> None:
        for name in _free_names(node):
            if name in names and name not in skip and not name.startswith("__"):
                self._need(name, names[name], site, names)

    def _need(self, name: str, value: Any, site: Site, names: Mapping[str, Any]) -> None:
        function = _underlying(value)
        is_own = function and any(function.__globals__ is s.space for s in self.declared._sites.values())
        node = is_own and _definition(function)
        if node and node.name == name and (value is function or _decorators(node)):
            self._define(name, value, function, site)
        elif self._is_written(name, value):
            return
        elif value is self.declared:
            self.blocks.append(f"def {name}(*args, **keywords):\n    return {self.name}(*args, **keywords)")
        elif isinstance(value, ModuleType):
            self.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
            for statement in _history(site):  # `import torch.nn.functional` loads more than `torch`
                if isinstance(statement.node, ast.Import):
                    wanted = (
                        a.name for a in statement.node.names if a.name.startswith(f"{name}.") and not a.asname
                    )
                    self.imports |= {f"import {module}" for module in wanted if module in sys.modules}
        elif literal := self._literal(value):
            self.blocks.append(f"{name} = {literal}")
        elif not is_own and (line := self._import(name, value)):
            self.imports.add(line)
        else:
            self._replay(name, value, site, names)

    def _is_written(self, name: str, value: Any) -> bool:
        """If not, it is from now on."""
        if name not in self.values:
            self.values[name] = value
            return False
        held = self.values[name]
        if held is not value and not (self._literal(held) and self._literal(held) == self._literal(value)):
            raise InputError(
                f"the kernel's functions use two things that are both named {name}; make it a param"
            )
        return True

    def _import(self, name: str, value: Any) -> str | None:
        home, own = sys.modules.get(getattr(value, "__module__", "")), getattr(value, "__name__", None)
        is_site = any(home and vars(home) is site.space for site in self.declared._sites.values())
        if home and own and not is_site and home.__name__ != "__main__" and getattr(home, own, None) is value:
            return f"from {home.__name__} import {own}" + f" as {name}" * (name != own)
        return None

    def _replay(self, name: str, value: Any, site: Site, names: Mapping[str, Any]) -> None:
        """The statement that last made it anew, and those that have changed it since."""
        chosen: list[_Statement] = []
        for statement in reversed(_history(site)):
            binds = name in _bound_names(statement.node)
            if binds or _changes(statement.node, name):
                chosen.insert(0, statement)
            if binds and (
                name not in _free_names(statement.node) or isinstance(statement.node, ast.ClassDef)
            ):
                break
        else:
            raise InputError(
                f"ado cannot tell how {name}, a {type(value).__name__} that the kernel uses, was made; "
                "make it in the kernel's function, or by an assignment of its own"
            )
        for statement in chosen:
            self._statement(statement, site, names)

    def _statement(self, statement: _Statement, site: Site, names: Mapping[str, Any]) -> None:
        node, text = statement
        if isinstance(node, ast.ImportFrom) and node.level:
            package = str(site.space.get("__package__")).rsplit(".", node.level - 1)[0]
            text = ast.unparse(ast.ImportFrom(".".join(filter(None, (package, node.module))), node.names, 0))
        self._need_all(node, site, names, skip=_bound_names(node))
        if text not in self.blocks:
            self.blocks.append(text)

    def _literal(self, value: Any) -> str | None:
        """An expression for a plain value."""
        kind, module = type(value), type(value).__module__
        if kind is float and not math.isfinite(value):
            return f'float("{value}")'
        if kind in (bool, int, float, str, bytes, range, type(None)):
            return repr(value)
        if kind in (list, tuple, dict, argparse.Namespace):
            pairs = vars(value) if kind is argparse.Namespace else value
            items = [self._literal(item) for item in (pairs.items() if isinstance(pairs, dict) else pairs)]
            if None in items or len(inner := "".join(f"{item}, " for item in items)) > _MOST_CHARACTERS:
                return None
            if kind is argparse.Namespace:
                self.imports.add("import argparse")
                return f"argparse.Namespace(**dict([{inner[:-2]}]))"
            return (
                f"({inner[:-1]})"
                if kind is tuple
                else f"[{inner[:-2]}]"
                if kind is list
                else f"dict([{inner[:-2]}])"
            )
        if module == "torch" and kind.__name__ in ("dtype", "device"):
            self.imports.add("import torch")
            return str(value) if kind.__name__ == "dtype" else f'torch.device("{value}")'
        if module == "numpy" and getattr(value, "shape", None) == () and kind.__name__ != "ndarray":
            self.imports.add("import numpy")
            return f"numpy.{kind.__name__}({self._literal(value.item())})"
        if isinstance(value, type) and value.__module__ == "numpy":
            self.imports.add("import numpy")
            return f"numpy.{value.__name__}"
        return None


def _underlying(value: Any) -> Any:
    """The function that was written, under Triton's, numba's or PyTorch's wrapper."""
    for _ in range(16):
        inner = jit_function(value) or next(
            filter(None, (inspect.getattr_static(value, key, None) for key in ("py_func", "__wrapped__"))),
            None,
        )
        if not callable(inner):
            break
        value = inner
    return value if inspect.isfunction(value) else None


def _end(node: ast.expr) -> tuple[object, object]:
    return node.end_lineno, node.end_col_offset


def _closure(function: Any) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    return found


def _source(file: str) -> str:
    return "".join(linecache.getlines(file))


def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _definition(function: Any) -> ast.FunctionDef | None:
    code = function.__code__
    for node in ast.walk(_parse(_source(code.co_filename))):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            starts = (node.lineno, *(decorator.lineno for decorator in node.decorator_list))
            if code.co_firstlineno in starts:
                return node
    return None


def _decorators(node: ast.FunctionDef) -> list[ast.expr]:
    """Those under ado's own."""
    ours = [i for i, decorator in enumerate(node.decorator_list) if _OURS.fullmatch(ast.unparse(decorator))]
    return node.decorator_list[max(ours, default=-1) + 1 :]


def _dedented(lines: list[str], node: ast.stmt) -> str:
    """A string that spans lines keeps its text."""
    first = (node.end_lineno or 0) - len(lines) + 1
    strings = (n for n in ast.walk(node) if isinstance(n, ast.Constant | ast.JoinedStr))
    inside = {number for n in strings for number in range(n.lineno + 1, (n.end_lineno or 0) + 1)}
    indent = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
    return "\n".join(
        line if n in inside else line.removeprefix(indent) for n, line in enumerate(lines, first)
    )


def _history(site: Site) -> list[_Statement]:
    """The statements that have run in the site's notebook or file, and in the functions around the site."""
    cells = site.space.get("_ih")
    own = _source(site.file)
    texts = [cell for cell in cells if isinstance(cell, str)] if isinstance(cells, list) else [own]
    frame: Any = sys._getframe()
    while frame and not (frame.f_globals is site.space and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    found = [list(_statements(text, site.line if text.strip() == own.strip() else 0)) for text in texts]
    if frame and found:  # the rest has yet to run
        found[-1] = [s for s in found[-1] if s.node.lineno <= frame.f_lineno or not site.is_top_level]
    return [statement for statements in found for statement in statements]


def _statements(text: str, line: int, body: list[ast.stmt] | None = None) -> Iterator[_Statement]:
    for node in _parse(text).body if body is None else body:
        inner = [s for key in ("body", "orelse") for s in getattr(node, key, ()) if isinstance(s, ast.stmt)]
        if inner and inner[0].lineno - len(getattr(inner[0], "decorator_list", ())) <= line <= (
            node.end_lineno or 0
        ):
            yield from _statements(text, line, inner)
        elif getattr(node, "decorator_list", None) or inner:
            start = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
            yield _Statement(node, _dedented(text.splitlines()[start - 1 : node.end_lineno], node))
        else:
            yield _Statement(node, textwrap.dedent(ast.get_source_segment(text, node) or ""))


def _code(node: ast.AST) -> CodeType | None:
    with suppress(SyntaxError):  # `return` and `await` need their function
        return compile(ast.unparse(node), "<statement>", "exec", dont_inherit=True)
    return None


def _free_names(node: ast.AST) -> list[str]:
    """Those that it reads from outside itself."""
    names: list[str] = []
    codes = list(filter(None, [_code(node)]))
    for code in codes:
        names += [i.argval for i in dis.get_instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    # A local's annotation is never evaluated by Python, but Triton reads it.
    notes = (n.annotation for n in ast.walk(node) if isinstance(n, ast.AnnAssign))
    names += [n.id for note in notes for n in ast.walk(note) if isinstance(n, ast.Name)]
    return list(dict.fromkeys(names))


def _bound_names(node: ast.AST) -> set[str]:
    code = _code(node)
    return {i.argval for i in dis.get_instructions(code) if i.opname == "STORE_NAME"} if code else set()


def _changes(node: ast.AST, name: str) -> bool:
    """As `name.x = ...`, `name[i] = ...` and `name.method(...)` may, also in a loop."""
    if isinstance(node, ast.For | ast.If | ast.With):
        return any(_changes(inner, name) for inner in node.body)
    if isinstance(node, ast.Assign | ast.AugAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return any(re.match(rf"{name}[.\[]", ast.unparse(target)) for target in targets)
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    return is_call and re.match(rf"{name}(\.\w+)+\(", ast.unparse(node)) is not None


def _title(value: Any) -> str:
    return str(getattr(value, "__name__", f"a {type(value).__name__}"))
