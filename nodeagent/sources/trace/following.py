"""Follows one request's packet through this node, on connections that the gate has let through."""

from contextlib import suppress
from dataclasses import dataclass, field

from nodeagent.model.addresses import Address, join_host_port, literal_address
from nodeagent.model.facts import MANAGEMENT_PORT, Switch, Trace
from nodeagent.ovn.names import DEFAULT_NETWORK, Names
from nodeagent.sources.trace.daemons import Vswitchd
from nodeagent.sources.trace.entry import Entry, find_entry, from_host, link_toward
from nodeagent.sources.trace.lookups import Lookups
from nodeagent.sources.trace.standing import with_standing_flows
from nodeagent.trace import branches, host_nat, pipeline, telling
from nodeagent.trace.dead_tunnels import DeadTunnel
from nodeagent.trace.journey import Journey, first_misled, follow, reached
from nodeagent.trace.packet import Packet
from nodeagent.trace.reader import Section, Unreadable, read_trace
from nodeagent.trace.request import HOST, Request
from nodeagent.trace.telling import Story
from nodeagent.trace.wiring import GENEVE_PORT, CannotTrace, Wiring, is_management_link

MAX_BRANCHES = 8
MAX_RESUMES = 6
MAX_DATAPATHS = 12
_REMEMBERED_STAGES = 256

Stages = dict[pipeline.LogicalFlow, tuple[str, str]]


@dataclass
class Following:
    vswitchd: Vswitchd
    lookups: Lookups
    wiring: Wiring
    switch: Switch | None
    stages: Stages  # kept from trace to trace
    dead: tuple[DeadTunnel, ...]
    _port_names: dict[str, str] | None = None
    _datapaths: dict[int, str] = field(default_factory=dict)

    async def one_way(self, request: Request) -> Trace:
        """As far as the host, and to one backend."""
        entry = await find_entry(request, self.wiring, self.switch, self.lookups)
        if entry is None:
            return telling.stays_on_host(request)
        return (await self._story(request, entry, await self._journey(entry.packet))).tell()

    async def every_way(self, request: Request) -> Trace:
        entry = await find_entry(request, self.wiring, self.switch, self.lookups)
        if entry is None:
            return await self._by_node_port(telling.stays_on_host(request), request, is_from_outside=False)
        stories, has_more = await self._stories(request, entry)
        trace = branches.gathered(await self._told(stories), has_more=has_more)
        if _is_translated(trace, request):
            return trace
        if request.source == HOST and trace.ending == "uplink" and await self._is_balanced(request):
            words = "is for a load balancer, so the host's NAT takes it first, which a trace cannot see"
            return branches.ended(trace, "unknown", "unfollowed", f"{words}. Trace from a pod or an outside address")
        is_sent_back = entry.is_from_outside and trace.ending in ("uplink", "next_hop")
        if is_sent_back and not self.wiring.is_in_cluster_range(request.destination):
            words = f"is routed back out: the gateway router has no load balancer for {request.target}"
            return branches.ended(trace, "dropped", "untranslated", words)
        if trace.ending != "host":
            return trace
        if self.wiring.is_service(request.destination):
            journey = stories[0].journey
            link = next(filter(is_management_link, journey.effects.outputs), "")
            if words := await _lost_way_back(journey.headers.source, link):
                return branches.ended(trace, "dropped", "no_way_back", words)
            return await self._by_the_host(trace, request, "The host routes it on", link)
        if entry.is_from_outside and not self.wiring.is_own(request.destination):
            words = "goes to the host untranslated, and a trace cannot see whether the host's NAT has that address"
            return branches.ended(trace, "unknown", "unfollowed", words)
        return await self._by_node_port(trace, request, is_from_outside=True) if entry.is_from_outside else trace

    async def _is_balanced(self, request: Request) -> bool:
        """The pods' switch has every load balancer's address, and one trace costs less than a search of their rows."""
        with suppress(CannotTrace, Unreadable):
            entry = Entry(self.wiring.from_host(request, MANAGEMENT_PORT))
            trace = (await self._story(request, entry, await self._journey(entry.packet))).tell()
            return trace.ending == "no_backends" or _is_translated(trace, request)
        return False

    async def _by_node_port(self, so_far: Trace, request: Request, *, is_from_outside: bool) -> Trace:
        own, port = request.destination, request.port
        try:
            rows = await self.lookups.balancers_of_node_port(port, request.protocol)
        except CannotTrace as why:
            if port not in host_nat.USUAL_NODE_PORTS:
                return so_far
            return branches.ended(so_far, "unknown", "unfollowed", f"may be for a node port, but {why}")
        vips = [row.backends() for row in rows]
        try:
            vip = host_nat.cluster_address(vips, own, port, self.wiring, is_from_outside=is_from_outside)
        except CannotTrace as why:
            return branches.ended(so_far, "unknown", "unfollowed", f"could not be followed through the host: {why}")
        if vip is None:
            if port not in host_nat.USUAL_NODE_PORTS:
                return so_far
            words = "ends on the host: OVN has no such node port, and a trace cannot see the host's NAT or listeners"
            return branches.ended(so_far, "unknown", "unfollowed", words)
        step = f"The host should translate this node port of {rows[0].owner} to {join_host_port(*vip)} (not seen)"
        return await self._by_the_host(so_far, request._replace(destination=vip[0], port=vip[1]), step)

    async def _by_the_host(self, so_far: Trace, request: Request, step: str, link: str = "") -> Trace:
        request = Request(HOST, request.destination, request.port, request.protocol)
        packet = await from_host(request, self.wiring)
        if packet is None:
            return so_far
        stories, has_more = await self._stories(request, Entry(host_nat.masqueraded(packet, link), None))
        rest = branches.gathered(await self._told(stories, is_by_the_host=True), has_more=has_more)
        return branches.gathered(branches.joined(so_far, rest, step))

    async def _told(self, stories: list[Story], *, is_by_the_host: bool = False) -> list[Trace]:
        ways = [story.tell() for story in stories]
        return await with_standing_flows(ways, stories[0], self.vswitchd, self.lookups, is_by_the_host=is_by_the_host)

    async def _stories(self, request: Request, entry: Entry) -> tuple[list[Story], bool]:
        """One for each bucket of the first group, and whether there may be more. OVS does not say how many it has."""
        stories: dict[str | None, Story] = {}
        for choice in range(MAX_BRANCHES + 1):
            if stories and not self.vswitchd.has_time_left:
                break
            journey = await self._journey(entry.packet._replace(choice=choice))
            if journey.bucket in stories:
                return list(stories.values()), False
            if choice == MAX_BRANCHES:
                break
            stories[journey.bucket] = await self._story(request, entry, journey)
            if not journey.is_by_hash or journey.bucket is None or journey.end in ("loop", "routing_loop"):
                return list(stories.values()), journey.bucket is not None
        return list(stories.values()), True

    async def _journey(self, packet: Packet) -> Journey:
        if self._port_names is None:  # first, so that no trace is sent to a daemon that is stalled already
            self._port_names = await self.vswitchd.port_names()
        journey = await follow_packet(self.vswitchd, packet)
        journey.effects.name_outputs(self._port_names)
        return journey

    async def _story(self, request: Request, entry: Entry, journey: Journey) -> Story:
        wiring = self.wiring._replace(ports=[*self.wiring.ports, *entry.tunnels])
        story = Story(request, entry.packet, journey, wiring, telling.Records(self._datapaths), dead_tunnels=self.dead)
        story.tunnel_address = next(map(literal_address, self.switch.encap_ips if self.switch else ()), None)
        if journey.end == "output" and journey.effects.tunnel_to and not journey.effects.encapsulated:
            story.outer = await self._outer_journey(journey.effects.tunnel_to)
        await self._name_places(story)
        story.network = entry.network or self._network_crossed(journey)
        await self._name_drop(story, entry)
        return story

    def _network_crossed(self, journey: Journey) -> str:
        keys = filter(None, map(pipeline.datapath_key, journey.hops))
        places = [self._datapaths.get(key, "").partition(" ")[2] for key in keys]
        names = (Names(self.wiring.node, network) for network in {port.network for port in self.wiring.ports})
        crossed = (each.network for each in names if each.switch in places or each.pods_switch("layer2") in places)
        return next(crossed, DEFAULT_NETWORK)

    async def _outer_journey(self, far_end: Address) -> Journey | None:
        """The kernel makes the Geneve packet and routes it, as a rule back into the gateway bridge."""
        with suppress(CannotTrace, Unreadable):
            if packet := await from_host(Request(HOST, far_end, GENEVE_PORT, "udp"), self.wiring):
                return await follow_packet(self.vswitchd, packet)
        return None

    async def _name_places(self, story: Story) -> None:
        """The verdict stands without any name."""
        journey = story.journey
        keys = dict.fromkeys(filter(None, map(pipeline.datapath_key, reversed(journey.hops))))
        for key in [key for key in keys if key not in self._datapaths][:MAX_DATAPATHS]:
            with suppress(CannotTrace):
                self._datapaths[key] = await self.lookups.datapath(key)
        with suppress(CannotTrace):
            if journey.effects.tunnel_to:
                story.records.far_node = await self.lookups.node_at(journey.effects.tunnel_to)

    async def _name_drop(self, story: Story, entry: Entry) -> None:
        journey, records = story.journey, story.records
        flow = pipeline.logical_flow(telling.deciding_flow(journey), journey.hops)
        if flow is None or journey.end not in ("drop", "refusal"):
            return
        with suppress(CannotTrace):
            if flow not in self.stages:
                if len(self.stages) >= _REMEMBERED_STAGES:
                    self.stages.clear()
                self.stages[flow] = await self.lookups.stage(flow)
            records.stage, hint = self.stages[flow]
            if telling.is_denied(journey, records.stage):
                records.policy = await self.lookups.policy(flow, hint, entry.sender, story.receiver)


async def _lost_way_back(source: Address, link: str) -> str:
    """One lookup finds each fault of a network's side on the host: all take away the route to the packet's source."""
    if link in ("", MANAGEMENT_PORT):
        return ""
    back = await link_toward(source)
    if back in (link, None):
        return ""
    return (
        f"goes to the host by {link}, but the host routes the replies, to {source}, by {back}. "
        "That port is down or out of its VRF, or the network has lost a route, a rule or its SNAT"
    )


def _is_translated(trace: Trace, request: Request) -> bool:
    return bool(trace.backend or (trace.last_seen and trace.last_seen.destination != request.target))


async def follow_packet(vswitchd: Vswitchd, packet: Packet) -> Journey:
    try:
        return follow(await _sections(vswitchd, packet))
    except Unreadable:  # OVS keeps a recirculation for only a quarter of a second
        return follow(await _sections(vswitchd, packet))


async def _sections(vswitchd: Vswitchd, packet: Packet) -> list[Section]:
    """Traces again from each section whose packet is not the real one, and so could end in a false drop."""
    sections = read_trace(await vswitchd.trace(packet))
    for _ in range(MAX_RESUMES):
        sections = reached(sections)
        if not (misled := first_misled(sections, packet)):
            break
        at, real = misled
        resumed = read_trace(await vswitchd.trace(real), resumed_on=sections[at].hops[0].bridge)
        # The same recirculation can follow from both packets. `reached` takes the first, which is the real one's.
        sections[at : at + 1] = resumed
    return sections
