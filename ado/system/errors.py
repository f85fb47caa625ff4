"""The failures that ado expects. Each message is one line that names the cause."""

import difflib
from collections.abc import Iterable


class AdoError(Exception):
    """Something that the user can act on, so it is shown without a traceback."""


class InputError(AdoError):
    """Bad usage, a bad config or file, or a machine that lacks what was asked for: exit status 2."""


class StoreError(AdoError):
    """The store cannot be reached, read or written."""


class DamagedRun(StoreError):
    """One run's files are lost or make no sense, while the store itself works."""


class VariantError(AdoError):
    """One variant did not compile or run. It costs that run, and a sweep goes on."""

    status = "failed"


class WrongResult(VariantError):
    status = "wrong"


class DeadlineExceeded(VariantError):
    status = "timeout"


class MissingLibrary(VariantError):
    """A failure, except of a yardstick, which is skipped."""


class Skipped(VariantError):
    """The variant does not apply here: no code for this runner, a broken constraint, too old a GPU."""

    status = "skipped"


def unknown(what: str, name: object, choices: Iterable[str]) -> str:
    """The message for a misspelt name, with the nearest valid choice."""
    by_lower = {choice.lower(): choice for choice in choices}
    if not by_lower:
        return f"unknown {what} '{name}': there are none"
    nearest = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0)[0]
    message = f"unknown {what} '{name}'; did you mean '{by_lower[nearest]}'?"
    if 1 < len(by_lower) <= 16:
        message += f" (choices: {', '.join(by_lower.values())})"
    return message
