"""The time of a line."""

import re
from contextlib import suppress
from datetime import UTC, datetime

_DATED = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?", re.ASCII)
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
# As in syslog and the journal, or as in Kubernetes's klog.
_YEARLESS = re.compile(rf"\b(?:({'|'.join(_MONTHS)})  ?|[IWEF](\d\d))(\d\d?) (\d\d):(\d\d):(\d\d)", re.ASCII)
_DAY = 86400
_LONGEST_STAMP = 36
_LONGEST_PREFIX = 400
_YEAR_3000 = 32503680000


def dated_time(text: str) -> float | None:
    """The first time near the start of the text that has a full date. Without a zone it is taken as UTC."""
    stamp = _DATED.search(text, 0, _LONGEST_PREFIX)
    if stamp is None:
        return None
    try:
        time = datetime.fromisoformat(stamp[0])
    except ValueError:
        return None
    return plausible((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())


def record_time(prefix: str) -> float | None:
    """A record's own time ends its prefix, and is better than that of whatever wraps it."""
    return dated_time(prefix[-_LONGEST_STAMP:]) or dated_time(prefix)


def yearless_time(text: str, written_by: float) -> float | None:
    """Taken as UTC, in the last year that does not put it more than a day after `written_by`."""
    stamp = _YEARLESS.search(text, 0, _LONGEST_PREFIX)
    if stamp is None:
        return None
    month = _MONTHS.index(stamp[1]) + 1 if stamp[1] else int(stamp[2])
    day, hour, minute, second = map(int, stamp.groups()[2:])
    latest = datetime.fromtimestamp(written_by + _DAY, UTC)
    for year in range(latest.year, latest.year - 5, -1):  # far enough for 29 February
        with suppress(ValueError):
            if (time := datetime(year, month, day, hour, minute, second, tzinfo=UTC)) <= latest:
                return plausible(time.timestamp())
    return None


def leading_time(line: str, now: float) -> float | None:
    """The time that a line of a live log begins with."""
    start = line[:_LONGEST_STAMP]
    return dated_time(start) or yearless_time(start, now)


def plausible(timestamp: float) -> float | None:
    return timestamp if 0 < timestamp < _YEAR_3000 else None
