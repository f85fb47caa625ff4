"""The frame of a .ncu-rep file, as NVIDIA documents it: a magic number, a header, then blocks.

NVIDIA's reader returns what it got so far from a file that is cut off, and hides how ncu was run.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ado.system.userfile import UserFile

MAGIC = b"NVR\0"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # .ncu-repz

# Field numbers in ncu's ProfilerReport.proto.
_SESSION, _PAYLOAD_SIZE, _COMMAND_LINE = 3, 5, 11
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
