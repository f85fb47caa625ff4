"""A user's file, whatever its compression and encoding, and the errors that name a place in it."""

import codecs
import gzip
import io
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, cast

from ado.system.errors import InputError
from ado.system.units import format_bytes

MAX_BYTES = 8 * 10**9
MAX_LINE_CHARACTERS = 16 * 10**6

_HEAD_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 24
_GZIP_MAGIC = b"\x1f\x8b"
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_STRAY_BYTES = "ado-windows-1252"
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class UserFile:
    """Refuses at once what is missing, empty or too large. Gzip is unpacked on the way."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.max_bytes = MAX_BYTES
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

    def limit(self, max_bytes: int) -> None:
        """A reader that holds the whole file in memory lowers the limit before it reads."""
        self.max_bytes = max_bytes
        self._check_size(self.size)

    @cached_property
    def encoding(self) -> str:
        for mark, encoding in _MARKS:
            if self.head.startswith(mark):
                return encoding
        # UTF-16 with no mark: mostly ASCII text leaves every other byte zero.
        start = self.head[:400]
        even, odd = start[0::2].count(0), start[1::2].count(0)
        if max(even, odd) > 0.4 * len(start) and min(even, odd) < 0.05 * len(start):
            return "utf-16-le" if odd > even else "utf-16-be"
        return "utf-8-sig"

    @cached_property
    def preview(self) -> str:
        """The head as text with plain line ends, to recognise a format by."""
        return self._decode(io.BytesIO(self.head)).read()

    @contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        with self._explained(), gzip.open(self.path) if self.gzipped else self.path.open("rb") as stream:
            yield cast(IO[bytes], stream)

    def read_bytes(self) -> bytes:
        chunks = []
        with self.open_binary() as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                chunks.append(chunk)
                self._check_size(stream.tell())
        return b"".join(chunks)

    def read_text(self) -> str:
        return self._decode(io.BytesIO(self.read_bytes())).read()

    def lines(self) -> Iterator[str]:
        """One at a time, without terminal colours. Only the last can lack its newline."""
        total = 0
        with self.open_binary() as stream:
            text = self._decode(stream)
            while line := text.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise self.error(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters")
                total += len(line)
                if total > self.max_bytes:
                    self._check_size(total)
                yield _COLOUR.sub("", line) if "\x1b" in line else line

    def _decode(self, stream: IO[bytes]) -> io.TextIOWrapper:
        codecs.register_error(_STRAY_BYTES, _as_windows_1252)
        return io.TextIOWrapper(stream, self.encoding, _STRAY_BYTES if "8" in self.encoding else "replace")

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


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 nearly always come from a spreadsheet on Windows."""
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end
