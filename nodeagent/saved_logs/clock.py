"""The times of saved lines. Many have no year, and the archive's date can be the last thing that is read.

Until then a time says by its size how much of it is known: seconds since a boot fall before 1980, and a date with
no year is put in the 1980s. Either way, the time between two lines is right.
"""

import re
from datetime import UTC, datetime

from nodeagent.logs.times import dated_time, plausible, yearless_time

HALF_YEAR = 183 * 86400.0
_YEAR_1980, _JULY_1984, _YEAR_1990 = (
    datetime(*month, 1, tzinfo=UTC).timestamp() for month in ((1980, 1), (1984, 7), (1990, 1))
)
_EPOCH = re.compile(r"(?:^|__REALTIME_TIMESTAMP\W{1,6})(\d{10})\.?(\d{6})\b", re.ASCII)
_SINCE_BOOT = re.compile(r"\[ {0,6}(\d{1,8}\.\d{6})\]", re.ASCII)
_YEAR_OF_DMESG = re.compile(r"\[\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d (2\d{3})\]", re.ASCII)


class Clock:
    """For the lines of one file."""

    def __init__(self) -> None:
        self._latest = _JULY_1984

    def time_of(self, start_of_line: str) -> float | None:
        if time := full_time(start_of_line):
            return time
        if year := _YEAR_OF_DMESG.match(start_of_line):
            return yearless_time(start_of_line, datetime(int(year[1]), 12, 31, tzinfo=UTC).timestamp())
        # The nearest to the last one, so that January follows December.
        if time := yearless_time(start_of_line, self._latest + HALF_YEAR):
            self._latest = time if lacks_year(time) else self._latest
            return time
        since_boot = _SINCE_BOOT.match(start_of_line)
        return float(since_boot[1]) if since_boot else None


def full_time(text: str) -> float | None:
    """From a date, or from seconds since the epoch as the journal prints them."""
    epoch = _EPOCH.search(text, 0, 60)
    return plausible(float(f"{epoch[1]}.{epoch[2]}")) if epoch else dated_time(text)


def has_date(time: float) -> bool:
    return time >= _YEAR_1980


def lacks_year(time: float) -> bool:
    return _YEAR_1980 <= time < _YEAR_1990


def with_year(time: float, written_by: float) -> float:
    if not lacks_year(time):
        return time
    return yearless_time(f"I{datetime.fromtimestamp(time, UTC):%m%d %H:%M:%S}", written_by) or 0.0


def iso(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"
