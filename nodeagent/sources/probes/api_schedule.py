"""Which of the API's addresses get a connection in each interval, and which get a whole request.

A connection that is reset before the server accepts it proves most of the way and costs the server nothing. A request
costs it a TLS handshake, and thousands of nodes send them.
"""

import random
import time
from collections.abc import Mapping
from typing import NamedTuple

from nodeagent.model.facts import Probe
from nodeagent.sources.probes.api_targets import Targets

# In intervals:
BETWEEN_REQUESTS = 6  # every other one goes to the VIP
BETWEEN_REQUESTS_TO_THE_STALLED = 2  # only a request can show that one has recovered
BETWEEN_KNOCKS_AT_SERVERS = 6
BETWEEN_KNOCKS_AT_THE_DEAD = 3
AFTER_ASKING_ALL = 12


class Plan(NamedTuple):
    knocks: frozenset[str]
    requests: frozenset[str]


def is_stalled(probe: Probe | None) -> bool:
    """It takes connections, and then fails."""
    return probe is not None and probe.failed_phase in ("tls", "http")


class Schedule:
    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._due = dict.fromkeys(("request", "stalled", "servers", "dead"), 0.0)
        self._turn = random.randrange(1 << 30)
        self._stalled_turn = 0

    def asked_all(self) -> None:
        # Spread, as an outage has every node ask at the same moment.
        self._postpone("request", random.uniform(BETWEEN_REQUESTS, AFTER_ASKING_ALL))
        self._postpone("stalled", BETWEEN_REQUESTS_TO_THE_STALLED)
        self._postpone("servers", BETWEEN_KNOCKS_AT_SERVERS)

    def next_plan(self, targets: Targets, known: Mapping[str, Probe]) -> Plan:
        knocks = {*targets.vips, *filter(None, [targets.direct])}
        # While all are down, the VIP and the API's own address are the first to show that one is back.
        if any(known[target].ok for target in targets.all) and self._is_due("dead", BETWEEN_KNOCKS_AT_THE_DEAD):
            knocks.update(target for target in targets.backends if not known[target].ok)
        if self._is_due("servers", BETWEEN_KNOCKS_AT_SERVERS):
            knocks.update(targets.backends)
        requests = set()
        stalled = [target for target in targets.all if is_stalled(known[target])]
        if stalled and self._is_due("stalled", BETWEEN_REQUESTS_TO_THE_STALLED):
            self._stalled_turn += 1
            requests.add(stalled[self._stalled_turn % len(stalled)])
        answering = [target for target in targets.all if known[target].ok]
        if answering and self._is_due("request", BETWEEN_REQUESTS):
            self._turn += 1
            group = [target for target in answering if (target in targets.vips) == (self._turn % 2 == 0)] or answering
            requests.add(group[self._turn // 2 % len(group)])
        return Plan(frozenset(knocks - requests - set(stalled)), frozenset(requests))

    def _is_due(self, what: str, intervals: float) -> bool:
        if is_due := time.monotonic() >= self._due[what]:
            self._postpone(what, intervals)
        return is_due

    def _postpone(self, what: str, intervals: float) -> None:
        self._due[what] = time.monotonic() + (intervals - 0.5) * self._interval
