"""Probes of the service VIP, the API's own address and the servers behind the VIP."""

import asyncio
import time
from functools import partial

from msgspec.structs import replace

from nodeagent.model.facts import ApiPaths, ApiRound, Probe
from nodeagent.model.topology import without_wrong_guesses
from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.api_targets import Targets, find_targets
from nodeagent.sources.probes.prober import ProbeKind, Prober

ROUNDS = 3
# While all is well, only the VIP gets a TLS handshake in each interval. The rest get one in so many.
ROUND_BEAT = 6
# The VIP picks a server at random, so with some of them dead a few failures say nothing about this node.
# Only the connect is tried so often. As many handshakes from each node would swamp the servers that are left.
TRIES_PAST_DEAD_BACKENDS = 16
_PAST_CONNECT = ("tls", "http")


class ApiPathSource(Prober[ApiPaths]):
    rest = 0.1

    def __init__(self, settings: Settings, board: Board, route: https.RouteLookup) -> None:
        super().__init__(settings, board, board.api_paths)
        self.slots += (board.api_round,)
        self._route = route
        self._targets: Targets | None = None
        self._probes: dict[str, Probe] = {}
        self._round_due = 0.0
        board.kernel.on_change(self._kernel_changed)
        for slot in (board.api_address, board.api_service, board.southbound):
            slot.on_change(self._reconsider)

    def refresh(self) -> None:
        self._round_due = 0.0
        super().refresh()

    def _kernel_changed(self) -> None:
        if self.settings.one_shot:
            self._reconsider()
        elif self._targets:
            super().refresh()

    def _reconsider(self) -> None:
        if self._targets and self._targets != find_targets(self.settings, self.board)[0]:
            self.refresh()

    async def measure(self) -> ApiPaths:
        if self._targets is None:
            await self._learn_the_vip()
        targets = self._targets = find_targets(self.settings, self.board)[0]
        probes = self._probes = await self._compare(targets)
        paths = ApiPaths(
            vips=tuple(probes[target] for target in targets.vips),
            vip_origin=find_targets(self.settings, self.board)[1],
            direct=probes[targets.direct] if targets.direct else None,
            backends=tuple(probes[target] for target in targets.backends),
        )
        return without_wrong_guesses(paths)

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
        all_was_well = self._probes.keys() == set(targets.all) and all(probe.ok for probe in self._probes.values())
        glance = all_was_well and time.monotonic() < self._round_due
        counted = dict(self._probes) if glance else {}
        failed_before: set[str] = set()
        for turn in range(ROUNDS):
            shaky = _partly_dead(targets, failed_before)
            probes = await (self._glance(targets) if glance and not turn else self._round(targets, turn, shaky))
            self._tell_other_sources(targets, probes)
            failed = {probe.target for probe in probes if not probe.ok}
            counted |= {probe.target: probe for probe in probes if probe.ok or probe.target in failed_before}
            vip_may_be_unlucky = not shaky and _partly_dead(targets, failed) and not failed.isdisjoint(targets.vips)
            if failed <= failed_before and not vip_may_be_unlucky:
                break
            failed_before = failed
        return counted

    def _tell_other_sources(self, targets: Targets, probes: list[Probe]) -> None:
        """So that their closer tests run beside the retry, and are done when it is."""
        vips = tuple(probe for probe in probes if probe.target in targets.vips)
        self.board.api_round.set(ApiRound(vips, tuple(p for p in probes if p not in vips)), valid_for=None)

    async def _glance(self, targets: Targets) -> list[Probe]:
        knock = ProbeKind("api_server", "host", partial(https.knock, route=self._route))
        knocks = [self.once(knock, targets.direct)] if targets.direct else []
        probes = await asyncio.gather(*(self._probe(targets, vip, 0, shaky=False) for vip in targets.vips), *knocks)
        # A knock that is answered says less than the last full probe did.
        return [probe for probe in probes if probe.target in targets.vips or not probe.ok]

    async def _round(self, targets: Targets, turn: int, shaky: bool) -> list[Probe]:
        probes = await asyncio.gather(*(self._probe(targets, target, turn, shaky) for target in targets.all))
        self._round_due = time.monotonic() + (ROUND_BEAT - 0.5) * self.settings.interval
        return _blame_stalled_backends(targets, probes)

    async def _probe(self, targets: Targets, target: str, turn: int, shaky: bool) -> Probe:
        is_vip = target in targets.vips
        tries = TRIES_PAST_DEAD_BACKENDS if shaky and is_vip else 1

        async def ask_version(target: str, timeout: float) -> Probe:
            return (await https.get(target, "/version", timeout, self._route, turn, tries)).probe

        return await self.once(ProbeKind("service_vip" if is_vip else "api_server", "host", ask_version), target)


def _blame_stalled_backends(targets: Targets, probes: list[Probe]) -> list[Probe]:
    """While only some servers take a connection and then fail, a VIP that does the same has led to one of them."""
    stalled = {probe.target for probe in probes if probe.failed_phase in _PAST_CONNECT}
    if stalled.isdisjoint(targets.backends) or not _partly_dead(targets, {p.target for p in probes if not p.ok}):
        return probes
    return [
        replace(probe, failed_phase=None, detail="connected, to a server that did not answer")
        if probe.target in stalled and probe.target in targets.vips
        else probe
        for probe in probes
    ]


def _partly_dead(targets: Targets, failed: set[str]) -> bool:
    return 0 < len(failed.intersection(targets.backends)) < len(targets.backends)
