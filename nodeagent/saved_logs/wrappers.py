"""Undoes what the journal, JSON and ticket systems do to a line."""

import re
from datetime import UTC, datetime

import msgspec

from nodeagent.logs.times import dated_time, plausible

_ESCAPE = re.compile(r"""\\{1,16}(?=["'/|<>_\[\]])""")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
_TYPOGRAPHY = str.maketrans({"\u00a0": " ", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'})
_EPOCH = re.compile(r"(?:^|__REALTIME_TIMESTAMP\W{1,6})(\d{10})\.?(\d{6})\b", re.ASCII)
_PROGRAM = re.compile(r"(?<![\w.-])([\w.-]{1,64})(?:\[\d{1,10}\])?: ovs$", re.ASCII)


class _JsonLine(msgspec.Struct):
    """An entry of `journalctl -o json`, or of Docker's json-file log."""

    MESSAGE: str | list[int] | None = None  # bytes, where it is not printable text
    SYSLOG_IDENTIFIER: str = ""
    realtime: str = msgspec.field(default="", name="__REALTIME_TIMESTAMP")
    log: str = ""
    time: str = ""


_decode = msgspec.json.Decoder(_JsonLine).decode


def plain(line: str) -> str:
    if "{" in line[:8]:
        line = _from_json(line[line.index("{") :]) or line
    if "\\" in line:
        line = _ESCAPE.sub("", line)
    if "\x1b" in line:
        line = _COLOUR.sub("", line)
    return line if line.isascii() else line.translate(_TYPOGRAPHY)


def full_time(text: str) -> float | None:
    """From a date, or from seconds since the epoch as the journal prints them."""
    epoch = _EPOCH.search(text, 0, 60)
    return plausible(float(f"{epoch[1]}.{epoch[2]}")) if epoch else dated_time(text)


def heads_an_entry(line: str) -> bool:
    """In `journalctl -o export` and `-o verbose` an entry's time stands on a line of its own, before the message."""
    return line.startswith("__REALTIME_TIMESTAMP=") or " [s=" in line[:48]


def program(prefix: str) -> str | None:
    """Who wrote a record that went through syslog."""
    name = _PROGRAM.search(prefix[-100:])
    return name[1].removesuffix(".service") if name else None


def iso(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _from_json(text: str) -> str | None:
    try:
        entry = _decode(text)
        message = bytes(entry.MESSAGE).decode(errors="replace") if isinstance(entry.MESSAGE, list) else entry.MESSAGE
    except (ValueError, RecursionError):
        return None
    if message:
        return f"{entry.realtime} {entry.SYSLOG_IDENTIFIER}: {message}"
    return f"{entry.time} {entry.log}" if entry.log else None
