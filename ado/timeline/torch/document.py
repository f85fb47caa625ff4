"""The JSON of a PyTorch trace, decoded into just the fields that matter."""

import codecs
import re

import msgspec

from ado.system.userfile import UserFile

MAX_BYTES = 4 * 10**9

Id = int | float | str | None


class Args(msgspec.Struct, gc=False):
    device: Id = None
    correlation: Id = None
    bytes: Id = None
    grid: msgspec.Raw = msgspec.Raw()


class Event(msgspec.Struct, gc=False):
    ph: str | None = None
    cat: str | None = None
    name: Id = ""
    pid: Id = None
    tid: Id = None
    ts: float | None = None  # microseconds, whatever displayTimeUnit says
    dur: float | None = None
    args: Args | None = None


class DeviceProperties(msgspec.Struct):
    id: Id = None
    name: str | None = None


class Distributed(msgspec.Struct):
    rank: int | None = None
    world_size: int | None = None


class Document(msgspec.Struct, rename="camel"):
    trace_events: list[Event]
    schema_version: Id = None
    device_properties: list[DeviceProperties] | None = None
    distributed_info: Distributed | None = None
    base_time_nanoseconds: int = 0


# Some versions of the profiler write these faults, nearly always in fields that ado does not read.
_REPAIRS = (
    # Python's names, with quotes, backslashes and even line breaks as they come.
    (r'(?s)("cat": "python_function", "name": ").{0,2000}?(", "pid":)', r"\1\2"),
    (r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\', lambda found: found[1] or "/"),
    (r"[\x00-\x1f]", " "),
    (r'(?<=":) *(?:-?(?:inf|nan|NaN|Infinity)|N/A)? *(?=[,}] *["{}\],])', " null"),
    (r",(?= *[\]}])", ""),
)


def read_document(file: UserFile) -> tuple[Document, bool]:
    """The document, and whether its JSON had to be repaired."""
    file.limit(MAX_BYTES)
    is_utf8 = file.encoding == "utf_8_sig"
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8) if is_utf8 else file.read_text()
    try:
        return _decode(content, file), False
    except (msgspec.DecodeError, UnicodeError):
        text = content.decode(errors="replace") if isinstance(content, bytes) else content
    del content
    for pattern, replacement in _REPAIRS:
        text = re.sub(pattern, replacement, text)
    try:
        return _decode(text, file), True
    except (msgspec.DecodeError, UnicodeError) as error:
        raise file.error(f"the trace's JSON is cut off or damaged ({error})") from None


def _decode(content: bytes | str, file: UserFile) -> Document:
    try:
        found = msgspec.json.decode(content, type=Document | list[Event], strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise file.error(f"this JSON is not a PyTorch profiler trace ({str(error)[:120]})") from None
    return Document(found) if isinstance(found, list) else found
