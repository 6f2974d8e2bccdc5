"""Which of the API's addresses get a connection in each interval, and which get a whole request.

A connection that is reset before the server accepts it proves most of the way and costs the server nothing. A request
costs it a TLS handshake, and thousands of nodes send them.
"""

import random
from collections.abc import Mapping
from typing import NamedTuple

from nodeagent.model.facts import Probe
from nodeagent.sources.probes.api_targets import Targets
from nodeagent.sources.probes.pacing import Rests

# In intervals:
BETWEEN_REQUESTS = 6  # every other one goes to the VIP
BETWEEN_REQUESTS_TO_THE_STALLED = 2  # only a request can show that one has recovered
BETWEEN_CONNECTS_TO_SERVERS = 6
BETWEEN_CONNECTS_TO_THE_DEAD = 3
AFTER_ASKING_ALL = 12


class Plan(NamedTuple):
    connects: frozenset[str]
    requests: frozenset[str]


def has_failed(probe: Probe) -> bool:
    """A VIP that stalls along with some of its servers is not tried again: those servers are."""
    return not probe.ok and not probe.stalled_servers


def is_stalled(probe: Probe | None) -> bool:
    return probe is not None and probe.stalled and has_failed(probe)


class Schedule:
    def __init__(self, interval: float) -> None:
        self._rests = Rests(interval)
        self._turn = random.randrange(1 << 30)
        self._stalled_turn = 0

    def asked_all(self, now: float) -> None:
        # Spread, as an outage has every node ask at the same moment.
        self._rests.begin("request", now, random.uniform(BETWEEN_REQUESTS, AFTER_ASKING_ALL))
        self._rests.begin("stalled", now, BETWEEN_REQUESTS_TO_THE_STALLED)
        self._rests.begin("servers", now, BETWEEN_CONNECTS_TO_SERVERS)

    def next_plan(self, now: float, targets: Targets, known: Mapping[str, Probe]) -> Plan:
        if known.keys() != set(targets.all):  # every node learns of a new server at the same moment
            return Plan(frozenset(targets.all), frozenset())
        answering = [target for target in targets.all if not has_failed(known[target])]
        stalled = [target for target in targets.all if is_stalled(known[target])]
        connects, requests = {*targets.vips, *filter(None, [targets.direct])}, set()
        # While all are down, the VIP and the API's own address are the first to show that one is back.
        if answering and self._rests.take_turn("dead", now, BETWEEN_CONNECTS_TO_THE_DEAD):
            connects.update(target for target in targets.backends if target not in answering)
        if self._rests.take_turn("servers", now, BETWEEN_CONNECTS_TO_SERVERS):
            connects.update(targets.backends)
        if stalled and self._rests.take_turn("stalled", now, BETWEEN_REQUESTS_TO_THE_STALLED):
            self._stalled_turn += 1
            requests.add(stalled[self._stalled_turn % len(stalled)])
        if answering and self._rests.take_turn("request", now, BETWEEN_REQUESTS):
            self._turn += 1
            group = [target for target in answering if (target in targets.vips) == (self._turn % 2 == 0)] or answering
            requests.add(group[self._turn // 2 % len(group)])
        return Plan(frozenset(connects - requests - set(stalled)), frozenset(requests))
