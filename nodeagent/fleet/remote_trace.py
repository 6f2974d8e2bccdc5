"""The whole way of one packet, from the agent of each node that it crosses."""

import asyncio

from msgspec.structs import replace

from nodeagent.errors import InputError
from nodeagent.fleet.agents import Agents, connect
from nodeagent.fleet.failures import AgentError
from nodeagent.fleet.inventory import list_members
from nodeagent.fleet.remote_report import ask_for, with_way_onto
from nodeagent.fleet.scope import Scope
from nodeagent.fleet.trace_comparison import Comparison, Way
from nodeagent.fleet.trace_objects import Objects, Pod, ServiceEnd, service_port
from nodeagent.kube.errors import ApiError
from nodeagent.model.addresses import Address, join_host_port, literal_address
from nodeagent.model.facts import Trace
from nodeagent.model.text import printable
from nodeagent.trace import branches
from nodeagent.trace.request import HOST, Named, PodName, Request, Source, parse_request

MAX_NODES = 4  # on one way. A sound one has at most three
MAX_WAYS = 16
_LONGEST_WAIT = 10  # seconds, for an agent whose OVS has had its share of traces


async def trace_across(
    scope: Scope, node: str | None, source: Source, destination: Request | Named, *, udp: bool, network: str
) -> Trace:
    if not (node or isinstance(source, PodName)):
        raise InputError(f"give --node NAME, to say on which node the packet from {source} starts")
    async with connect(scope) as agents:
        objects = Objects(agents.api)
        request = destination if isinstance(destination, Request) else None
        # Given both a node and an address, the agent alone can answer, whatever else the API cannot do.
        is_enough = node and request
        sender = await objects.pod(source) if isinstance(source, PodName) and not is_enough else None
        if sender:
            node = _node_of(sender, node)
            source = HOST if sender.spec.host_network else source
        assert node
        end: Pod | ServiceEnd | None = None
        if request:
            request = request._replace(source=source)
        else:
            assert isinstance(destination, Named)
            end, target, udp = await _resolve(agents, node, sender or source, destination, udp, network)
            request = parse_request(str(source), target, udp=udp, network=network)
        with with_way_onto(node, _by_curl(request)):
            first = await _ask(agents, node, _query(request))
        ways = await _Route(agents).onward(first, node)
        notes: tuple[str, ...] = ()
        try:
            ways = await _compared(objects, ways, request, node, sender, end)
        except ApiError as error:
            notes = (printable(f"OVN was not held against the API: {error}."),)
    whole = branches.gathered([way.trace for way in ways], has_more=first.has_more_branches)
    return branches.noted(whole, *notes)


def _node_of(pod: Pod, given: str | None) -> str:
    node = pod.spec.node_name
    if not node or pod.status.phase in ("Succeeded", "Failed"):
        raise InputError(printable(f"pod {pod.metadata.key} does not run on any node: it is {pod.status.phase}"))
    if given not in (None, node):
        raise InputError(printable(f"pod {pod.metadata.key} runs on {node}. Leave --node out"))
    return node


async def _resolve(
    agents: Agents, node: str, source: Pod | Source, named: Named, udp: bool, network: str
) -> tuple[Pod | ServiceEnd, str, bool]:
    """The object, its ADDRESS:PORT for this source, and whether that port is UDP."""
    objects, end = Objects(agents.api), None
    if isinstance(named.what, PodName):
        end = pod = await objects.pod(named.what)
        addresses, port = pod.addresses(network), pod.port(named.port)
    else:
        service = await objects.service(named.what)
        if not service.has_balancers:
            raise InputError(f"{named.what} has no cluster address that OVN serves. Trace to one of its pods")
        chosen = service_port(service, named.port, udp=udp)
        texts, port, udp = service.spec.cluster_ips, chosen.port or 0, chosen.protocol == "UDP"
        if isinstance(source, Address):  # from outside
            texts = service.external_addresses
            if not texts and not chosen.node_port:
                raise InputError(f"{named.what} has no node port and no external address. Trace from a pod")
            if not texts:
                members = await list_members(agents.api, name=node)
                texts, port = tuple(member.address or "" for member in members), chosen.node_port
        addresses = list(filter(None, map(literal_address, texts)))
    own = source.addresses(network) if isinstance(source, Pod) else [source] if isinstance(source, Address) else []
    for ip in addresses:
        if not own or any(each.version == ip.version for each in own):
            return end or ServiceEnd(service, chosen), join_host_port(ip, port), udp
    raise InputError(f"{named.what} has no address that this source could use on {node}")


def _query(request: Request) -> dict[str, str]:
    query = {"source": str(request.source), "dest": request.target, "protocol": request.protocol}
    return query | ({"network": request.network} if request.network else {})


def _by_curl(request: Request) -> str:
    """The values have been parsed, so they are safe in the two shells that read this."""
    return "-gsSG localhost:9068/trace" + "".join(f" -d {key}={value}" for key, value in _query(request).items())


async def _ask(agents: Agents, node: str, query: dict[str, str]) -> Trace:
    query = query | {"format": "json"}
    try:
        trace = await ask_for(agents, node, Trace, "/trace", query)
    except AgentError as error:
        if error.status != 429 or not 0 < error.retry_after <= _LONGEST_WAIT:
            raise
        await asyncio.sleep(error.retry_after)
        trace = await ask_for(agents, node, Trace, "/trace", query)
    return replace(_on(node, trace), branches=tuple(_on(node, each) for each in trace.branches[:MAX_WAYS]))


def _on(node: str, trace: Trace) -> Trace:
    advice = tuple(replace(step, text=f"{node}: {step.text}") for step in trace.next_steps)
    return replace(trace, steps=tuple(f"{node}: {step}" for step in trace.steps), next_steps=advice)


class _Route:
    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._asked = 0

    async def onward(self, trace: Trace, node: str, crossed: int = 1) -> list[Way]:
        rests = await asyncio.gather(*(self._rest(way, node, crossed) for way in branches.ways(trace)))
        return [way for rest in rests for way in rest]

    async def _rest(self, way: Trace, node: str, crossed: int) -> list[Way]:
        def unfollowed(why: str) -> list[Way]:
            words = f"leaves {node} by a tunnel, and could not be followed further: {why}"
            return [Way(branches.ended(way, "unknown", "unfollowed", words), node)]

        if way.ending != "tunnel":
            if way.verdict != "delivered":
                way = branches.reworded(way, f"{branches.outcome(way).removesuffix('.')} (on {node}).")
            return [Way(way, node)]
        if not (way.onward and way.last_seen):
            return unfollowed("its agent does not give the tunnel's header")
        if crossed >= MAX_NODES:
            return [Way(branches.ended(way, "dropped", "loop", "goes from node to node, round and round"), node)]
        self._asked += 1
        if self._asked > MAX_WAYS * 2:
            return unfollowed("it takes too many ways")
        query = {"source": way.last_seen.source, "dest": way.last_seen.destination, "protocol": way.protocol}
        try:
            far = way.onward.node or await self._node_at(way.onward.address)
            there = await _ask(self._agents, far, query | {"tunnel": way.onward.tunnel})
        except (AgentError, ApiError) as error:
            return unfollowed(str(error).removesuffix("."))
        rests = await self.onward(there, far, crossed + 1)
        return [Way(whole, rest.node) for rest in rests for whole in branches.joined(way, rest.trace)]

    async def _node_at(self, address: str) -> str:
        for member in await self._agents.members():
            if member.address == address:
                return member.name
        raise AgentError(address, "no Node has this address")


async def _compared(
    objects: Objects, ways: list[Way], request: Request, node: str, sender: Pod | None, end: Pod | ServiceEnd | None
) -> list[Way]:
    traces = [way.trace for way in ways]
    if end is None and any(trace.backend or trace.ending == "no_backends" for trace in traces):
        end = await objects.service_at(request.destination, request.port, request.protocol)
        if end is None:
            note = "OVN was not held against the API's endpoints. For that, name the Service as svc/NAMESPACE/NAME."
            ways = [way._replace(trace=branches.noted(way.trace, note)) for way in ways]
    if not sender and isinstance(request.source, PodName) and (end or any(trace.policy for trace in traces)):
        sender = await objects.pod(request.source)
    comparison = Comparison(objects, request, node, sender, end if isinstance(end, Pod) else None)
    if isinstance(end, ServiceEnd):
        ways = await comparison.with_backends(ways, end)
    return [await comparison.with_policy(way) for way in ways]
