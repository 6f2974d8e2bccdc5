import time
from datetime import datetime

import pytest

# The made-up logs are of 5 January, and some begin in the December before.
DAYS = ("2026-12-31T07:00Z", "2027-01-04T10:05Z", "2028-02-29T12:00Z", "2029-07-06T10:00Z")


@pytest.fixture(params=DAYS, ids=lambda day: day[:10])
def any_day(request, monkeypatch):
    """Runs the test on each of the days on which a guessed year goes wrong."""
    shift, real = datetime.fromisoformat(request.param).timestamp() - time.time(), time.time
    monkeypatch.setattr(time, "time", lambda: real() + shift)
