"""The times of saved lines. Many have no year, and the archive's date can be the last thing that is read.

Until then a time says by its size how much of it is known: seconds since a boot fall before 1980, and a date with
no year is put in the 1980s. Either way, the time between two lines is right.
"""

import re
from calendar import isleap
from collections.abc import Iterable
from datetime import UTC, datetime
from time import gmtime

from nodeagent.logs.times import dated_time, plausible, yearless_time
from nodeagent.model.text import stamp

_DAY = 86400.0
HALF_YEAR = 183 * _DAY
_YEAR_1980, _JULY_1984, _YEAR_1985, _YEAR_1990 = (
    datetime(*month, 1, tzinfo=UTC).timestamp() for month in ((1980, 1), (1984, 7), (1985, 1), (1990, 1))
)
_EPOCH = re.compile(r"(?:^|__REALTIME_TIMESTAMP\W{1,6})(\d{10})\.?(\d{6})\b", re.ASCII)
_SINCE_BOOT = re.compile(r"\[ {0,6}(\d{1,8}\.\d{6})\]", re.ASCII)
_YEAR_OF_DMESG = re.compile(r"\[\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d (2\d{3})\]", re.ASCII)


class Clock:
    """For the lines of one file."""

    def __init__(self) -> None:
        self._latest = _JULY_1984
        self.newest = 0.0  # of the lines with no year
        self.days: set[tuple[int, int]] = set()  # their months and days

    def time_of(self, start_of_line: str) -> float | None:
        if time := full_time(start_of_line):
            return time
        if year := _YEAR_OF_DMESG.match(start_of_line):
            return yearless_time(start_of_line, datetime(int(year[1]), 12, 31, tzinfo=UTC).timestamp())
        # The nearest to the last one, so that January follows December.
        if time := yearless_time(start_of_line, self._latest + HALF_YEAR):
            if lacks_year(time):
                self._latest, self.newest = time, max(time, self.newest)
                self.days.add(gmtime(time)[1:3])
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


def end_of_yearless(clocks: Iterable[Clock], dated_end: float, copied: float) -> float:
    """The time, with a year, of the newest line that has none. All others count back from it.

    It takes the year of the nearby lines that have one. Failing those, the day on which the files were copied
    gives the year that is shown, and never the time between two lines.
    """
    clocks = [clock for clock in clocks if clock.newest]
    ends = sorted(with_year(clock.newest, _YEAR_1985 - _DAY - 1) for clock in clocks)
    if not ends:
        return dated_end
    # On the circle of a year, the files end where the longest gap begins.
    following = [*ends[1:], ends[0] + 2 * HALF_YEAR]
    end, _ = max(zip(ends, following, strict=True), key=lambda gap: gap[1] - gap[0])
    if dated_end:
        return with_year(end, dated_end + HALF_YEAR)
    days = {day for clock in clocks for day in clock.days}
    dated = with_year(end, copied)
    while not _fits_february(days, dated):
        dated = with_year(end, dated - HALF_YEAR)
    return dated


def _fits_february(days: set[tuple[int, int]], end: float) -> bool:
    """The lines themselves tell whether a day lay between 28 February and 1 March."""
    year, *day = gmtime(end)[:3]
    had_leap_day = isleap(year if day >= [2, 29] else year - 1)
    return had_leap_day if (2, 29) in days else not (had_leap_day and days >= {(2, 28), (3, 1)})


def iso(timestamp: float) -> str:
    return stamp(datetime.fromtimestamp(timestamp, UTC))
