"""What Open vSwitch does with a packet, and the records of OVN that translate its addresses."""

from typing import Literal

from nodeagent.model.facts.fact import Value

# When an EgressIP moves, ovnkube deletes a pod's SNAT and adds the next a moment later.
SNAT_HANDOVER = 10.0

Verdict = Literal["delivered", "dropped", "unknown"]
Ending = Literal[
    # delivered
    "port",
    "host",
    "tunnel",
    "uplink",
    # dropped
    "flow",
    "policy",
    "no_backends",
    "missing_port",
    "untranslated",
    "loop",
    "dead_tunnel",
    "stale_backend",
    "stale_flow",
    "no_way_back",
    # unknown
    "next_hop",
    "unreadable",
    "unfollowed",
    "put_off",
]
# Whose packet it is. The last three are local pods' packets that no probe sends: to the VIP on a node with no canary,
# to the outside with no target to probe, and to the VIP from a primary user-defined network.
TracedProbe = Literal[
    "service_vip",
    "api_server",
    "pod_service_vip",
    "pod_dns",
    "local_pod",
    "tunnel",
    "pod_outside",
    "stand_in",
    "outside_stand_in",
    "network_stand_in",
]


class DroppingFlow(Value, frozen=True):
    bridge: str
    table: int
    priority: int | None = None  # None: no flow of the table matches
    match: str = ""
    cookie: str = ""
    stage: str = ""  # OVN's name for the table, where it could be looked up


class Policy(Value, frozen=True):
    kind: str = ""  # empty where the ACL's owner could not be looked up
    namespace: str = ""
    names: tuple[str, ...] = ()
    direction: str = ""  # Ingress or Egress


class LastSeen(Value, frozen=True):
    """The packet where its trace ends, after all NAT."""

    source: str
    destination: str  # ADDRESS:PORT
    pod: str = ""  # the local one that has the destination


class Onward(Value, frozen=True):
    """What the node at a tunnel's other end needs to go on."""

    node: str  # empty where it could not be looked up
    address: str
    tunnel: str  # as `/trace` takes it


class Advice(Value, frozen=True):
    """A next step, to run on the node where the packet starts."""

    text: str
    command: str
    disruptive: bool = False


class Trace(Value, frozen=True):
    source: str  # as `nodeagent trace` takes it
    destination: str
    protocol: str
    verdict: Verdict
    ending: Ending
    summary: str
    steps: tuple[str, ...] = ()
    flow: DroppingFlow | None = None
    policy: Policy | None = None
    unseen: str = ""  # a sentence on what can still stop a packet that was delivered
    far_command: str = ""  # continues the trace on the node at the tunnel's other end
    network: str = ""  # empty for the default one
    backend: str = ""  # where a load balancer sent it
    last_seen: LastSeen | None = None
    onward: Onward | None = None
    # Where a load balancer or a route has a choice: each way that was followed. The other fields tell of the worst.
    branches: tuple["Trace", ...] = ()
    has_more_branches: bool = False  # there may be ways that were not followed
    notes: tuple[str, ...] = ()  # how OVN differs from the API, and what could not be compared
    next_steps: tuple[Advice, ...] = ()


class ProbeTrace(Value, frozen=True):
    probe: TracedProbe
    address: str  # where the packet was sent
    trace: Trace | None = None  # None: it is being traced


class Translations(Value, frozen=True, cache_hash=True):
    """From the node's own northbound database."""

    # Each VIP of the API's load balancers with its backends. A switch and a router may each have their own.
    api_balancers: tuple[tuple[str, tuple[str, ...]], ...] = ()
    # When they or the API's endpoints last changed. None: not since the agent started.
    changed_at: float | None = None
    # The addresses and networks that the gateway router has SNAT for. None: there is no such router.
    snat_sources: tuple[str, ...] | None = None
    # Pods that it sends to an external gateway, which sees their own addresses.
    rerouted_sources: tuple[str, ...] = ()
    # The last of `snat_sources` to go, each with when it did.
    lost_sources: tuple[tuple[str, float], ...] = ()
