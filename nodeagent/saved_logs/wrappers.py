"""Undoes what the journal, JSON and ticket systems do to a line."""

import re

import msgspec

# In `journalctl -o export` and `-o verbose` an entry's time is on a line of its own, which has one of these.
ENTRY_HEADINGS = ("__REALTIME_TIMESTAMP=", " [s=")

_ESCAPE = re.compile(r"""\\\\{0,15}(?=["'/|<>_\[\]])""")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
_SECOND_COPY = re.compile(r'^[ \t]{0,64}"?SYSLOG_RAW\b.*', re.MULTILINE)  # of an entry's MESSAGE
_TYPOGRAPHY = {"\u00a0": " ", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
# As `oc logs --prefix` writes it.
_CONTAINER = re.compile(r"\[pod/([\w.-]{1,253})/([\w-]{1,63})\] ", re.ASCII)
_BEFORE_TEXT = re.compile(r"[ \t>`]{0,64}(?:Message: {1,20}|\[[\w./-]{1,330}\] |.{10,330}?\[\d{1,10}\]: )?", re.ASCII)
_PROGRAM = re.compile(r"(?<![\w.-])([\w.-]{1,64})(?:\[\d{1,10}\])?: ovs$", re.ASCII)


class _JsonLine(msgspec.Struct):
    """An entry of `journalctl -o json`, or of Docker's json-file log."""

    MESSAGE: str | list[int] | None = None  # bytes, where it is not printable text
    SYSLOG_IDENTIFIER: str = ""
    realtime: str = msgspec.field(default="", name="__REALTIME_TIMESTAMP")
    host: str = msgspec.field(default="", name="_HOSTNAME")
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


def program(prefix: str) -> str | None:
    """Who wrote a record that went through syslog."""
    name = _PROGRAM.search(prefix[-100:])
    return name[1].removesuffix(".service") if name else None


def container(line: str) -> tuple[str, str] | None:
    """The pod and the container that a line begins with."""
    prefix = _CONTAINER.match(line)
    return (prefix[1], prefix[2]) if prefix else None


def unwrapped(line: str) -> str:
    """Without indentation, or the name of its container or of its program in the journal."""
    return _BEFORE_TEXT.sub("", line, count=1)


def _from_json(line: str) -> str | None:
    try:
        entry = _decode(line[line.index("{") :].rstrip(","))
        message = bytes(entry.MESSAGE).decode(errors="replace") if isinstance(entry.MESSAGE, list) else entry.MESSAGE
    except (ValueError, RecursionError):
        return None
    if message:
        origin = f"{entry.host} {entry.SYSLOG_IDENTIFIER}[0]" if entry.host else entry.SYSLOG_IDENTIFIER
        return f"{entry.realtime} {origin}: {message}".replace("\n", " ")
    return f"{entry.time} {entry.log}".replace("\n", " ") if entry.log else None
