"""A user's file, whatever its compression and encoding, and the errors that name a place in it."""

import copy
import gzip
import io
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import IO, cast

from ado.system.errors import InputError
from ado.system.text import encoding_of, storable
from ado.system.units import format_bytes

MAX_BYTES = 8 * 10**9
MAX_LINE_CHARACTERS = 16 * 10**6

_HEAD_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 24
_GZIP_MAGIC = b"\x1f\x8b"
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200a\u202f\u3000]")  # as web pages and chats paste spaces
_LONGEST_MARGIN = 200
_MOST_MARGINS = 16


class UserFile:
    """Refuses at once what is missing, empty or too large. Gzip is unpacked on the way."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.name = storable(self.path.name)
        self.max_bytes = MAX_BYTES
        self._margin: re.Pattern[str] | None = None
        with self._explained():
            status = self.path.stat()
            if not stat.S_ISREG(status.st_mode):
                kind = "a folder" if self.path.is_dir() else "a pipe or a device"
                raise self.error(f"this is {kind}; name a file")
            self.size = status.st_size
            self.limit(MAX_BYTES)
            with self.path.open("rb") as stream:
                self.gzipped = stream.read(2) == _GZIP_MAGIC
        with self.open_binary() as content:
            self.head = content.read(_HEAD_BYTES)  # the first megabyte, unpacked
        if not self.preview.strip():
            raise self.error("the file is empty")

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this file in the errors of code that does not know it."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error)) from None

    def limit(self, max_bytes: int) -> None:
        """A reader that holds the whole file in memory lowers the limit before it reads."""
        self.max_bytes = max_bytes
        self._check_size(self.size)

    @cached_property
    def encoding(self) -> str:
        # The head may end inside a character, and terminal colours are no evidence of anything.
        end = len(self.head) // 4 * 4
        while end and self.head[end - 1] >= 0x80:
            end -= 4
        return encoding_of(re.sub(_COLOUR.pattern.encode(), b"", self.head[:end]))

    @cached_property
    def preview(self) -> str:
        """The head as `lines` gives it, to recognise a format by."""
        return "".join(map(self._plain, self._decode(io.BytesIO(self.head))))

    def without_margin(self, landmark: re.Pattern[str], anywhere: bool = False) -> "UserFile":
        """The same file without what stands before each line: a log's time, a rank, or comment marks.

        `landmark` starts a line in the tool's own output. It is sought in the head, or else `anywhere`.
        """
        margins = set(_margins(self.preview.splitlines(), landmark))
        if not margins and anywhere:
            margins = {next(_margins(self.lines(), landmark), "")}
        if not any(margins):
            return self
        view = copy.copy(self)
        longest_first = sorted(filter(None, margins), key=len, reverse=True)[:_MOST_MARGINS]
        view._margin = re.compile(f"(?:{'|'.join(longest_first)})[ \t]?")
        del view.preview
        return view

    @contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        with self._explained(), gzip.open(self.path) if self.gzipped else self.path.open("rb") as stream:
            yield cast(IO[bytes], stream)

    def read_bytes(self) -> bytes:
        return b"".join(self._chunks())

    def unpack_to(self, path: Path) -> Path:
        """For tools that go by a file's name, or know nothing of gzip."""
        if not self.gzipped:
            path.symlink_to(self.path.resolve())
            return path
        with path.open("wb") as target:
            target.writelines(self._chunks())
        return path

    def read_text(self) -> str:
        return self._decode(io.BytesIO(self.read_bytes())).read()

    def lines(self) -> Iterator[str]:
        """One at a time, with plain spaces and no terminal colours. Only the last can lack its newline."""
        total = 0
        with self.open_binary() as stream:
            text = self._decode(stream)
            while line := text.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise self.error(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters")
                total += len(line)
                if total > self.max_bytes:
                    self._check_size(total)
                yield self._plain(line)

    def _chunks(self) -> Iterator[bytes]:
        with self.open_binary() as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                self._check_size(stream.tell())
                yield chunk

    def _plain(self, line: str) -> str:
        line = _COLOUR.sub("", line) if "\x1b" in line else line
        line = line if line.isascii() else _ODD_SPACE.sub(" ", line)
        margin = self._margin and self._margin.match(line)
        return line[margin.end() :] if margin else line

    def _decode(self, stream: IO[bytes]) -> io.TextIOWrapper:
        return io.TextIOWrapper(stream, self.encoding, "replace")

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise self.error(
                f"the file holds more than the limit of {format_bytes(self.max_bytes)}; "
                "profile fewer launches or a shorter time"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise self.error("the gzip data is cut off or damaged") from None
        except OSError as error:
            raise self.error((error.strerror or str(error)).lower()) from None


def _margins(lines: Iterable[str], landmark: re.Pattern[str]) -> Iterator[str]:
    """A pattern for what precedes each landmark, in which numbers may vary. Empty where nothing does."""
    for line, following in pairwise(filter(str.strip, lines)):
        if not (found := landmark.search(line, 0, 2 * _LONGEST_MARGIN)):
            continue
        before = line[: found.start()]
        words = (re.sub(r"\d+", r"\\d+", re.escape(word)) for word in before.split())
        pattern = "[ \t]*" + "[ \t]+".join(words)
        if before.strip() in ("", "|"):  # the second is a table's own border
            yield ""
        # Not a table's first columns, nor a program's unfinished line.
        elif not before.endswith((",", ";", '"')) and re.match(pattern, following):
            yield pattern
