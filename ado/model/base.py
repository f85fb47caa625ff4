"""Base classes for what users write and what ado stores."""

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """Written by users, so an unknown key is a typo."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Stored(BaseModel):
    """Kept in the store. Every field added later needs a default, so that older records still load."""

    model_config = ConfigDict(extra="ignore", defer_build=True, ser_json_inf_nan="constants")
