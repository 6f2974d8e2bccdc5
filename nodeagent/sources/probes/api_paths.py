"""Probes of the service VIP, the API's own address and the servers behind the VIP."""

import asyncio
import time

from nodeagent.model.facts import ApiPaths, Probe
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource, until
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.api_targets import Targets, find_targets

ROUNDS = 3
# While all is well the servers behind the VIP are probed once in so many intervals: each probe is a TLS handshake.
BACKEND_BEAT = 6
# The VIP picks a server at random, so with some of them dead a few failures say nothing about this node.
TRIES_PAST_DEAD_BACKENDS = 16


class ApiPathSource(PollingSource):
    restartable = True
    rest = 0.1

    def __init__(self, settings: Settings, board: Board, route: https.RouteLookup) -> None:
        super().__init__(settings, board, board.api_paths)
        self._route = route
        self._targets: Targets | None = None
        self._backends: dict[str, Probe] = {}
        self._backends_due = 0.0
        board.kernel.on_change(self._kernel_changed)
        for slot in (board.api_address, board.api_service, board.southbound):
            slot.on_change(self._reconsider)

    def refresh(self) -> None:
        self._backends_due = 0.0
        super().refresh()

    def _kernel_changed(self) -> None:
        if self.settings.one_shot:
            self._reconsider()
        elif self._targets:
            super().refresh()

    def _reconsider(self) -> None:
        if self._targets and self._targets != find_targets(self.settings, self.board)[0]:
            self.refresh()

    async def look(self) -> None:
        if self._targets is None:
            await self._learn_the_vip()
        targets = self._targets = find_targets(self.settings, self.board)[0]
        probes = await self._compare(targets)
        self._backends = {target: probes.get(target) or self._backends[target] for target in targets.backends}
        paths = ApiPaths(
            vips=tuple(probes[target] for target in targets.vips),
            vip_origin=find_targets(self.settings, self.board)[1],
            direct=probes[targets.direct] if targets.direct else None,
            backends=tuple(self._backends.values()),
        )
        self.board.api_paths.set(paths, valid_for=self.valid_for)

    async def _learn_the_vip(self) -> None:
        """The default VIP is only OpenShift's, so the node and the API get a moment to name their own."""
        board, moment = self.board, self.settings.probe_timeout / 2
        await until(lambda: board.kernel.settled, moment)
        if board.api_address.value:
            await until(lambda: board.api_service.settled or find_targets(self.settings, board)[1] != "default", moment)

    async def _compare(self, targets: Targets) -> dict[str, Probe]:
        """Probes in rounds, all targets at once, so that an outage that starts midway is not pinned on one path.

        A failure counts only if the round before failed too.
        """
        front = [*targets.vips, *filter(None, [targets.direct])]
        everything = list(dict.fromkeys([*front, *targets.backends]))
        all_was_well = all(target in self._backends and self._backends[target].ok for target in targets.backends)
        chosen = front if all_was_well and time.monotonic() < self._backends_due else everything
        counted: dict[str, Probe] = {}
        failed_before: set[str] = set()
        for turn in range(ROUNDS):
            shaky = _partly_dead(targets, failed_before)
            probes = await asyncio.gather(*(self._probe(t, turn, shaky and t in targets.vips) for t in chosen))
            failed = {probe.target for probe in probes if not probe.ok}
            for probe in probes:
                if probe.ok or probe.target in failed_before or probe.target not in counted:
                    counted[probe.target] = probe
            if chosen is everything:
                self._backends_due = time.monotonic() + BACKEND_BEAT * self.settings.interval
            vip_may_be_unlucky = not shaky and _partly_dead(targets, failed) and not failed.isdisjoint(targets.vips)
            if failed <= failed_before and not vip_may_be_unlucky:
                break
            chosen, failed_before = everything, failed
        return counted

    async def _probe(self, target: str, turn: int, insist: bool) -> Probe:
        tries = range(TRIES_PAST_DEAD_BACKENDS if insist else 1)
        answers = await asyncio.gather(
            *(https.get(target, "/version", self.settings.probe_timeout, self._route, turn) for _ in tries)
        )
        return max((answer.probe for answer in answers), key=lambda probe: probe.ok)


def _partly_dead(targets: Targets, failed: set[str]) -> bool:
    return 0 < len(failed.intersection(targets.backends)) < len(targets.backends)
