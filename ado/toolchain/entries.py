"""From an entry as the config names it to a kernel's symbol.

The compiler is asked first: a probe that takes the entry's address expands its macros, instantiates its
template and keeps a static kernel. What C++ cannot name so, such as an overload, is matched by name.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from ado.system.errors import InputError, unknown
from ado.toolchain.declarations import kernel_names
from ado.toolchain.program import Kernel
from ado.toolchain.ptx import base_name, demangle, split_signature

END_FILE = "ado-end"  # what follows the source, and always compiles if the source is whole
PROBE_FILE = "ado-entries"  # line N of it is the probe of entry N, counted from 1

_PROBE_LINE = re.compile(r"^[^\n;]*\.global[^\n;]*ado_probe_[^\n]*\n", re.MULTILINE)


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
