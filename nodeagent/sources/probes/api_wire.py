"""After a probe of the API has timed out: is it the server, or does the wire lose packets, or only large ones?"""

import asyncio
import time
from collections import defaultdict
from functools import partial

from nodeagent.model.facts import ApiRound, ApiWire, Loss, Probe
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.api_targets import find_targets
from nodeagent.sources.probes.loss import LossMeter
from nodeagent.sources.probes.prober import ProbeKind, Prober

SMALL_SEGMENT = 536
KNOCKS = 24  # at each server; the kernel there answers them, and the server never hears of them
PATIENT_KNOCKS, PATIENCE = 4, 3  # these come first, and wait so many timeouts
MAX_SERVERS = 3
PAIRS_TO_CONFIRM = 3  # a server that stalls at random must not pass for a blackhole
BEATS_AFTER_NOTHING_FOUND = 60  # a control plane that is down gets no further load
BEATS_WHILE_CUT_OFF = 2  # with the peers silent too, this node's link may be throttled
_LEAST_RETRANSMISSION = 0.2  # seconds; a request that took this much longer than its round trips may have lost a packet
_STRAY_LOSSES = 2  # of the knocks; with more, a request may stall by chance
_BEFORE_A_SECOND_SYN = 0.9


class ApiWireSource(Prober[ApiWire]):
    reads = ("api_address", "api_paths", "api_service", "kernel", "southbound", "tunnels")
    restartable = False

    def __init__(self, settings: Settings, board: Board, route: https.RouteLookup) -> None:
        super().__init__(settings, board, board.api_wire)
        self.deadline += PATIENCE * settings.probe_timeout
        self._route = route
        self._meters: dict[str, LossMeter] = defaultdict(LossMeter)
        self._doubtful: ApiRound | None = None  # kept, as the retry that follows it may pass
        self._rest_began: float | None = None
        self._found_silence = False  # in the run before that rest
        board.api_round.on_change(self._round_changed)
        board.way_out.on_change(self._gateway_changed)

    def _gateway_changed(self) -> None:
        way_out = self.board.way_out.value
        if way_out and any(hop.retried and hop.probe.ok for hop in way_out.next_hops):
            self._doubtful = self.board.api_round.value
            self.wake()

    def _round_changed(self) -> None:
        if (latest := self.board.api_round.value) and _is_doubtful(latest):
            self._doubtful = latest
            self.wake()

    async def measure(self) -> ApiWire:
        latest, doubtful, self._doubtful = self.board.api_round.value, self._doubtful, None
        doubtful = latest if latest and _is_doubtful(latest) else doubtful
        is_following = any(meter.is_undecided or meter.loss for meter in self._meters.values())
        if not doubtful:
            self._rest_began = None
        if not is_following and (not doubtful or self._is_resting()):
            return ApiWire()
        stalled = _stalled(doubtful) if doubtful else None
        servers = find_targets(self.settings, self.board)[0].backends[:MAX_SERVERS]
        # A load balancer's dead backend looks like loss, so knocks there only vouch for a blackhole.
        knocked = list(dict.fromkeys((*servers, *filter(None, [stalled]))))
        lost, blackhole = await asyncio.gather(asyncio.gather(*map(self._knocks_lost, knocked)), self._sizes(stalled))
        self._meters = defaultdict(LossMeter, {server: self._meters[server] for server in servers})
        for server, count in zip(servers, lost, strict=False):
            self._meters[server].note(KNOCKS, count)
        counts = zip(servers, lost, strict=False)
        answering = tuple(server for server, count in counts if count < KNOCKS or self._meters[server].loss)
        losses = [self._meters[server].loss for server in answering]
        if answering and all(losses):
            if any(self._meters[server].is_undecided for server in answering):
                self.wake()
            sent, missed = (sum(getattr(loss, part) for loss in losses) for part in ("sent", "lost"))
            return ApiWire(loss=Loss(sent, missed), lossy_servers=answering)
        if blackhole and not any(_STRAY_LOSSES < count < KNOCKS for count in lost):
            return ApiWire(blackhole, SMALL_SEGMENT)
        if answering and all(self._meters[s].is_undecided or self._meters[s].loss for s in answering):
            self.wake()
        else:
            self._meters.clear()
            known = self.board.api_wire.value
            # A throttled link passes nothing for a while, so one silent run after a lossy one proves no outage.
            may_be_throttled = is_following and not answering
            if not may_be_throttled and not blackhole and not (known and known.blackhole):
                self._rest_began = time.monotonic()
                self._found_silence = bool(servers) and not answering
        return ApiWire()

    def _is_resting(self) -> bool:
        if self._rest_began is None:
            return False
        peers = self.board.tunnels.value.peers if self.board.tunnels.value else ()
        is_cut_off = bool(peers) and not any(peer.small.ok and not peer.loss for peer in peers)
        beats = BEATS_WHILE_CUT_OFF if self._found_silence and is_cut_off else BEATS_AFTER_NOTHING_FOUND
        return time.monotonic() < self._rest_began + beats * self.settings.interval

    async def _knocks_lost(self, target: str) -> int:
        """One that is answered late counts as lost, but shows that the server is there, behind a full queue."""
        kind, timeout = (
            ProbeKind("api_loss", "host", partial(https.knock, route=self._route)),
            self.settings.probe_timeout,
        )
        in_time = min(0.6 * timeout, _BEFORE_A_SECOND_SYN)

        async def knock(number: int) -> Probe:
            await asyncio.sleep(0.4 * timeout * number / KNOCKS)
            return await self.once(kind, target, in_time)

        if not await self._is_there(kind, target):
            return KNOCKS
        lost = sum(not _was_answered(probe) for probe in await asyncio.gather(*map(knock, range(KNOCKS))))
        return min(lost, KNOCKS - 1)

    async def _is_there(self, kind: ProbeKind, target: str) -> bool:
        patience = PATIENCE * self.settings.probe_timeout
        knocks = [asyncio.ensure_future(self.once(kind, target, patience)) for _ in range(PATIENT_KNOCKS)]
        try:
            for knock in asyncio.as_completed(knocks):
                if _was_answered(await knock):
                    return True
            return False
        finally:
            for task in knocks:
                task.cancel()
            await asyncio.gather(*knocks, return_exceptions=True)

    async def _sizes(self, target: str | None) -> Probe | None:
        """A request that stalls with full-size segments, while those before and after it pass with small ones."""
        if target is None or not (await self._ask(target, SMALL_SEGMENT)).ok:
            return None
        known = self.board.api_wire.value
        pairs = 1 if known and known.blackhole else PAIRS_TO_CONFIRM
        full = await asyncio.gather(*(self._ask(target, None) for _ in range(pairs)))
        if not all(map(_is_stall, full)):
            return None
        small = await asyncio.gather(*(self._ask(target, SMALL_SEGMENT) for _ in range(pairs)))
        return full[0] if all(probe.ok for probe in small) else None

    async def _ask(self, target: str, segment: int | None) -> Probe:
        async def ask_version(target: str, timeout: float) -> Probe:
            return (await https.get(target, "/version", timeout, self._route, segment=segment)).probe

        return await self.once(ProbeKind("api_mtu", "host", ask_version), target)


def _was_answered(probe: Probe) -> bool:
    return probe.ok or probe.rejected


def _is_stall(probe: Probe) -> bool:
    return probe.failed_phase in ("tls", "http") and not probe.rejected


def _is_doubtful(api_round: ApiRound) -> bool:
    def may_have_lost(probe: Probe) -> bool:
        if not probe.ok:
            return probe.failed_phase in ("connect", "tls", "http") and not probe.rejected
        seconds = probe.seconds
        if seconds.get("connect", 0) > _BEFORE_A_SECOND_SYN:
            return True
        return seconds.get("tls", 0) + seconds.get("http", 0) > _LEAST_RETRANSMISSION + 4 * seconds.get("connect", 0)

    return any(may_have_lost(probe) for probe in (*api_round.vips, *api_round.beside_ovn) if probe.interface != "lo")


def _stalled(api_round: ApiRound) -> str | None:
    """While another of the API's addresses answers, a narrow way to one is not this node's fault."""
    probes = api_round.beside_ovn or api_round.vips
    if any(probe.ok for probe in probes):
        return None
    return next((probe.target for probe in probes if _is_stall(probe) and probe.interface != "lo"), None)
