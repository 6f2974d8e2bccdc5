"""After a probe of the API has timed out: is it the server, or does the wire lose packets, or only large ones?"""

import asyncio
import time
from functools import partial

from nodeagent.model.facts import ApiRound, ApiWire, Loss, Probe
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.api_targets import find_targets
from nodeagent.sources.probes.loss import total
from nodeagent.sources.probes.prober import ProbeKind, Prober
from nodeagent.sources.probes.wire_schedule import WireSchedule

SMALL_SEGMENT = 536
CONNECTS = 24  # to each server; the kernel there answers them, and the server never hears of them
PATIENT_CONNECTS, PATIENCE = 4, 3  # these come first, and wait so many timeouts
MAX_SERVERS = 3
PAIRS_TO_CONFIRM = 3  # a server that stalls at random must not pass for a blackhole
_LEAST_RETRANSMISSION = 0.2  # seconds; a request that took this much longer than its round trips may have lost a packet
_BEFORE_A_SECOND_SYN = 0.9


class ApiWireSource(Prober[ApiWire]):
    reads = ("api_address", "api_paths", "api_service", "kernel", "southbound", "tunnels")
    restartable = False

    def __init__(self, settings: Settings, board: Board, route: https.RouteLookup) -> None:
        super().__init__(settings, board, board.api_wire)
        self.deadline += PATIENCE * settings.probe_timeout
        self._route = route
        self._connect = ProbeKind("api_loss", "host", partial(https.connect, route=route))
        self._schedule = WireSchedule(settings.interval)
        self._troubled: ApiRound | None = None  # kept, as the retry that follows it may pass
        board.api_round.on_change(self._round_changed)
        board.way_out.on_change(self._gateway_changed)

    def _gateway_changed(self) -> None:
        way_out = self.board.way_out.value
        if way_out and any(hop.retried and hop.probe.ok for hop in way_out.next_hops):
            self._troubled = self.board.api_round.value
            self.wake()

    def _round_changed(self) -> None:
        if latest := _if_troubled(self.board.api_round.value):
            self._troubled = latest
            self.wake()

    async def measure(self) -> ApiWire:
        troubled, self._troubled = _if_troubled(self.board.api_round.value) or self._troubled, None
        if not self._schedule.is_due(time.monotonic(), has_trouble=bool(troubled), is_cut_off=self._is_cut_off()):
            return ApiWire()
        servers = find_targets(self.settings, self.board)[0].backends[:MAX_SERVERS]
        stalled = _stalled(troubled) if troubled else None
        runs, blackhole = await asyncio.gather(self._runs(*servers, stalled), self._compare_sizes(stalled))
        return self._noted({server: runs[server] for server in servers}, runs.get(stalled or ""), blackhole)

    def _is_cut_off(self) -> bool:
        peers = self.board.tunnels.value.peers if self.board.tunnels.value else ()
        return bool(peers) and not any(peer.answers and not peer.loss for peer in peers)

    def _noted(self, runs: dict[str, Loss], run_to_stalled: Loss | None, blackhole: Probe | None) -> ApiWire:
        before = self.board.api_wire.value or ApiWire()
        lasting = self._schedule.note(time.monotonic(), runs, size_matters=bool(blackhole or before.blackhole))
        if self._schedule.is_undecided:
            self.wake()
        loss = total(lasting.values()) if lasting else None
        return ApiWire(blackhole, SMALL_SEGMENT if blackhole else None, loss, tuple(lasting), runs, run_to_stalled)

    async def _runs(self, *targets: str | None) -> dict[str, Loss]:
        distinct = list(dict.fromkeys(filter(None, targets)))
        return dict(zip(distinct, await asyncio.gather(*map(self._run, distinct)), strict=True))

    async def _run(self, target: str) -> Loss:
        """A connection that opens late counts as lost, but shows that the server is there, behind a full queue."""
        timeout = self.settings.probe_timeout

        async def connect(number: int) -> Probe:
            await asyncio.sleep(0.4 * timeout * number / CONNECTS)
            return await self.once(self._connect, target, min(0.6 * timeout, _BEFORE_A_SECOND_SYN))

        if not await self._is_there(target):
            return Loss(CONNECTS, CONNECTS)
        lost = sum(not _was_answered(probe) for probe in await asyncio.gather(*map(connect, range(CONNECTS))))
        return Loss(CONNECTS, min(lost, CONNECTS - 1))  # one of the patient ones was answered

    async def _is_there(self, target: str) -> bool:
        patience = PATIENCE * self.settings.probe_timeout
        tries = [asyncio.ensure_future(self.once(self._connect, target, patience)) for _ in range(PATIENT_CONNECTS)]
        try:
            for attempt in asyncio.as_completed(tries):
                if _was_answered(await attempt):
                    return True
            return False
        finally:
            for task in tries:
                task.cancel()
            await asyncio.gather(*tries, return_exceptions=True)

    async def _compare_sizes(self, target: str | None) -> Probe | None:
        """A request that stalls with full-size segments, while those before and after it pass with small ones."""
        if target is None or not (await self._ask(target, SMALL_SEGMENT)).ok:
            return None
        before = self.board.api_wire.value or ApiWire()
        is_known = before.blackhole and not any(0 < run.lost < run.sent for run in before.all_runs)
        pairs = 1 if is_known else PAIRS_TO_CONFIRM
        full = await asyncio.gather(*(self._ask(target, None) for _ in range(pairs)))
        if not all(map(_timed_out_in_request, full)):
            return None
        small = await asyncio.gather(*(self._ask(target, SMALL_SEGMENT) for _ in range(pairs)))
        return full[0] if all(probe.ok for probe in small) else None

    async def _ask(self, target: str, segment: int | None) -> Probe:
        ask = partial(https.get_version, route=self._route, segment=segment)
        return await self.once(ProbeKind("api_mtu", "host", ask), target)


def _was_answered(probe: Probe) -> bool:
    return probe.ok or probe.rejected


def _timed_out_in_request(probe: Probe) -> bool:
    return probe.stalled and not probe.rejected


def _if_troubled(api_round: ApiRound | None) -> ApiRound | None:
    def may_have_lost(probe: Probe) -> bool:
        if not probe.ok:
            return probe.failed_phase in ("connect", "tls", "http") and not probe.rejected
        seconds = probe.seconds
        if seconds.get("connect", 0) > _BEFORE_A_SECOND_SYN:
            return True
        return seconds.get("tls", 0) + seconds.get("http", 0) > _LEAST_RETRANSMISSION + 4 * seconds.get("connect", 0)

    probes = (*api_round.vips, *api_round.beside_ovn) if api_round else ()
    return api_round if any(may_have_lost(probe) for probe in probes if probe.interface != "lo") else None


def _stalled(api_round: ApiRound) -> str | None:
    """The address at which to compare sizes. While another answers a full-size request, none is worth the load."""
    probes = api_round.beside_ovn or api_round.vips
    if any(probe.ok for probe in probes):
        return None
    return next((probe.target for probe in probes if _timed_out_in_request(probe) and probe.interface != "lo"), None)
