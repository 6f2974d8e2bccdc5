"""Times as people type them. Without a zone they are UTC, as every time that is printed."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

import click

from nodeagent.cli.options import read_duration
from nodeagent.model.incidents import Span
from nodeagent.model.text import stamp

_FORMS = "02:10, 'yesterday 23:50', '02:10 local', '2h ago' or 2026-01-05T02:10:00+01:00"
_MOMENT = re.compile(
    r"(?P<day>\d{4}[-/]\d\d?[-/]\d\d?|today|yesterday)?(?:t|,? |^|$)"
    r"(?:(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?|(?= ?[ap]m))"
    r" ?(?P<half>[ap]m)?)?"
    r" ?(?P<zone>[a-z][a-z_/]*?)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: [a-z]{3,5})?)?",
    re.ASCII,
)
_LENGTHS = {"fraction": 0.001, "second": 1, "minute": 60, "hour": 3600}  # of a time, by its finest part
_AHEAD = timedelta(minutes=5)  # a node's clock may be ahead of this one
_LONGEST = 80


def read_time(typed: str, now: datetime) -> tuple[Span, bool]:
    """Also returns whether UTC was assumed. Raises ValueError, with words that follow the typed text."""
    text = " ".join(typed[:_LONGEST].lower().split())
    if text == "now":
        return Span(now), False
    if length := read_duration(text.removeprefix("-").removesuffix("ago")):
        ago, unit = length
        return Span(now - timedelta(seconds=min(ago, now.timestamp())), timedelta(seconds=min(60, unit))), False
    match = _MOMENT.fullmatch(text)
    if not match or not (match["day"] or match["hour"]) or len(typed) > _LONGEST:
        raise ValueError(f"is not a time such as {_FORMS}")
    zone = _zone(match)
    try:
        start = _start(match, now.astimezone(zone).replace(tzinfo=None)).replace(tzinfo=zone).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"is not a time: {error}") from None
    if start > now + _AHEAD:
        raise ValueError(f"is {stamp(start)}, which is in the future; without a zone a time is UTC")
    seconds = next((length for part, length in _LENGTHS.items() if match[part]), 86400)
    return Span(start, timedelta(seconds=seconds)), not (match["zone"] or match["sign"])


def _zone(match: re.Match[str]) -> tzinfo | None:
    """None is this machine's, with the offset that it had at the time."""
    if match["zone"] == "local" and not match["sign"]:
        return None
    if match["zone"] not in (None, "z", "utc", "gmt"):  # CST and IST each mean several
        raise ValueError("has a zone that is not Z, UTC, local or an offset such as +01:00")
    hours, minutes = int(match["hours"] or 0), int(match["minutes"] or 0)
    if hours > 14 or minutes > 59:
        raise ValueError("has an offset that no zone has; for a range of times, use `history --since`")
    return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if match["sign"] == "-" else 1))


def _start(match: re.Match[str], now: datetime) -> datetime:
    """On the zone's own clock. With no day, the last time that it showed this."""
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm, the hour must be in 1..12")
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    time = now.replace(hour=hour, minute=minute, second=second, microsecond=int(f"{match['fraction'] or 0:0<6}"[:6]))
    if match["day"] in (None, "today", "yesterday"):
        is_yesterday = match["day"] == "yesterday" or (match["day"] is None and time > now + _AHEAD)
        return time - timedelta(days=is_yesterday)
    year, month, day = map(int, re.split("[-/]", match["day"]))
    return time.replace(year=year, month=month, day=day)


class _Time(click.ParamType[Span]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Span:
        now = datetime.now(UTC)
        try:
            span, is_assumed = read_time(str(value), now)
        except ValueError as error:
            self.fail(f"{str(value)[:_LONGEST]!r} {error}", param, ctx)
        if is_assumed and now.astimezone().utcoffset():
            taken = stamp(span.start)
            click.echo(f"The time is taken as UTC: {taken}. For this machine's zone, add ` local` to it.", err=True)
        return span


TIME = _Time()
