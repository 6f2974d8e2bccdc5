import random
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from nodeagent.cli.times import read_time

NOW = datetime(2026, 3, 29, 9, 30, tzinfo=UTC)  # Central Europe went over to summer time at 01:00 UTC


@pytest.fixture(autouse=True)
def in_central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "start", "seconds"),
    [
        ("02:10", "03-29 02:10:00", 60),
        (" 2:10:05 ", "03-29 02:10:05", 1),
        ("23:50", "03-28 23:50:00", 60),
        ("11:50 PM", "03-28 23:50:00", 60),
        ("12am", "03-29 00:00:00", 3600),
        ("02:10Z", "03-29 02:10:00", 60),
        ("02:10 UTC+2", "03-29 00:10:00", 60),
        ("11:00 local", "03-29 09:00:00", 60),
        ("01:10 local", "03-29 00:10:00", 60),
        ("yesterday 02:10", "03-28 02:10:00", 60),
        ("yesterday", "03-28 00:00:00", 86400),
        ("2h ago", "03-29 07:30:00", 60),
        ("2 Hours, 5 minutes ago", "03-29 07:25:00", 60),
        ("2h0m0s", "03-29 07:30:00", 1),
        ("-1.5d", "03-27 21:30:00", 60),
        ("now", "03-29 09:30:00", 1),
        ("2026-03-01T02:10:07Z", "03-01 02:10:07", 1),
        ("2026-03-01T02:10:07.123456789-05:00", "03-01 07:10:07", 0.001),
        ("2026-03-01 02:10:07.5 +0530 IST", "02-28 20:40:07", 0.001),
        ("2026-03-01\u00a002:10", "03-01 02:10:00", 60),
        ("2026/3/1", "03-01 00:00:00", 86400),
    ],
)
def test_times(typed, start, seconds):
    span, _ = read_time(typed, NOW)
    assert (f"{span.start:%Y-%m-%d %T %Z}", span.length.total_seconds()) == (f"2026-{start} UTC", seconds)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        *((typed, "such as 02:10") for typed in ("", "210", "last night", "01/02/2026", "2 months ago", "9" * 999)),
        ("25:10", "hour must be in"),
        ("14:10 pm", "1..12"),
        ("2026-02-30", "day .*range"),
        ("02:10 CST", "an offset such as"),
        ("02:10 Europe/Berlin", "an offset such as"),
        ("02:10-23:00", "no zone has"),
        ("today 11:00", "in the future"),
    ],
)
def test_what_is_no_time_is_told_why(typed, cause):
    with pytest.raises(ValueError, match=cause):
        read_time(typed, NOW)


def test_a_start_from_the_json_is_read_to_the_millisecond():
    assert read_time("2026-03-01T02:10:07.039Z", NOW)[0].start.microsecond == 39_000


def test_any_mix_of_parts_is_read_or_refused():
    parts = [
        "0001-01-01",
        "9999-12-31",
        "999999w",
        "00:00",
        "23:59",
        "T",
        " ",
        "+14:00",
        "-14",
        "local",
        "ago",
        "pm",
    ]
    rng, read = random.Random(1), 0
    for _ in range(3000):
        with suppress(ValueError):
            read += read_time("".join(rng.choices(parts, k=rng.randint(1, 4))), NOW)[0].start <= NOW
    assert read > 50
