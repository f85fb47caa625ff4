"""C++ kernel names, which run to thousands of characters, as people can read them."""

import re
from collections.abc import Sequence

from ado.system.text import shorten

_ANONYMOUS = re.compile(r"(\(anonymous namespace\)|<unnamed>)::")
_CAST = re.compile(r"\((?:unsigned |signed )?(?:int|bool|long|char|short)\)")
_SAYS_NOTHING = re.compile(r"[Kk]ernel\d?")
_ROOM = 10  # the fewest characters of template arguments that are worth showing
_NAMESPACE = re.compile(r"\b\w+::")


def base_name(name: str) -> str:
    """The function alone: no return type, namespace, template arguments or parameters."""
    return _split(name)[0]


def short_name(name: str, width: int = 60) -> str:
    """The function with as much of its template arguments as fits, since they tell its uses apart."""
    base, arguments = _split(name)
    if _SAYS_NOTHING.fullmatch(base) and (qualified := re.search(rf"\w+::{base}\b", name)):
        base = qualified[0]
    text = " ".join((base + _NAMESPACE.sub("", _CAST.sub("", arguments))).split())
    if len(text) <= width or len(base) < width:
        return shorten(text, width)
    # Libraries put the tile and the layout at the end of a long plain name.
    tail = width // 2
    return f"{base[: width - tail - 1]}…{base[-tail:]}"


def distinct_names(names: Sequence[str], width: int) -> list[str]:
    """Short names. Where two would read alike, they skip to the template argument that differs."""
    short = [short_name(name, width) for name in names]
    whole = [short_name(name, len(name) + width) for name in names]
    labels = []
    for name, label, text in zip(names, short, whole, strict=True):
        twins = [other for brief, other in zip(short, whole, strict=True) if brief == label and other != text]
        base = base_name(name)
        if twins and len(base) < width - _ROOM and label.endswith("…"):
            shared = text[: max(_shared_length(text, twin) for twin in twins)]
            start = max(shared.rfind(mark) for mark in "< ") + 1
            label = shorten(f"{label.partition('<')[0]}<…{text[start:]}", width)
        labels.append(label)
    return labels


def _shared_length(first: str, second: str) -> int:
    differences = (index for index, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(first), len(second)))


def _split(name: str) -> tuple[str, str]:
    """The last word before the parameters, and the template arguments that follow it."""
    text = _ANONYMOUS.sub("", name)
    if not any(mark in text for mark in ("<", "(", "::")):
        return text, ""
    word, arguments, depth = "", "", 0
    for character in text:
        if depth or character == "<":
            depth += (character == "<") - (character == ">")
            arguments += character
        elif character in "(…":
            break
        elif character in " :":
            word, arguments = "", ""
        else:
            word += character
    return (word, arguments) if word else (text, "")
