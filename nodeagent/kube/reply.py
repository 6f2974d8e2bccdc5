"""An answer that is passed on as it came."""

from collections.abc import Mapping
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    time: float | None = None  # by the clock of whoever answered
