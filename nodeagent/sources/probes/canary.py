"""Asks the canary what a pod on this node can reach."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from nodeagent.canary import protocol
from nodeagent.canary.targets import is_outside
from nodeagent.model.addresses import split_host_port
from nodeagent.model.facts import Canary, CanaryPod, Probe
from nodeagent.model.facts.fact import current
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.api_schedule import has_failed
from nodeagent.sources.probes.attempt import probe_tcp
from nodeagent.sources.probes.canary_call import Answer, NoAnswer, answer_patience, call
from nodeagent.sources.probes.canary_pod import find_canary
from nodeagent.sources.probes.dns_meter import DnsMeter
from nodeagent.sources.probes.pacing import CanaryRounds
from nodeagent.sources.probes.prober import CannotProbe, NoTarget, NotYet, ProbeKind, Prober, confirm, together

_CALLS_FOR_A_NEW_ROUND = 3
_FROM_THE_HOST = ProbeKind("host_outside", "host", probe_tcp)


class CanarySource(Prober[Canary]):
    reads = ("canary_pod",)

    def __init__(self, settings: Settings, board: Board, route: https.RouteLookup) -> None:
        super().__init__(settings, board, board.canary)
        self._route = route
        self._timeout = min(settings.probe_timeout, protocol.MAX_TIMEOUT)
        visit = self._timeout + answer_patience(self._timeout) + protocol.PROBE_AT_MOST_EVERY
        self.deadline = 2 * visit + 5 * settings.probe_timeout  # with the host's own tries of what failed
        self._found: object = None
        self._rounds = CanaryRounds()
        self._dns = DnsMeter()
        self._silent: CanaryPod | None = None  # the last connection that it took got no answer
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
        first = await self._visit(pod, self._known_servers(), afresh=bool(known) or self._dns.is_undecided)
        # The daemon waits for its next beats, so that a DNS pod's restart does not count as lasting loss.
        if self.settings.one_shot and first.dns and self._dns.is_undecided:
            self.wake()
        seen = await confirm(first, lambda seen: _failures(seen) - known, partial(self._visit_again, known))
        if not seen.outside_fails:
            return seen
        return replace(seen, outside_from_host=await self.each(_FROM_THE_HOST, (each.target for each in seen.outside)))

    async def _visit_again(self, known: set[str], first: Canary) -> Canary:
        # The host may not have noticed yet that the API servers have just gone, so they are asked again.
        # If they have, the canary is told, and spares them its many tries.
        servers = await self._ask_servers() if "vip" in _failures(first) - known else ()
        second = await self._visit(first.pod, servers if _none_answers(servers) else self._known_servers(), afresh=True)
        if find_canary(self.settings, self.board) != first.pod:
            raise NoTarget(f"the canary {first.pod.key} is being replaced")
        return _confirmed(first, _with_servers(second, servers))

    def _known_servers(self) -> list[Probe]:
        paths = self.board.api_paths.value
        return paths.all if paths else []

    async def _ask_servers(self) -> Sequence[Probe]:
        paths = self.board.api_paths.value
        servers = paths.servers if paths else ()
        ask = partial(self.once, ProbeKind("api_server", "host", partial(https.get_version, route=self._route)))
        return await asyncio.gather(*(ask(server.target) for server in servers if server.ok))

    async def _visit(self, pod: CanaryPod, servers: Sequence[Probe], *, afresh: bool) -> Canary:
        """`afresh`: a round that was seen before will not do."""
        question = protocol.Question(self._timeout, api_down=_none_answers(servers))
        for _ in range(_CALLS_FOR_A_NEW_ROUND):
            if afresh:
                await asyncio.sleep(self._rounds.next_at - time.monotonic())
            asked = time.monotonic()
            calls = await together(call(address, question) for address in pod.addresses)
            reach = tuple(each.reach for each in calls)
            self.count("local_pod", len(reach), sum(not probe.ok for probe in reach))
            reply = max(calls, key=lambda each: (isinstance(each.reply, Answer), each.reach.ok)).reply
            if any(probe.ok for probe in reach):
                self._silent = pod if isinstance(reply, NoAnswer) and reply.silent else None
            if isinstance(reply, NoAnswer):
                why = f"the canary {pod.key} {reply.why}"
                return Canary(pod, reach, not_tried=why, silent=reply.silent, was_silent=self._silent == pod)
            if self._rounds.is_new(reply.round, asked, time.monotonic()):
                self._count_tries(reply)
                self._dns.note(reply.dns)
            elif afresh:
                continue
            return _with_servers(self._digest(pod, reach, reply), servers)
        raise CannotProbe(f"the canary {pod.key} keeps giving an old answer")

    def _count_tries(self, answer: Answer) -> None:
        self.count("pod_service_vip", answer.vip.tries, answer.vip.failures)
        for result in answer.outside:
            self.count("pod_outside", result.tries, result.failures)
        for result in answer.dns:
            self.count("pod_dns", result.tries, result.failures)
            if sample := result.sample:
                self.count("pod_dns", sample.sent, sample.lost + sample.errors)

    def _digest(self, pod: CanaryPod, reach: tuple[Probe, ...], answer: Answer) -> Canary:
        dns = tuple(result.probe("echo") for result in answer.dns)
        canary = Canary(pod, reach, answer.vip.probe("connect"), dns, dns_failures=self._dns.failures)
        outside = (result for result in answer.outside if is_outside(split_host_port(result.target)[0]))
        canary = replace(
            canary, outside_targets=answer.outside_targets, outside=tuple(r.probe("connect") for r in outside)
        )
        if not canary.dns_fails:
            return canary
        southbound = current(self.board.southbound.fact())
        no_backends = bool(southbound and southbound.lacks_dns(canary.dns))
        return replace(canary, dns_had_no_backends=no_backends, dns_refused=all(each.refused for each in answer.dns))


def _none_answers(servers: Sequence[Probe]) -> bool:
    return bool(servers) and all(map(has_failed, servers))


def _with_servers(canary: Canary, servers: Sequence[Probe]) -> Canary:
    """Notes beside a failure at the VIP how the servers answered the host then. They may recover at any moment."""
    if canary.vip is None or canary.vip.ok:
        return canary
    if _none_answers(servers):
        return replace(canary, api_was_down=True)
    stalled = tuple(server.target for server in servers if server.stalled and server.target != canary.vip.target)
    if stalled and canary.vip.stalled:
        return replace(canary, vip=replace(canary.vip, stalled_servers=stalled))
    return canary


def _failures(canary: Canary) -> set[str]:
    """Each with its circumstances, so that a failure which outlasts them is confirmed anew."""
    failures = {probe.target for probe in canary.reach if not probe.ok}
    if canary.vip and has_failed(canary.vip):
        failures.add("api" if canary.api_was_down else "vip")
    if canary.dns_fails:
        failures.add("dns servers" if canary.dns_had_no_backends or canary.dns_refused else "dns")
    if any(each.error for each in canary.dns_failures):
        failures.add("dns errors")
    if canary.outside_fails:
        failures.add("outside")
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
    if "dns errors" in new:
        second = replace(second, dns_failures=first.dns_failures)
    if "outside" in new:
        second = replace(second, outside=first.outside)
    return second
