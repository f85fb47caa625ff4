"""Base classes for what users write and what ado stores, and the first fault of such data as one line."""

import typing
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from ado.system.errors import InputError, unknown

M = TypeVar("M", bound=BaseModel)

# pydantic names the member of a union that it tried among the keys.
_UNION_MEMBERS = {"bool", "int", "float", "str", "[key]", "FieldSpec"}


class Strict(BaseModel):
    """Written by users, so an unknown key is a typo."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Stored(BaseModel):
    """Kept in the store. Every field added later needs a default, so that older records still load."""

    model_config = ConfigDict(extra="ignore", defer_build=True, ser_json_inf_nan="constants")


def validate(model: type[M], data: Any, where: str = "") -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and the misspelling is the cause.
        fault = min(error.errors(), key=lambda e: (e["type"] != "extra_forbidden", -len(e["loc"])))
        raise InputError(_describe(model, fault, where)) from None


def _describe(model: type[BaseModel], fault: ErrorDetails, where: str) -> str:
    keys = [key for key in fault["loc"] if key not in _UNION_MEMBERS]
    if fault["type"] == "extra_forbidden":
        problem = unknown("key", keys.pop(), _keys_at(model, keys))
    elif fault["type"] == "missing":
        problem = f"the key '{keys.pop()}' is missing"
    elif fault["type"] == "literal_error":
        problem = unknown("value", fault["input"], fault["ctx"]["expected"].split("'")[1::2])
    elif fault["type"] == "value_error":
        problem = str(fault["ctx"]["error"])
    elif fault["type"] == "too_long" and any(
        "(" in str(item) and ")" not in str(item) for item in fault["input"]
    ):
        problem = 'too many items; quote an expression that holds a comma: ["cdiv(n, BLOCK)"]'
    elif fault["type"] in ("model_type", "dict_type"):
        problem = f"needs `key: value` pairs, not {_shown(fault['input'])}"
    elif fault["loc"] and fault["loc"][-1] in ("bool", "int", "float", "str"):
        problem = f"needs a number or text, not {_shown(fault['input'])}"
    else:
        problem = f"{fault['msg'].replace('Input should', 'should')}, not {_shown(fault['input'])}"
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
    return ": ".join(filter(None, (where, path, problem)))


def _shown(value: Any) -> str:
    text = "null" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _keys_at(model: type[BaseModel], keys: list[int | str]) -> list[str]:
    """The fields of the model that lies at `keys`."""
    kind: Any = model
    for key in keys:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kind = kind.model_fields[str(key)].annotation
        else:
            kind = typing.get_args(kind)[-1]
        kind = next(_structured(kind))
    return list(kind.model_fields)


def _structured(kind: Any) -> Iterator[Any]:
    """The members of a union that have keys or items."""
    if typing.get_origin(kind) in (dict, list) or (isinstance(kind, type) and issubclass(kind, BaseModel)):
        yield kind
    else:
        for member in typing.get_args(kind):
            yield from _structured(member)
