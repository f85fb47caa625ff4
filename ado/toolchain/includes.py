"""Find the local headers that a source includes."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ado.system.text import read_text

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*")', re.DOTALL)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_COMPUTED_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]+\w", re.MULTILINE)


def local_files(source: Path, include_dirs: Sequence[Path] = ()) -> list[Path]:
    """The source, then each header that it reaches beside itself or under `include_dirs`."""
    return list(local_texts(source, include_dirs))


def local_texts(source: Path, include_dirs: Sequence[Path] = ()) -> dict[Path, str]:
    """Those files' texts. Conditions are not evaluated, so a header that is never used may be among them."""
    texts: dict[Path, str] = {}
    pending = [absolute(source)]
    while pending:
        path = pending.pop(0)
        if path not in texts:
            texts[path] = read_text(path)
            pending += _headers(path, texts[path], include_dirs)
    return texts


def has_computed_include(text: str) -> bool:
    """`#include MACRO` names a file that only the preprocessor can find."""
    return _COMPUTED_INCLUDE.search(text) is not None


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda match: match[1] or "\n" * match[0].count("\n") or " ", text)


def absolute(path: Path) -> Path:
    """With no `..`, but with links kept, as in the path that the user wrote."""
    return Path(os.path.normpath(path.absolute()))


def _headers(path: Path, text: str, include_dirs: Sequence[Path]) -> Iterator[Path]:
    for quoted, bracketed in _INCLUDE.findall(without_comments(text)):
        folders = [path.parent, *include_dirs] if quoted else include_dirs
        candidates = (absolute(folder / (quoted or bracketed)) for folder in folders)
        if found := next((candidate for candidate in candidates if candidate.is_file()), None):
            yield found
