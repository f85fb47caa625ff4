"""Users' text, made safe to show."""

import re


def visible(text: str) -> str:
    """Control characters as escapes, so that the text cannot drive a terminal. Lines and tabs stay."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: repr(found[0])[1:-1], text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
