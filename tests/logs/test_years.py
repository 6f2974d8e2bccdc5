"""A log whose lines have no year gets the same verdict on any day."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.logs.saved import TIMEOUT, judged

CALM = "all is in sync"


def log(*lines):
    return "".join(f"{'I' if text == CALM else 'E'}{when}.000000    1 worker.go:88] {text}\n" for when, text in lines)


def months(first, last):
    return log(*((f"{month:02}15 10:00:00", CALM) for month in range(first, last + 1) for _ in range(300)))


LOGS = {
    "over, across midnight": (log(("0614 23:59:00", TIMEOUT), ("0615 00:05:00", CALM)), "ok"),
    "over, across New Year": (log(("1231 23:59:00", TIMEOUT), ("0101 00:05:00", CALM)), "ok"),
    "standing, across New Year": (log(("1231 23:59:50", TIMEOUT), ("0101 00:00:10", CALM)), "critical"),
    "standing, with no leap day": (log(("0228 23:59:50", TIMEOUT), ("0301 00:00:10", CALM)), "critical"),
    "standing, into a leap day": (log(("0228 23:59:50", TIMEOUT), ("0229 00:00:10", CALM)), "critical"),
    "standing, out of a leap day": (log(("0229 23:59:50", TIMEOUT), ("0301 00:00:10", CALM)), "critical"),
    "standing, pasted out of order": (log(("0312 08:00:00", TIMEOUT), ("0309 08:00:00", CALM)), "critical"),
    "over for nine months": (log(("0110 08:00:00", TIMEOUT)) + months(1, 10), "ok"),
    "over, in a rotated file": (
        {"app.log.1": log(("1229 08:00:00", TIMEOUT)), "app.log": log(("0103 08:00:00", CALM))},
        "ok",
    ),
    "standing, after a rotated file": (
        {"app.log.1": log(("1229 08:00:00", CALM)), "app.log": log(("0103 08:00:00", TIMEOUT))},
        "critical",
    ),
}
# Each day on which a line above could fall into another year than its neighbour, in a leap year and in a common one.
EVES = ("01-01", "01-02", "02-27", "02-28", "03-01", "03-10", "06-13", "06-14", "12-28", "12-30", "12-31")
DAYS = [f"{year}-{day}T{hour}Z" for year in (2027, 2028) for day in EVES for hour in ("00:02", "23:59:55")]


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("since", [None, timedelta(days=300)])
def test_the_verdict_is_the_same_on_any_day(tmp_path, monkeypatch, name, since):
    files, status = LOGS[name]
    for day in DAYS:
        monkeypatch.setattr(time, "time", datetime.fromisoformat(day).timestamp)
        assert judged(tmp_path, files, since=since).status == status, day


def test_the_year_shown_is_the_last_that_fits_the_files_date(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", datetime(2027, 1, 20, tzinfo=UTC).timestamp)
    evidence = judged(tmp_path, log(("1231 23:59:50", TIMEOUT), ("0101 00:00:10", TIMEOUT))).findings[0].evidence
    assert (evidence["first"], evidence["last"]) == ("2026-12-31T23:59:50Z", "2027-01-01T00:00:10Z")
