"""Traces one packet. It asks OVS what it would do, and sends nothing."""

import asyncio
from contextlib import closing, suppress

from nodeagent.errors import InputError
from nodeagent.model.addresses import Address
from nodeagent.model.facts import OVSDB_SERVER, VSWITCHD, Trace
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.queries import interface_toward
from nodeagent.sources.trace.daemons import Vswitchd
from nodeagent.sources.trace.gate import Gate, Party
from nodeagent.sources.trace.lookups import Lookups
from nodeagent.trace import pipeline, telling
from nodeagent.trace.dead_tunnels import DeadTunnel, dead_tunnels
from nodeagent.trace.journey import Journey, follow, reached
from nodeagent.trace.packet import Packet
from nodeagent.trace.reader import Section, Unreadable, read_trace
from nodeagent.trace.request import HOST, PodName, Request
from nodeagent.trace.wiring import GENEVE_PORT, CannotTrace, Port, Wiring

DEADLINE = 15.0
MAX_RESUMES = 6
MAX_DATAPATHS = 12
_REMEMBERED_STAGES = 256
_ROUTE_PATIENCE = 1.0


class Tracer:
    def __init__(self, settings: Settings, board: Board, known_dead: tuple[DeadTunnel, ...] = ()) -> None:
        """`known_dead` is for a process that pings no peers itself."""
        self._known_dead = known_dead
        self._settings = settings
        self._board = board
        self._gate = Gate()
        self._stages: dict[pipeline.LogicalFlow, tuple[str, str]] = {}

    async def trace(self, request: Request, party: Party = "callers", *, keeping: float = 0.0) -> Trace:
        """Raises InputError for a source that this node does not have, and TooManyTraces.

        `keeping` is the part of the party's burst to leave for traces that are more urgent.
        """
        settings, gate = self._settings, self._gate
        # A probe's trace is to say what OVS has to do with its failure, so it does not go by the probes.
        dead = (*self._known_dead, *dead_tunnels(self._board.tunnels.fact())) if party == "callers" else ()
        try:
            async with asyncio.timeout(DEADLINE), gate.one_at_a_time:
                gate.admit(party, (VSWITCHD, OVSDB_SERVER), keeping=keeping)
                vswitchd, lookups = Vswitchd(settings, gate, party), Lookups(settings, self._board, gate, party)
                with closing(vswitchd), closing(lookups):
                    return await self._trace(request, vswitchd, lookups, dead)
        except (CannotTrace, Unreadable) as why:
            return telling.untraced(request, str(why))
        except TimeoutError:
            return telling.untraced(request, f"it took over {DEADLINE:g} s")

    async def _trace(
        self, request: Request, vswitchd: Vswitchd, lookups: Lookups, dead: tuple[DeadTunnel, ...]
    ) -> Trace:
        kernel = self._board.kernel
        if kernel.value is None:
            raise CannotTrace(f"the node's interfaces are not known: {kernel.problem}")
        wiring = Wiring(kernel.value, await lookups.ports())
        sender = None
        source = request.source
        if source == HOST or (isinstance(source, Address) and wiring.is_own(source)):
            interface = await _interface_toward(request.destination)
            if interface == "lo" or wiring.is_own(request.destination):
                return telling.stays_on_host(request)
            packet = wiring.from_host(request, interface)
        elif sender := wiring.pod_port(source) if isinstance(source, PodName) else wiring.pod_at(source):
            packet = wiring.from_pod(sender, request)
        else:
            assert isinstance(source, Address)
            arrival = await lookups.arrival(source)
            if arrival is None:
                raise InputError(f"{source} is neither a pod's address on this node nor in another node's subnet")
            wiring = wiring._replace(ports=[*wiring.ports, *await lookups.tunnels(arrival.tunnel_from)])
            packet = wiring.from_tunnel(source, request, arrival)
        names = await vswitchd.port_names()  # first, so that no trace is sent to a daemon that is stalled already
        journey = await follow_packet(vswitchd, packet)
        journey.effects.name_outputs(names)
        story = telling.Story(request, packet, journey, wiring, telling.Records(), dead_tunnels=dead)
        if journey.end == "output" and journey.effects.tunnel_to and not journey.effects.encapsulated:
            story.outer = await _outer_journey(vswitchd, wiring, journey.effects.tunnel_to)
        await self._look_up(story, sender, lookups)
        return story.tell()

    async def _look_up(self, story: telling.Story, sender: Port | None, lookups: Lookups) -> None:
        """The verdict stands without any of this."""
        journey, records = story.journey, story.records
        keys = dict.fromkeys(filter(None, map(pipeline.datapath_key, reversed(journey.hops))))
        for key in list(keys)[:MAX_DATAPATHS]:
            with suppress(CannotTrace):
                records.datapaths[key] = await lookups.datapath(key)
        with suppress(CannotTrace):
            if journey.effects.tunnel_to:
                records.far_node = await lookups.node_at(journey.effects.tunnel_to)
        flow = pipeline.logical_flow(telling.deciding_flow(journey), journey.hops)
        if flow is None or journey.end not in ("drop", "refusal"):
            return
        with suppress(CannotTrace):
            if flow not in self._stages:
                if len(self._stages) >= _REMEMBERED_STAGES:
                    self._stages.clear()
                self._stages[flow] = await lookups.stage(flow)
            records.stage, hint = self._stages[flow]
            if telling.is_denied(journey, records.stage):
                receiver = story.wiring.pod_at(journey.headers.destination)
                records.policy = await lookups.policy(flow, hint, sender, receiver)


async def _interface_toward(destination: Address) -> str | None:
    try:
        return await asyncio.wait_for(asyncio.to_thread(interface_toward, str(destination)), _ROUTE_PATIENCE)
    except TimeoutError:
        return None
    except OSError:
        raise CannotTrace(f"the host has no route to {destination}") from None


async def follow_packet(vswitchd: Vswitchd, packet: Packet) -> Journey:
    try:
        return follow(await _sections(vswitchd, packet))
    except Unreadable:  # OVS keeps a recirculation for only a quarter of a second
        return follow(await _sections(vswitchd, packet))


async def _sections(vswitchd: Vswitchd, packet: Packet) -> list[Section]:
    """Traces again from each section that has lost the conntrack fields, and so would end in a false drop."""
    sections = read_trace(await vswitchd.trace(packet))
    for _ in range(MAX_RESUMES):
        sections = reached(sections)
        at = next((index for index, section in enumerate(sections) if section.misses_connection), None)
        if at is None:
            break
        stale = sections[at]
        text = await vswitchd.trace(stale.resumed(packet))
        sections[at : at + 1] = read_trace(text, resumed_on=stale.hops[0].bridge)
    return sections


async def _outer_journey(vswitchd: Vswitchd, wiring: Wiring, far_end: Address) -> Journey | None:
    """The kernel makes the Geneve packet and routes it, as a rule back into the gateway bridge."""
    with suppress(CannotTrace, Unreadable):
        outer = Request(HOST, far_end, GENEVE_PORT, "udp")
        return await follow_packet(vswitchd, wiring.from_host(outer, await _interface_toward(far_end)))
    return None
