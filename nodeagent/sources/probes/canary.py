"""Asks the canary what a pod on this node can reach."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from nodeagent.canary import protocol
from nodeagent.model.facts import Canary, CanaryPod, Probe
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.canary_call import Answer, NoAnswer, answer_patience, call
from nodeagent.sources.probes.canary_pod import find_canary
from nodeagent.sources.probes.prober import CannotProbe, NoTarget, NotYet, ProbeKind, Prober

_PAST_CONNECT = ("tls", "http")
_CALLS_FOR_A_NEW_ROUND = 3


class CanarySource(Prober[Canary]):
    reads = ("canary_pod",)

    def __init__(self, settings: Settings, board: Board, route: https.RouteLookup) -> None:
        super().__init__(settings, board, board.canary)
        self._route = route
        self._timeout = min(settings.probe_timeout, protocol.MAX_TIMEOUT)
        visit = self._timeout + answer_patience(self._timeout) + protocol.PROBE_AT_MOST_EVERY
        self.deadline = 2 * visit + 3 * settings.probe_timeout  # with a request to the API servers between them
        self._found: object = None
        self._round: int | None = None
        self._next_round_at = 0.0
        self._frozen: CanaryPod | None = None
        board.pods.on_change(self._reconsider)
        board.switch.on_change(self._reconsider)
        if not settings.one_shot:
            board.kernel.on_change(self._kernel_changed)
            board.api_paths.on_change(self._servers_changed)
            board.southbound.on_change(self._servers_changed)

    def _reconsider(self) -> None:
        before = self._found
        try:
            self._found = find_canary(self.settings, self.board)
        except (NotYet, NoTarget, CannotProbe) as why:
            self._found = repr(why)
        if self._found != before:
            self.wake(afresh=True)

    def _servers_changed(self) -> None:
        if (last := self.board.canary.value) and _failures(last):
            self.wake()

    def _kernel_changed(self) -> None:
        self.wake(afresh=True)

    async def measure(self) -> Canary:
        pod = self._found = find_canary(self.settings, self.board)
        last = self.board.canary.value
        known = _failures(last) if last and last.pod == pod else set()
        first = await self._visit(pod, self._known_servers(), afresh=bool(known))
        if _failures(first) <= known:
            return first
        # The host may not have noticed yet that the API servers have just gone, so they are asked again.
        # If they have, the canary is told, and spares them its many tries.
        servers = await self._ask_servers() if "vip" in _failures(first) - known else ()
        second = await self._visit(pod, servers if _none_answers(servers) else self._known_servers(), afresh=True)
        if find_canary(self.settings, self.board) != pod:
            raise NoTarget(f"the canary {pod.key} is being replaced")
        return _confirmed(first, _blame_servers(second, servers))

    def _known_servers(self) -> list[Probe]:
        paths = self.board.api_paths.value
        return paths.all if paths else []

    async def _ask_servers(self) -> Sequence[Probe]:
        async def ask_version(target: str, timeout: float) -> Probe:
            return (await https.get(target, "/version", timeout, self._route)).probe

        paths = self.board.api_paths.value
        servers = (paths.direct, *paths.backends) if paths else ()
        ask = partial(self.once, ProbeKind("api_server", "host", ask_version))
        return await asyncio.gather(*(ask(server.target) for server in servers if server and server.ok))

    async def _visit(self, pod: CanaryPod, servers: Sequence[Probe], *, afresh: bool) -> Canary:
        """`afresh`: a round that was seen before will not do."""
        question = protocol.Question(self._timeout, api_down=_none_answers(servers))
        for _ in range(_CALLS_FOR_A_NEW_ROUND):
            if afresh:
                await asyncio.sleep(self._next_round_at - time.monotonic())
            asked = time.monotonic()
            calls = await asyncio.gather(*(call(address, question) for address in pod.addresses))
            reach = tuple(each.reach for each in calls)
            self.count("local_pod", len(reach), sum(not probe.ok for probe in reach))
            reply = max(calls, key=lambda each: (isinstance(each.reply, Answer), each.reach.ok)).reply
            self._note_whether_frozen(pod, reach, reply)
            if isinstance(reply, NoAnswer):
                return Canary(pod, reach, not_tried=f"the canary {pod.key} {reply.why}", silent=reply.silent)
            if reply.round != self._round:
                self._round, self._next_round_at = reply.round, asked + protocol.PROBE_AT_MOST_EVERY + 0.02
                self._count_tries(reply)
            elif afresh:
                self._next_round_at = time.monotonic() + protocol.PROBE_AT_MOST_EVERY / 2
                continue
            return _blame_servers(self._digest(pod, reach, reply), servers)
        raise CannotProbe(f"the canary {pod.key} keeps giving an old answer")

    def _note_whether_frozen(self, pod: CanaryPod, reach: Sequence[Probe], reply: Answer | NoAnswer) -> None:
        """The kernel takes connections for a frozen process until its queue is full. Then they time out."""
        if any(probe.ok for probe in reach):
            self._frozen = pod if isinstance(reply, NoAnswer) and reply.silent else None
        elif self._frozen == pod:
            raise CannotProbe(f"the canary {pod.key} stopped answering, and now takes no connection", "delete that pod")

    def _count_tries(self, answer: Answer) -> None:
        self.count("pod_service_vip", answer.vip.tries, answer.vip.failures)
        for result in answer.dns:
            self.count("pod_dns", result.tries, result.failures)

    def _digest(self, pod: CanaryPod, reach: tuple[Probe, ...], answer: Answer) -> Canary:
        canary = Canary(pod, reach, answer.vip.probe("connect"), tuple(result.probe("echo") for result in answer.dns))
        if not canary.dns_fails:
            return canary
        southbound = self.board.southbound.fact()
        no_backends = bool(southbound.value and not southbound.problem and southbound.value.lacks_dns(canary.dns))
        return replace(canary, dns_had_no_backends=no_backends, dns_refused=all(each.refused for each in answer.dns))


def _none_answers(servers: Sequence[Probe]) -> bool:
    return bool(servers) and not any(server.ok for server in servers)


def _blame_servers(canary: Canary, servers: Sequence[Probe]) -> Canary:
    """While only some servers take a connection and then fail, a VIP that does the same has led to one of them."""
    if canary.vip is None or canary.vip.ok:
        return canary
    if _none_answers(servers):
        return replace(canary, api_was_down=True)
    stalled = any(server.failed_phase in _PAST_CONNECT and server.target != canary.vip.target for server in servers)
    if stalled and canary.vip.failed_phase in _PAST_CONNECT:
        passed = replace(canary.vip, failed_phase=None, detail="connected, to a server that did not answer")
        return replace(canary, vip=passed)
    return canary


def _failures(canary: Canary) -> set[str]:
    """Each with whose it is, so that a failure which outlasts its excuse is confirmed anew."""
    failures = {probe.target for probe in canary.reach if not probe.ok}
    if canary.vip and not canary.vip.ok:
        failures.add("api" if canary.api_was_down else "vip")
    if canary.dns_fails:
        failures.add("dns servers" if canary.dns_had_no_backends or canary.dns_refused else "dns")
    return failures


def _confirmed(first: Canary, second: Canary) -> Canary:
    """The second visit, without the failures that the first did not show. The next round confirms those."""
    new = _failures(second) - _failures(first)
    if new & {probe.target for probe in second.reach} or (new and first.vip is None):
        raise NotYet
    if "vip" in new:
        second = replace(second, vip=first.vip, api_was_down=first.api_was_down)
    if "dns" in new or (second.dns_fails and not first.dns_fails):
        refused, no_backends = first.dns_refused, first.dns_had_no_backends
        second = replace(second, dns=first.dns, dns_refused=refused, dns_had_no_backends=no_backends)
    return second
