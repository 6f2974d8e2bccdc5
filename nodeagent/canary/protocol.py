"""What the agent and the canary say to each other."""

import re
from typing import Literal, NamedTuple, Self, TypedDict

from nodeagent.model.addresses import CANARY_PORT

PORT = CANARY_PORT
VERSION = 1  # raised when an older agent would misread the answer
PROBE_AT_MOST_EVERY = 1.0
MAX_NAME_SERVERS = 3  # as many as the C library uses
MAX_OUTSIDE_TARGETS = 4
MAX_TIMEOUT = 10.0
_PATH = re.compile(r"/probe(?:\?timeout_ms=([1-9][0-9]{1,8})(&api=down)?)?")

FailedPhase = Literal["route", "connect", "tls", "http", "echo"]


class Question(NamedTuple):
    """All that a caller has a say in."""

    timeout: float = 1.0  # for each step of a probe
    api_down: bool = False  # the VIP then gets one try, so as to add no load to the outage

    @property
    def path(self) -> str:
        return f"/probe?timeout_ms={min(self.timeout, MAX_TIMEOUT) * 1000:.0f}{'&api=down' if self.api_down else ''}"

    @classmethod
    def from_path(cls, path: str) -> Self | None:
        if not (match := _PATH.fullmatch(path)):
            return None
        return cls(min(int(match[1] or 1000) / 1000, MAX_TIMEOUT), bool(match[2]))


class Result(TypedDict):
    target: str  # ADDRESS:PORT
    failed_phase: FailedPhase | None
    detail: str
    seconds: float
    tries: int
    refused: bool  # every try was


class Sample(TypedDict):
    """Further queries, sent at once to count those that fail."""

    sent: int
    lost: int
    errors: int
    code: int  # DNS's number for the first of those errors


class DnsResult(Result):
    sample: Sample | None  # a canary of 0.2 leaves it out, and an agent of 0.2 ignores it


class Answer(TypedDict):
    protocol: int
    round: int  # the same for all callers who share one round of probes
    vip: Result
    dns: list[DnsResult]
    outside: list[Result]  # this and the next are unknown to 0.2
    outside_targets: int
