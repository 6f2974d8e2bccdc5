"""Traces the packet of each probe that fails. On a slow beat, also local pods' where no probe goes."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from nodeagent.errors import InputError
from nodeagent.model.addresses import split_host_port
from nodeagent.model.facts import INTEGRATION_BRIDGE, ProbeTrace, Trace, TracedProbe
from nodeagent.model.text import duration
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.trace.gate import TooManyTraces
from nodeagent.sources.trace.subjects import Wanted, Way, failed_packets, stand_in_packets, unprobed_ways
from nodeagent.sources.trace.tracer import DEADLINE, Tracer
from nodeagent.trace.request import Request
from nodeagent.trace.telling import untraced

# In intervals.
AGAIN_WHILE_FAILING = 2
STAND_IN_BEAT = 12
_FOR_EACH_NETWORK = 3  # so that many networks lengthen the beat, and cost no more
# In seconds.
_LASTING = 60.0  # a new network's rows come one by one, and no probe confirms a drop there
AT_MOST_EVERY = 3.0
AFTER_A_LOOP = 20.0  # such a trace is by far the longest
_BEFORE_CONFIRMING = 0.3
LONGEST_WAIT = 15.0  # for the gate. A probe's finding is held back meanwhile, so beyond that it goes without its trace
_WAYS_OF_A_ONE_SHOT = 5
_KEPT_FOR_NEW_FAILURES = 0.5  # of the allowance, which repeated traces may not use


class _Result(NamedTuple):
    trace: Trace
    made_at: float
    passing_since: float | None = None  # later traces no longer find the drop
    dropped_since: float | None = None


class TraceSource(PollingSource):
    reads = ("networks", "pods")

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.traces)
        self.deadline = 2 * DEADLINE
        self.tracer = Tracer(settings, board)
        self._results: dict[Wanted, _Result | None] = {}
        self._stand_in: _Result | None = None
        self._unprobed: dict[Way, _Result] = {}
        # How far the stand-in's round had come when the gate stopped it.
        self._tried: dict[Request, Trace] = {}
        self._confirming = False
        self._suspect = False
        for slot in (board.api_paths, board.local_pod, board.canary, board.tunnels):
            slot.on_change(self._probes_changed)
        for other in (board.kernel, board.switch, board.vswitchd):
            other.on_change(self._node_changed)

    def wake(self, *, afresh: bool = False) -> None:
        self._suspect = True
        super().wake()

    def _probes_changed(self) -> None:
        """Posts at once, so that no report has a trace of a probe that passes, or misses that one is under way."""
        wanted = failed_packets(self.board)
        if wanted != list(self._results):
            self._results = {each: self._results.get(each) for each in wanted}
            if self.board.traces.problem is None:
                self._post()
        super().wake()

    def _node_changed(self) -> None:
        if self._stand_in is None or self.board.traces.problem or not self._vswitchd_answers():
            super().wake()

    def _vswitchd_answers(self) -> bool:
        daemon = self.board.vswitchd
        return daemon.problem is None and daemon.value is not None and daemon.value.state == "answering"

    async def look(self) -> None:
        board, vswitchd = self.board, self.board.vswitchd.fact()
        if not (board.vswitchd.settled and board.kernel.settled):
            return
        if not self._vswitchd_answers():
            self._results, self._stand_in = dict.fromkeys(self._results), None
            self._unprobed = {}
            if vswitchd.absent:
                board.traces.mark_absent(str(vswitchd.problem), vswitchd.hint)
            else:
                board.traces.fail(vswitchd.problem or "ovs-vswitchd does not answer", vswitchd.hint)
            return
        suspect, self._suspect = self._suspect, False
        self.period = self.settings.interval
        try:
            for wanted in [wanted for wanted, result in self._results.items() if result is None]:
                self._keep(wanted, await self._trace(wanted.request))
            await self._stand_in_for_the_canary(suspect)
            due = {each: last.made_at for each, last in self._results.items() if last and self._is_due(last, suspect)}
            for wanted in sorted(due, key=due.__getitem__):
                self._keep(wanted, await self._trace(wanted.request, _KEPT_FOR_NEW_FAILURES))
        except TooManyTraces as refusal:
            self.period = min(1.0, self.period)
            self._suspect |= suspect
            if refusal.wait > LONGEST_WAIT:
                for wanted in [wanted for wanted, result in self._results.items() if result is None]:
                    self._keep(wanted, _put_off(wanted.request, refusal))
        else:
            with suppress(TooManyTraces):
                await self._follow_unprobed_ways()
        self._post()

    def _is_due(self, result: _Result | None, suspect: bool, intervals: int = AGAIN_WHILE_FAILING) -> bool:
        if result is None:
            return True
        age = time.monotonic() - result.made_at
        if age < (AFTER_A_LOOP if result.trace.ending == "loop" else AT_MOST_EVERY):
            return False
        return suspect or age >= (intervals - 0.5) * self.settings.interval

    def _keep(self, wanted: Wanted, trace: Trace) -> None:
        """A drop that is gone is kept until its probe has had time to pass, which would else be left with no cause."""
        if wanted not in self._results:
            return
        before, now = self._results[wanted], time.monotonic()
        self._results[wanted] = _Result(trace, now)
        if before and before.trace.verdict == "dropped" and trace.verdict != "dropped":
            since = before.passing_since or now
            if now - since < 2 * self.settings.interval + 4 * self.settings.probe_timeout:
                self._results[wanted] = _Result(before.trace, now, since)
        self._post()

    async def _stand_in_for_the_canary(self, suspect: bool) -> None:
        of_the_canary = (result for wanted, result in self._results.items() if wanted.probe == "pod_service_vip")
        is_blocked = any(result and result.trace.ending == "policy" for result in of_the_canary)
        requests = stand_in_packets(self.board, canary_is_blocked=is_blocked)
        last = self._stand_in
        if not requests or (last and last.trace.source not in (str(request.source) for request in requests)):
            last = self._stand_in = None
        is_well = last and (last.trace.verdict == "delivered" or last.trace.ending in ("policy", "next_hop"))
        if requests and self._is_due(last, suspect, STAND_IN_BEAT if is_well else AGAIN_WHILE_FAILING):
            try:
                trace = await self._best_of(requests)
                if trace.verdict == "dropped" and trace.ending != "policy" and not self._confirming:
                    self._confirming = True
                    await asyncio.sleep(_BEFORE_CONFIRMING)  # no probe confirms it, and flows may be changing
                    trace = await self._best_of(requests)
            except TooManyTraces as refusal:
                if refusal.wait <= LONGEST_WAIT:
                    raise
                trace = _put_off(requests[0], refusal)
            self._stand_in = _Result(trace, time.monotonic())
            self._tried = {}
        self._confirming = False

    async def _follow_unprobed_ways(self) -> None:
        ways, settings = unprobed_ways(self.board), self.settings
        others = filter(None, (self._stand_in, *self._results.values()))
        if any(_is_fault(result.trace) for result in others):  # which the way out would only repeat
            ways = {way: requests for way, requests in ways.items() if way.network != DEFAULT_NETWORK}
        self._unprobed = {
            way: last
            for way, last in self._unprobed.items()
            if any(last.trace.source == str(request.source) for request in ways.get(way, ()))
        }
        beat, due = max(STAND_IN_BEAT, _FOR_EACH_NETWORK * len({way.network for way in ways})), {}
        for way in ways:
            last = self._unprobed.get(way)
            turns = sum(each.network == way.network for each in ways)  # its families share one beat
            if self._is_due(last, False, AGAIN_WHILE_FAILING if last and last.dropped_since else beat * turns):
                due[way] = last.made_at if last else 0.0
        for way in sorted(due, key=due.__getitem__)[: _WAYS_OF_A_ONE_SHOT if settings.one_shot else 1]:
            trace = await self._best_of(ways[way], is_routine=True)
            if settings.one_shot and _is_fault(trace):
                await asyncio.sleep(_BEFORE_CONFIRMING)
                trace = await self._best_of(ways[way], is_routine=True)
            last, now = self._unprobed.get(way), time.monotonic()
            since = (last and last.dropped_since) or now
            if trace.verdict == "unknown" and trace.ending != "next_hop" and last and last.dropped_since:
                self._unprobed[way] = last._replace(made_at=now)  # it has not been seen to clear
            else:
                self._unprobed[way] = _Result(trace, now, dropped_since=since if _is_fault(trace) else None)

    async def _best_of(self, requests: list[Request], *, is_routine: bool = False) -> Trace:
        """One pod's own policy, or its own broken port, is no fault of the node."""
        for request in requests:
            if request not in self._tried:
                self._tried[request] = await self._trace(request, _KEPT_FOR_NEW_FAILURES * is_routine, is_routine)
            if self._tried[request].verdict == "delivered" or self._tried[request].ending == "next_hop":
                break
        traces, self._tried = [self._tried[request] for request in requests if request in self._tried], {}
        return min(
            traces,
            key=lambda t: (
                t.verdict != "delivered",
                t.ending != "next_hop",
                t.ending == "policy",
                t.verdict != "dropped",
            ),
        )

    async def _trace(self, request: Request, keeping: float = 0.0, is_routine: bool = False) -> Trace:
        try:
            return await self.tracer.trace(request, "probes", keeping=keeping, is_routine=is_routine)
        except InputError as error:  # the pod has just gone
            return untraced(request, str(error).partition(". ")[0])

    def _post(self) -> None:
        traces = [
            ProbeTrace(wanted.probe, str(wanted.request.destination), result.trace if result else None)
            for wanted, result in self._results.items()
            if result or not self.settings.one_shot  # its one report cannot wait for a later one
        ]
        if self._stand_in:
            trace = self._stand_in.trace
            traces.append(ProbeTrace("stand_in", split_host_port(trace.destination)[0], trace))
        lasting = 0 if self.settings.one_shot else min(_LASTING, self.settings.pod_grace)
        for (name, _), (trace, made_at, _, since) in self._unprobed.items():
            probe: TracedProbe = "outside_stand_in" if name == DEFAULT_NETWORK else "network_stand_in"
            # Past br-int, whether a network may reach the API is the administrator's choice.
            is_ovns = name == DEFAULT_NETWORK or (trace.flow and trace.flow.bridge == INTEGRATION_BRIDGE)
            if since and made_at - since >= lasting and is_ovns:
                traces.append(ProbeTrace(probe, split_host_port(trace.destination)[0], trace))
        self.board.traces.set(tuple(traces), valid_for=self.valid_for)


def _is_fault(trace: Trace) -> bool:
    return trace.verdict == "dropped" and trace.ending not in ("policy", "no_backends")


def _put_off(request: Request, refusal: TooManyTraces) -> Trace:
    why = f"earlier traces cost OVS so much that it is left alone for {duration(refusal.wait)}"
    return untraced(request, why, "put_off")
