"""Small helpers for the words in a report."""

from collections.abc import Iterable
from datetime import UTC, datetime

from nodeagent.model.redaction import redacted

MAX_TEXT = 600
CLIPPED = "..."
_LOOK_AHEAD = 16 * 1024  # a password in a URL is known by what follows it


def printable(text: str, limit: int = MAX_TEXT) -> str:
    """Outside text as one bounded line, with no secrets, and no control, escape or direction characters."""
    text = redacted(text[: limit + _LOOK_AHEAD])
    if len(text) > limit:
        text = text[: limit - len(CLIPPED)] + CLIPPED
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} min"
    if seconds < 2 * 86400:
        return f"{seconds / 3600:.0f} h"
    return f"{seconds / 86400:.0f} days"


def stamp(time: datetime) -> str:
    """A time with no zone is taken to be UTC."""
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%dT%H:%M:%SZ}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(items: Iterable[object], most: int = 3) -> str:
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
