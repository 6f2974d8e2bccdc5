"""The tunnel addresses that silent peers' Nodes give. No Node is asked for while its tunnel works."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from nodeagent.kube.client import Client
from nodeagent.kube.errors import ApiError
from nodeagent.kube.objects import NodeObject, Query
from nodeagent.model import annotations
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board

MAX_ASKED = 3
# Intervals between two requests. An answer that differs from OVN is renewed before the audit counts it.
AGREEING, DIFFERING = 24, 6


class _Answer(NamedTuple):
    at: float
    ends: tuple[str, ...]


class PeerEndsSource(PollingSource):
    reads = ("peer_addresses",)
    holds_up_reports = False
    woken_by_findings = False

    def __init__(self, settings: Settings, board: Board, current_client: Callable[[], Client | None]) -> None:
        super().__init__(settings, board, board.peer_ends)
        self._current_client = current_client
        self._answers: dict[str, _Answer] = {}
        self._retry_at = 0.0
        board.tunnels.on_change(self._tunnels_changed)

    def _tunnels_changed(self) -> None:
        if self._silent() != list(self._answers):
            self.wake()

    def _silent(self) -> list[str]:
        """The first by name, so that a node that is cut off does not ask about ever more Nodes."""
        tunnels, known = self.board.tunnels.value, self.board.peer_addresses.value or {}
        silent = {each.peer for each in (tunnels.peers if tunnels else ()) if not each.answers and each.peer in known}
        return sorted(silent, key=lambda peer: (peer not in self._answers, peer))[:MAX_ASKED]

    async def look(self) -> None:
        silent, now = self._silent(), time.monotonic()
        self._answers = {peer: self._answers[peer] for peer in silent if peer in self._answers}
        if due := [peer for peer in silent if self._is_due(peer, now)]:
            if now < self._retry_at:
                return
            try:
                for peer in due:
                    self._answers[peer] = _Answer(now, await self._ask(peer))
            except (ApiError, TimeoutError, ConnectionError) as error:
                self._retry_at = now + DIFFERING * self.settings.interval
                self.board.peer_ends.fail(f"a silent node's Node could not be read: {error or 'no answer'}")
                return
        self.board.peer_ends.set({peer: each.ends for peer, each in self._answers.items()}, valid_for=self.valid_for)

    def _is_due(self, peer: str, now: float) -> bool:
        if (answer := self._answers.get(peer)) is None:
            return True
        differs = answer.ends and (self.board.peer_addresses.value or {}).get(peer) not in answer.ends
        return now - answer.at >= (DIFFERING if differs else AGREEING) * self.settings.interval

    async def _ask(self, peer: str) -> tuple[str, ...]:
        if (client := self._current_client()) is None:
            raise ConnectionError("not connected to the API")
        async with asyncio.timeout(self.settings.probe_timeout):
            node = await client.get(Query("nodes", NodeObject, name=peer))
        return annotations.possible_tunnel_ends(node.digest()) if node else ()
