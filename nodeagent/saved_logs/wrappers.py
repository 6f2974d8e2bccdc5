"""Undoes what the journal, JSON and ticket systems do to a line."""

import re
from datetime import UTC, datetime

import msgspec

from nodeagent.logs.times import dated_time, plausible

# In `journalctl -o export` and `-o verbose` an entry's time is on a line of its own, which has one of these.
ENTRY_HEADINGS = ("__REALTIME_TIMESTAMP=", " [s=")

_ESCAPE = re.compile(r"""\\\\{0,15}(?=["'/|<>_\[\]])""")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
_SECOND_COPY = re.compile(r'^[ \t]{0,64}"?SYSLOG_RAW\b.*', re.MULTILINE)  # of an entry's MESSAGE
_TYPOGRAPHY = {"\u00a0": " ", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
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


def plain(lines: str) -> str:
    """The same number of lines, as their programs wrote them."""
    if "{" in lines and ('"MESSAGE"' in lines or '{"log"' in lines):
        lines = "\n".join(_from_json(line) or line for line in lines.split("\n"))
    if "SYSLOG_RAW" in lines:
        lines = _SECOND_COPY.sub("", lines)
    if "\\" in lines:
        lines = _ESCAPE.sub("", lines)
    if "\x1b" in lines:
        lines = _COLOUR.sub("", lines)
    for typeset, typed in () if lines.isascii() else _TYPOGRAPHY.items():
        lines = lines.replace(typeset, typed)
    return lines


def full_time(text: str) -> float | None:
    """From a date, or from seconds since the epoch as the journal prints them."""
    epoch = _EPOCH.search(text, 0, 60)
    return plausible(float(f"{epoch[1]}.{epoch[2]}")) if epoch else dated_time(text)


def program(prefix: str) -> str | None:
    """Who wrote a record that went through syslog."""
    name = _PROGRAM.search(prefix[-100:])
    return name[1].removesuffix(".service") if name else None


def iso(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _from_json(line: str) -> str | None:
    try:
        entry = _decode(line[line.index("{") :].rstrip(","))
        message = bytes(entry.MESSAGE).decode(errors="replace") if isinstance(entry.MESSAGE, list) else entry.MESSAGE
    except (ValueError, RecursionError):
        return None
    if message:
        return f"{entry.realtime} {entry.SYSLOG_IDENTIFIER}: {message}".replace("\n", " ")
    return f"{entry.time} {entry.log}".replace("\n", " ") if entry.log else None
