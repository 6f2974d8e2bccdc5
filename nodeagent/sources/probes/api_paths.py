"""Probes of the service VIP, the API's own address and the servers behind the VIP."""

import asyncio
import time
from functools import partial

from msgspec.structs import replace

from nodeagent.model.facts import ApiPaths, ApiRound, Probe
from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.api_rounds import Rounds
from nodeagent.sources.probes.api_schedule import Plan, Schedule
from nodeagent.sources.probes.api_targets import Targets, find_targets
from nodeagent.sources.probes.prober import ProbeKind, Prober, confirm

RETRIES = 2  # the first may show a further failure
# Of the timeout, for an address that is known to be silent: at 1 s the kernel would send a second SYN.
_PATIENCE_WITH_THE_SILENT = 0.9


class ApiPathSource(Prober[ApiPaths]):
    rest = 0.1

    def __init__(self, settings: Settings, board: Board, route: https.RouteLookup) -> None:
        super().__init__(settings, board, board.api_paths)
        self.slots += (board.api_round,)
        self._route = route
        self._targets: Targets | None = None
        self._probes: dict[str, Probe] = {}
        self._schedule = Schedule(settings.interval)
        self._must_ask_all = True
        board.kernel.on_change(self._kernel_changed)
        for slot in (board.api_address, board.api_service, board.southbound):
            slot.on_change(self._reconsider)

    def wake(self, *, afresh: bool = False) -> None:
        self._must_ask_all |= afresh
        super().wake(afresh=afresh)

    def _kernel_changed(self) -> None:
        if self.settings.one_shot:
            self._reconsider()
        elif self._targets:
            super().wake(afresh=True)

    def _reconsider(self) -> None:
        if self._targets and self._targets != find_targets(self.settings, self.board)[0]:
            super().wake(afresh=True)

    async def measure(self) -> ApiPaths:
        if self._targets is None:
            await self._learn_the_vip()
        targets = self._targets = find_targets(self.settings, self.board)[0]
        probes = self._probes = await self._compare(targets)
        return ApiPaths(
            vips=tuple(probes[target] for target in targets.vips),
            vip_origin=find_targets(self.settings, self.board)[1],
            direct=probes[targets.direct] if targets.direct else None,
            backends=tuple(probes[target] for target in targets.backends),
        )

    async def _learn_the_vip(self) -> None:
        """The default VIP is only OpenShift's, so the node and the API get a moment to name their own."""
        board, moment = self.board, self.settings.probe_timeout / 2
        await until(lambda: board.kernel.settled, moment)
        if board.api_address.value:
            await until(lambda: board.api_service.settled or find_targets(self.settings, board)[1] != "default", moment)

    async def _compare(self, targets: Targets) -> dict[str, Probe]:
        known = {target: probe for target, probe in self._probes.items() if target in targets.all}
        if must_ask_all := self._must_ask_all:
            plan = Plan(frozenset(), frozenset(targets.all))
        else:
            plan = self._schedule.next_plan(time.monotonic(), targets, known)
        first = await self._round(Rounds(targets, known, plan))
        rounds = await confirm(first, lambda rounds: not rounds.is_confirmed, self._round, RETRIES)
        self._must_ask_all &= not must_ask_all
        return rounds.results

    async def _round(self, rounds: Rounds) -> Rounds:
        targets, plan = rounds.targets, rounds.plan
        chosen = [target for target in targets.all if target in plan.connects | plan.requests]
        probes = dict(zip(chosen, await asyncio.gather(*(self._probe(rounds, t) for t in chosen)), strict=True))
        if plan.requests == set(targets.all):
            self._schedule.asked_all(time.monotonic())
        rounds.note(probes)
        # So that the closer tests of other sources run beside the retry, and are done when it is.
        told = [replace(probe, seconds=probes[t].seconds if t in probes else {}) for t, probe in rounds.latest.items()]
        vips = tuple(probe for probe in told if probe.target in targets.vips)
        self.board.api_round.set(ApiRound(vips, tuple(p for p in told if p not in vips)), valid_for=None)
        return rounds

    async def _probe(self, rounds: Rounds, target: str) -> Probe:
        only_connects, before = target in rounds.plan.connects, rounds.latest.get(target)
        send = https.connect if only_connects else https.get_version
        attempt = partial(send, route=self._route, turn=rounds.number, tries=rounds.tries(target))
        is_known_silent = only_connects and not rounds.number and before and before.failed_phase == "connect"
        timeout = self.settings.probe_timeout * (_PATIENCE_WITH_THE_SILENT if is_known_silent else 1)
        name = "service_vip" if target in rounds.targets.vips else "api_server"
        return await self.once(ProbeKind(name, "host", attempt), target, timeout)
