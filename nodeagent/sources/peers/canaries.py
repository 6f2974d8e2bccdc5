"""What other nodes' canaries reach. It is asked only while this node's fails, and no trace can say why."""

import asyncio
import math
import random
import time
from contextlib import suppress

from nodeagent.model.addresses import literal_address
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.peers.nodes import PeerNodes
from nodeagent.sources.peers.word import passing_pod_probes, read_metrics

MAX_ASKED = 3
# Intervals between two questions. Both answers must agree, as nodes meet a policy, and its end, a round apart.
BETWEEN_QUESTIONS = 3
_AT_REST = 3600.0


class PeerCanarySource(PollingSource):
    holds_up_reports = False
    woken_by_findings = False

    def __init__(self, settings: Settings, board: Board, nodes: PeerNodes) -> None:
        super().__init__(settings, board, board.passes_elsewhere)
        self._nodes = nodes
        self._answers: dict[str, set[str]] = {}
        self._asked_at = -math.inf
        self._is_asking = False
        board.canary.on_change(self._reconsider)
        board.traces.on_change(self._reconsider)

    def _reconsider(self) -> None:
        if self._is_needed() != self._is_asking:
            self.wake()

    def _is_needed(self) -> bool:
        canary = self.board.canary.value
        fails = canary is not None and (canary.dns_fails or canary.outside_fails or (canary.vip and not canary.vip.ok))
        return bool(fails) and self.board.traces.fact().absent

    async def look(self) -> None:
        settings, slot, now = self.settings, self.board.passes_elsewhere, time.monotonic()
        self._is_asking = self._is_needed()
        self.period = settings.interval if self._is_asking else _AT_REST
        if not self._is_asking:
            self._answers, self._asked_at = {}, -math.inf
            slot.set((), valid_for=None)
        elif now >= self._asked_at + BETWEEN_QUESTIONS * settings.interval:
            self._asked_at, before = now, set().union(*self._answers.values())
            self._answers = await self._ask()
            passing = set().union(*self._answers.values())
            slot.set(tuple(sorted(passing if settings.one_shot else passing & before)), valid_for=None)

    async def _ask(self) -> dict[str, set[str]]:
        """By node. Those whose canaries reached most are asked again, so that the finding is steady."""
        timeout = self.settings.probe_timeout * (0.6 if self.settings.one_shot else 2)
        listing = await self._nodes.listing(timeout)
        known = {name: ip for name, ip in (listing.addresses if listing else {}).items() if literal_address(ip)}
        best_first = sorted(known, key=lambda name: (-len(self._answers.get(name, ())), random.random()))

        async def ask(name: str) -> tuple[str, set[str]]:
            with suppress(ConnectionRefusedError):
                return name, passing_pod_probes(await read_metrics(name, known[name], self.settings.peer_port, timeout))
            return name, set()

        return dict(await asyncio.gather(*map(ask, best_first[:MAX_ASKED])))
