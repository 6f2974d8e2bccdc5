"""Probes of the service VIP, the API's own address and the servers behind the VIP."""

import asyncio

from msgspec.structs import replace

from nodeagent.model.facts import ApiPaths, ApiRound, Probe
from nodeagent.model.topology import without_wrong_guesses
from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.api_schedule import Plan, Schedule, is_stalled
from nodeagent.sources.probes.api_targets import Targets, find_targets
from nodeagent.sources.probes.prober import ProbeKind, Prober

ROUNDS = 3
# The VIP picks a server at random, so with some of them dead a few failures say nothing about this node.
# Only the connect is tried so often. As many handshakes from each node would swamp the servers that are left.
TRIES_PAST_DEAD_BACKENDS = 16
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

        A new failure counts only if the next round shows it too. One that is known needs no second round.
        """
        everything = frozenset(targets.all)
        counted = {target: probe for target, probe in self._probes.items() if target in everything}
        must_ask_all = self._must_ask_all
        if must_ask_all:
            plan = Plan(frozenset(), everything)
        elif counted.keys() != everything:  # every node learns of a new server at the same moment
            plan = Plan(everything, frozenset())
        else:
            plan = self._schedule.next_plan(targets, counted)
        before = dict(counted)
        for turn in range(ROUNDS):
            shaky = _partly_dead(targets, _failed(before))
            now = await self._round(targets, plan, before, turn, shaky)
            if plan.requests == everything:
                self._schedule.asked_all()
            failed = _failed(now)
            doubtful = failed - _failed(before)
            if not shaky and _partly_dead(targets, failed):
                doubtful |= failed.intersection(targets.vips)  # it may only have led to a dead server
            counted |= {target: probe for target, probe in now.items() if target not in doubtful}
            # An address that fails, or recovers before the others, is compared with all of them.
            changed = doubtful | (_failed(before) - failed if failed and not turn else set())
            if not changed:
                break
            concerns_requests = any(is_stalled(now[t]) or is_stalled(before.get(t)) for t in changed)
            requests = everything if concerns_requests else plan.requests & doubtful
            plan, before = Plan(everything - requests, requests), now
        self._must_ask_all &= not must_ask_all
        return now | counted

    async def _round(
        self, targets: Targets, plan: Plan, before: dict[str, Probe], turn: int, shaky: bool
    ) -> dict[str, Probe]:
        """Every target's state. One that the plan leaves out keeps its last."""
        chosen = [target for target in targets.all if target in plan.knocks | plan.requests]
        attempts = (self._probe(targets, target, plan, before.get(target), turn, shaky) for target in chosen)
        probes = dict(zip(chosen, await asyncio.gather(*attempts), strict=True))
        now = before | {t: _after_knock(p, before.get(t)) if t in plan.knocks else p for t, p in probes.items()}
        now = _blame_stalled_backends(targets, now)
        # So that the closer tests of other sources run beside the retry, and are done when it is.
        told = [replace(probe, seconds=probes[t].seconds if t in probes else {}) for t, probe in now.items()]
        vips = tuple(probe for probe in told if probe.target in targets.vips)
        self.board.api_round.set(ApiRound(vips, tuple(p for p in told if p not in vips)), valid_for=None)
        return now

    async def _probe(
        self, targets: Targets, target: str, plan: Plan, before: Probe | None, turn: int, shaky: bool
    ) -> Probe:
        is_vip = target in targets.vips
        tries = TRIES_PAST_DEAD_BACKENDS if shaky and is_vip else 1

        async def attempt(target: str, timeout: float) -> Probe:
            if target in plan.knocks:
                return await https.knock(target, timeout, self._route, turn, tries)
            return (await https.get(target, "/version", timeout, self._route, turn, tries)).probe

        is_known_silent = not turn and target in plan.knocks and before and before.failed_phase == "connect"
        timeout = self.settings.probe_timeout * (_PATIENCE_WITH_THE_SILENT if is_known_silent else 1)
        return await self.once(ProbeKind("service_vip" if is_vip else "api_server", "host", attempt), target, timeout)


def _failed(probes: dict[str, Probe]) -> set[str]:
    return {target for target, probe in probes.items() if not probe.ok}


def _after_knock(knock: Probe, before: Probe | None) -> Probe:
    """A knock that is answered says less than the last request did, and one that fails as before says nothing new."""
    if before is None or before.interface != knock.interface:
        return knock
    if knock.ok and (before.ok or is_stalled(before)):
        return replace(before, seconds=before.seconds | knock.seconds)
    return before if (knock.failed_phase, knock.rejected) == (before.failed_phase, before.rejected) else knock


def _blame_stalled_backends(targets: Targets, probes: dict[str, Probe]) -> dict[str, Probe]:
    """While only some servers take a connection and then fail, a VIP that does the same has led to one of them."""
    if not any(is_stalled(probes[target]) for target in targets.backends) or not _partly_dead(targets, _failed(probes)):
        return probes
    excused = {"failed_phase": None, "detail": "connected, to a server that did not answer", "rejected": False}
    return probes | {vip: replace(probes[vip], **excused) for vip in targets.vips if is_stalled(probes[vip])}


def _partly_dead(targets: Targets, failed: set[str]) -> bool:
    return 0 < len(failed.intersection(targets.backends)) < len(targets.backends)
