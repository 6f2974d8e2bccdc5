"""A packet's journey in a sentence and a few lines."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from nodeagent.model.addresses import Address, host_of, join_host_port
from nodeagent.model.facts import INTEGRATION_BRIDGE, DroppingFlow, Ending, Policy, Trace, Verdict
from nodeagent.model.facts.traces import LastSeen, Onward
from nodeagent.model.text import counted, listed, printable
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.trace import pipeline
from nodeagent.trace.branches import subject
from nodeagent.trace.dead_tunnels import DeadTunnel
from nodeagent.trace.journey import Journey
from nodeagent.trace.packet import LOCAL_PORT, Packet, mac_bytes
from nodeagent.trace.reader import Hop
from nodeagent.trace.request import Request, Tunnel
from nodeagent.trace.wiring import Port, Wiring, is_management_link

MAX_STEPS = 24

_NAT = re.compile(r"nat\((src|dst)=(\[[0-9a-f:]+\](?::\d+)?|[\d.]+(?::\d+)?|[0-9a-f:]+)")
_BALANCER_STAGES = ("ls_in_lb", "lr_in_dnat")
_PORT_SECURITY = "port security in {place} does not allow its addresses"
_STAGES = {
    "ls_in_check_port_sec": _PORT_SECURITY,
    "ls_in_apply_port_sec": _PORT_SECURITY,
    "ls_out_check_port_sec": _PORT_SECURITY,
    "ls_out_apply_port_sec": _PORT_SECURITY,
    "ls_in_l2_lkup": "no port of {place} has its destination",
    "ls_in_l2_unknown": "no port of {place} has its destination",
    "lr_in_admission": "{place} does not accept it on that port with that MAC",
    "lr_in_ip_input": "{place} neither forwards nor accepts it",
    "lr_in_ip_routing": "no route in {place}",
    "lr_in_ip_routing_ecmp": "no route in {place}",
    "lr_in_policy": "a routing policy of {place} drops it",
    "lr_in_arp_resolve": "{place} has no next hop for it",
    "lr_out_delivery": "the port of {place} that it is routed to is disabled",
}
_UNSEEN: dict[Ending, str] = {
    "port": "A trace cannot see whether the pod listens, nor the routes inside a pod.",
    "host": "That clears OVN. A trace cannot see the host's routes, firewall and NAT, nor the routes inside a pod.",
    "uplink": "That clears OVN on the way out. A trace cannot see the host's firewall, a pod's routes or the wire.",
    "tunnel": "A trace cannot see the wire, and the far node's policies were not seen.",
}


@dataclass
class Records:
    """What OVN's databases add. Any of it may be missing."""

    datapaths: dict[int, str] = field(default_factory=dict)  # "router NAME" or "switch NAME", by tunnel key
    stage: str = ""  # of the flow that decides
    policy: Policy | None = None
    far_node: str = ""


def deciding_flow(journey: Journey) -> Hop:
    return pipeline.denying_acl(journey.last, journey.hops) or journey.last


def is_denied(journey: Journey, stage: str) -> bool:
    """By an ACL. Only where the stage is not known does the flow's own form decide."""
    if journey.end not in ("drop", "refusal"):
        return False
    return "_acl" in stage if stage else pipeline.denying_acl(journey.last, journey.hops) is not None


def backend(journey: Journey, request: Request) -> str | None:
    """Where a load balancer sent the packet."""
    for hop in journey.hops:
        if any(action.startswith("group:") for action in hop.actions):
            for kind, target in _translations(hop):
                if kind == "dst" and request.protocol != "icmp":
                    return target
    return None


def untraced(request: Request, why: str, ending: Ending = "unreadable") -> Trace:
    return _trace(request, "unknown", ending, f"could not be traced: {why}")


def stays_on_host(request: Request) -> Trace:
    return _trace(request, "delivered", "host", "stays on the host, and never enters OVS")


@dataclass
class Story:
    request: Request
    packet: Packet
    journey: Journey
    wiring: Wiring
    records: Records
    outer: Journey | None = None  # of the Geneve packet around it, where the kernel makes that
    dead_tunnels: Sequence[DeadTunnel] = ()
    network: str = DEFAULT_NETWORK
    tunnel_address: Address | None = None  # this node's

    def tell(self) -> Trace:
        headers, receiver = self.journey.headers, self.receiver
        destination = join_host_port(headers.destination, headers.port)
        return replace(
            self._outcome(),
            network="" if self.network == DEFAULT_NETWORK else self.network,
            backend=backend(self.journey, self.request) or "",
            last_seen=LastSeen(str(headers.source), destination, str(receiver.pod) if receiver else ""),
        )

    @property
    def receiver(self) -> Port | None:
        return self.wiring.pod_at(self.journey.headers.destination, self.network)

    def _outcome(self) -> Trace:
        journey = self.journey
        if journey.end == "next_hop":
            words = f"waits in {self._place(journey.last)} for its next hop's MAC, where a trace cannot follow"
            return _trace(self.request, "unknown", "next_hop", words, self._steps("The next hop is not resolved yet"))
        if self.outer and self.outer.end in ("drop", "missing_port"):
            journey = self.outer
        if journey.end == "output" and (delivered := self._delivery()):
            return delivered
        ending, hop, why = self._drop(journey)
        stage = self.records.stage if hop is deciding_flow(journey) else ""
        cookie = f"{hop.cookie:#x}" if hop.cookie else ""
        flow = DroppingFlow(printable(hop.bridge), hop.table, hop.priority, printable(hop.match), cookie, stage)
        verb = "rejected" if journey.end == "refusal" else "dropped"
        policy = (self.records.policy or Policy()) if ending == "policy" else None
        words = f"is {verb} by {why}" if policy else f"is {verb} in {_position(flow)}: {why}"
        last = f"{verb.capitalize()} in {_position(flow)}" + _details(flow)
        return _trace(self.request, "dropped", ending, words, self._steps(last), flow=flow, policy=policy)

    def _delivery(self) -> Trace | None:
        ending, way = self._way_out()
        headers = self.journey.headers
        is_lost = ending == "uplink" and self.wiring.is_service(headers.destination)
        # A flood that reaches only the bridge's own port has found no uplink.
        if is_lost or (ending == "host" and self.journey.flood and not self._is_for_host()):
            return None
        far_end = headers.destination.version, self.records.far_node, str(self.journey.effects.tunnel_to)
        if ending == "tunnel" and any(tunnel.leads_to(*far_end) for tunnel in self.dead_tunnels):
            words = f"leaves OVS {way}, which is dead: the agent's pings through it get no answer"
            return _trace(self.request, "dropped", "dead_tunnel", words, self._steps(f"Leaves OVS {way}"))
        words = f"leaves OVS {way}"
        if ending == "uplink" and headers.source != self.packet.headers.source:
            words += f" of {self.wiring.node}" * bool(self.wiring.node) + f", from {headers.source}"
        if followed := backend(self.journey, self.request):
            words += f", for the backend {followed}"
        onward, command = self._onward() if ending == "tunnel" else None, ""
        if onward:
            target = join_host_port(headers.destination, headers.port)
            target = f"'{target}'" if "[" in target else target
            command = f"curl -gsSG localhost:9068/trace -d source={headers.source} -d dest={target}"
            command += " -d protocol=udp" * (self.request.protocol == "udp") + f" -d tunnel={onward.tunnel}"
        steps = self._steps(f"Leaves OVS {way}")
        trace = _trace(self.request, "delivered", ending, words, steps)
        return replace(trace, unseen=_UNSEEN[ending], far_command=command, onward=onward)

    def _onward(self) -> Onward | None:
        done = self.journey.effects
        if done.tunnel_keys and self.tunnel_address and self.request.protocol != "icmp":
            with suppress(ValueError):
                source_mac, destination_mac = map(mac_bytes, self.journey.macs)
                tunnel = Tunnel(self.tunnel_address, *done.tunnel_keys, source_mac, destination_mac)
                return Onward(self.records.far_node, str(done.tunnel_to), str(tunnel))
        return None

    def _is_for_host(self) -> bool:
        journey = self.journey
        return self.wiring.is_own(journey.headers.destination) or any(map(is_management_link, journey.effects.outputs))

    def _way_out(self) -> tuple[Ending, str]:
        done, bridge = self.journey.effects, self.wiring.kernel.gateway_bridge
        if done.tunnel_to:
            far = f"{self.records.far_node} ({done.tunnel_to})" if self.records.far_node else done.tunnel_to
            return "tunnel", f"by the tunnel to {far}"
        ports = {port.name: port for port in self.wiring.ports}
        to_host = [name for name in done.outputs if is_management_link(name) or (bridge and name == bridge.name)]
        others = [name for name in done.outputs if name not in to_host]
        if to_host and (not others or self._is_for_host()):
            return "host", f"to the host by {to_host[0]}"
        for name in others:
            if name in ports and ports[name].logical_port:
                pod = ports[name].pod
                return "port", f"to pod {pod}" if pod else f"to the port {ports[name].logical_port}"
        return "uplink", f"by the uplink {others[-1]}"

    def _drop(self, journey: Journey) -> tuple[Ending, Hop, str]:
        hop, stage = deciding_flow(journey), self.records.stage
        place = self._place(hop)
        if journey.end == "loop" or journey.looping:
            return "loop", journey.looping or hop, "it loops in the flow tables, or needs too many lookups"
        if journey.end == "routing_loop":
            routers = dict.fromkeys(self._place(hop) for hop in journey.hops if pipeline.routes(hop))
            return "loop", hop, f"it is routed round and round, by {' and '.join(routers) or place}"
        if journey.end == "missing_port":
            output = next((action for action in reversed(hop.actions) if action.startswith("output:")), "output:?")
            return "missing_port", hop, f"the flow sends it to port {output[7:]}, which {hop.bridge} no longer has"
        if is_denied(journey, stage):
            return "policy", hop, _policy_words(self.records.policy or Policy())
        if stage in _BALANCER_STAGES or (journey.end == "refusal" and self._is_untranslated(journey)):
            return "no_backends", hop, f"the load balancer of {self.request.target} has no backends"
        switched = next((hop for hop in reversed(journey.hops) if "NORMAL" in hop.actions), None)
        unbalanced = f"no load balancer translated {self.request.target}"
        if self._is_untranslated(journey) and switched and switched.priority == 0:
            lost = f"{switched.bridge} has no flow for services, and switches it as it is"
            return "untranslated", switched, unbalanced if self.packet.bridge == INTEGRATION_BRIDGE else lost
        if self._is_untranslated(journey) and hop.bridge != INTEGRATION_BRIDGE and hop is not journey.hops[0]:
            return "flow", hop, unbalanced
        if (flood := journey.flood) and not self._is_untranslated(journey):
            return "flow", flood, f"no port of {flood.bridge} leads to its destination"
        return "flow", hop, _flow_words(hop, stage, place)

    def _is_untranslated(self, journey: Journey) -> bool:
        return self.wiring.is_service(journey.headers.destination)

    def _place(self, hop: Hop) -> str:
        key = pipeline.datapath_key(hop)
        if key is None:
            return hop.bridge
        return self.records.datapaths.get(key, "").partition(" ")[2] or f"OVN's datapath {key}"

    def _steps(self, last: str) -> tuple[str, ...]:
        packet = self.packet
        by = next((port.name for port in self.wiring.ports if self._is_entry(port)), None)
        by = by or ("its own port" if packet.in_port == LOCAL_PORT else "the uplink")
        network = "" if self.network == DEFAULT_NETWORK else f" on the network {self.network}"
        steps = [f"Enters {packet.bridge} by {by}, from {packet.headers.source}{network}", *self._crossings()]
        if len(steps) >= MAX_STEPS:
            steps[MAX_STEPS - 2 :] = [f"({counted(len(steps) - MAX_STEPS + 2, 'more step')})"]
        return tuple(printable(step) for step in (*steps, last))

    def _is_entry(self, port: Port) -> bool:
        """Each bridge numbers its own ports. Those of br-int that a packet can come by are OVN's."""
        is_ovns = bool(port.logical_port or port.tunnel_to)
        return self.packet.bridge == INTEGRATION_BRIDGE and is_ovns and port.number == self.packet.in_port

    def _crossings(self) -> Iterator[str]:
        def place(hop: Hop) -> str:
            key = pipeline.datapath_key(hop)
            return f"bridge {hop.bridge}" if key is None else self.records.datapaths.get(key, f"OVN's datapath {key}")

        hops = (*self.journey.hops, *(self.outer.hops if self.outer else ()))
        placed = (hop for hop in hops if hop.bridge != INTEGRATION_BRIDGE or pipeline.datapath_key(hop) is not None)
        for name, group in groupby(placed, place):
            changes = dict.fromkeys(
                f"the {'source' if kind == 'src' else 'destination'} becomes {target}"
                for hop in group
                for kind, target in _translations(hop)
            )
            yield f"Crosses {name}" + (f": {', '.join(changes)}" if changes else "")


def _translations(hop: Hop) -> Iterator[tuple[str, str]]:
    for action in hop.actions:
        if found := _NAT.match(action):
            has_port = found[1] == "src" and re.search(r"[\].]\d*:\d+$", found[2])  # the first of a range
            yield found[1], host_of(found[2]) if has_port else found[2]


def _flow_words(hop: Hop, stage: str, place: str) -> str:
    if stage:
        return _STAGES.get(stage, "stage {stage} of {place} drops it").format(place=place, stage=stage)
    if hop.bridge == INTEGRATION_BRIDGE and not hop.priority:
        if hop.table == 0:
            return "ovn-controller has installed no flow for the port that it comes by"
        if not hop.cookie and hop.priority is not None:
            return "no flow leads to its next port, which is not bound here or has no tunnel"
    if hop.priority is None:
        return "no flow matches it"
    return f"the flow for {hop.match or 'all other packets'} ends it"


def _policy_words(policy: Policy) -> str:
    if not policy.kind:
        return "an ACL, so by a policy whose name could not be looked up"
    if policy.kind == "NetworkPolicy":
        # OVN has one default deny for a namespace, and does not record which policy asked for it.
        names = [f"{policy.namespace}/{name}" for name in policy.names]
        rule = f"no {policy.direction.lower() or 'such'} rule allows it"
        if len(names) == 1:
            return f"NetworkPolicy {names[0]}: {rule}"
        which = f"that select the pod ({listed(names)})" if names else f"of namespace {policy.namespace}"
        return f"the NetworkPolicies {which}: {rule}"
    return f"{policy.kind} {'/'.join(filter(None, (policy.namespace, listed(policy.names))))}"


def _position(flow: DroppingFlow) -> str:
    return f"{flow.bridge}, table {flow.table}" + ("" if flow.priority is None else f", priority {flow.priority}")


def _details(flow: DroppingFlow) -> str:
    known = {"match": flow.match, "cookie": flow.cookie, "stage": flow.stage}
    details = ", ".join(f"{name} {value}" for name, value in known.items() if value)
    return f": {details}" if details else ""


def _trace(
    request: Request,
    verdict: Verdict,
    ending: Ending,
    words: str,
    steps: tuple[str, ...] = (),
    *,
    flow: DroppingFlow | None = None,
    policy: Policy | None = None,
) -> Trace:
    source, target = str(request.source), request.target
    summary = printable(f"{subject(source, target, request.protocol)} {words}.")
    return Trace(source, target, request.protocol, verdict, ending, summary, steps, flow, policy)
