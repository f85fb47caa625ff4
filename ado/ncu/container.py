"""The frame of a .ncu-rep file, as NVIDIA documents it: a magic number, a header, then blocks.

NVIDIA's reader returns what it got so far from a file that is cut off, and hides how ncu was run.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from ado.system.userfile import UserFile

MAGIC = b"NVR\0"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # .ncu-repz

# Field numbers in ncu's ProfilerReport.proto.
_SOURCES, _RESULTS, _SESSION, _STRINGS, _PAYLOAD_SIZE, _PROCESS = range(1, 7)  # of a block's header
_COMMAND_LINE, _SOURCE, _REFERENCE = 11, 15, 1
_VARINT, _BYTES = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


def check_frame(file: UserFile, unpacked: Path) -> str:
    """Refuse a file that is cut off. Returns the ncu command that wrote it, where the file records one."""
    command, size = b"", unpacked.stat().st_size
    try:
        with unpacked.open("rb") as stream:
            stream.seek(len(MAGIC))
            _message(stream, size)
            while stream.tell() < size:
                header = dict(_fields(_message(stream, size)))
                payload, session = header.get(_PAYLOAD_SIZE, 0), header.get(_SESSION)
                if not isinstance(payload, int) or stream.tell() + payload > size:
                    raise ValueError
                stream.seek(payload, 1)
                text = dict(_fields(session)).get(_COMMAND_LINE) if isinstance(session, bytes) else None
                command = text if isinstance(text, bytes) else command
    except (ValueError, IndexError, KeyError):
        raise file.error("the report is cut off or damaged") from None
    return command.decode(errors="replace")


class GrowingReport:
    """A report that ncu is still writing, cut into reports of their own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._position = 0
        self._shared = b""  # the file's header, the session and the strings, which all launches refer to
        self._sources: dict[object, tuple[bytes, int]] = {}  # a module's process and place, by its number
        self._results: list[bytes] = []
        self._wanted: set[object] = set()

    def catch_up(self) -> int:
        """Read the blocks that are whole. Returns the number of launches that wait to be taken."""
        with suppress(FileNotFoundError, ValueError, IndexError, KeyError), self.path.open("rb") as stream:
            size = self.path.stat().st_size
            if not self._position and stream.read(len(MAGIC)) == MAGIC:
                self._shared = MAGIC + _framed(_message(stream, size))
                self._position = stream.tell()
            stream.seek(self._position or size)
            while stream.tell() < size:
                self._read_block(stream, size)
                self._position = stream.tell()
        return len(self._results)

    def take(self) -> bytes:
        """The launches since the last time, with the code of no others."""
        blocks = [self._shared]
        with self.path.open("rb") as stream:
            for header, place in (found for key, found in self._sources.items() if key in self._wanted):
                stream.seek(place)
                blocks.append(_block(header, _SOURCES, _message(stream, self._position)))
        blocks += self._results
        self._results, self._wanted = [], set()
        return b"".join(blocks)

    def _read_block(self, stream: IO[bytes], size: int) -> None:
        header = _message(stream, size)
        fields = dict(_fields(header))
        sources, results, length = (_number(fields, key) for key in (_SOURCES, _RESULTS, _PAYLOAD_SIZE))
        if (end := stream.tell() + length) > size:
            raise ValueError
        process = _field(_PROCESS, fields[_PROCESS]) if _PROCESS in fields else b""
        if fields.get(_SESSION) or fields.get(_STRINGS):
            self._shared += _block(header)
        for _ in range(sources):
            place = stream.tell()
            self._sources[_reference(_message(stream, size))] = process, place
        for _ in range(results):
            result = _message(stream, size)
            self._wanted.add(_reference(dict(_fields(result)).get(_SOURCE)))
            self._results.append(_block(process, _RESULTS, result))
        stream.seek(end)


def _block(header: bytes, kind: int | None = None, message: bytes = b"") -> bytes:
    """With that one message as its payload, or none. A field that is given again replaces the first."""
    payload = _framed(message) if kind else b""
    counts = b"".join(_field(number, int(number == kind)) for number in (_SOURCES, _RESULTS))
    return _framed(header + counts + _field(_PAYLOAD_SIZE, len(payload))) + payload


def _reference(source: object) -> object:
    return dict(_fields(source)).get(_REFERENCE) if isinstance(source, bytes) else None


def _number(fields: dict[int, int | bytes], key: int) -> int:
    if not isinstance(value := fields.get(key, 0), int):
        raise ValueError
    return value


def _framed(message: bytes) -> bytes:
    return len(message).to_bytes(4, "little") + message


def _field(number: int, value: int | bytes) -> bytes:
    kind, count, data = (_BYTES, len(value), value) if isinstance(value, bytes) else (_VARINT, value, b"")
    groups = [count >> shift & 0x7F for shift in range(0, max(count.bit_length(), 1), 7)]
    return bytes([number << 3 | kind, *(group | 0x80 for group in groups[:-1]), groups[-1]]) + data


def _message(stream: IO[bytes], file_size: int) -> bytes:
    prefix = stream.read(4)
    size = int.from_bytes(prefix, "little")
    if len(prefix) < 4 or stream.tell() + size > file_size:
        raise ValueError
    return stream.read(size)


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        if tag & 7 not in (_VARINT, _BYTES):
            position += _FIXED_WIDTHS[tag & 7]
            continue
        number, position = _varint(message, position)
        if tag & 7 == _VARINT:
            yield tag >> 3, number
        else:
            yield tag >> 3, message[position : position + number]
            position += number


def _varint(message: bytes, position: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (message[position + count] & 0x7F) << 7 * count
        if message[position + count] < 0x80:
            return value, position + count + 1
    raise ValueError
