"""What Open vSwitch does with a packet, and the records of OVN that translate its addresses."""

from typing import Literal

from nodeagent.model.facts.fact import Value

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
    # unknown
    "next_hop",
    "unreadable",
]
# Whose packet it is. `stand_in` is a local pod's, on a node with no canary.
TracedProbe = Literal[
    "service_vip", "api_server", "pod_service_vip", "pod_dns", "local_pod", "tunnel", "stand_in", "pod_outside"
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
