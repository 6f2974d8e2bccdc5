"""The ways from this node to its peers, and out to the machines' network."""

from nodeagent.model.facts.fact import Value
from nodeagent.model.facts.probes import Probe


class Loss(Value, frozen=True):
    """Of one run of probes, or of the last few together."""

    sent: int
    lost: int


class PeerProbe(Value, frozen=True):
    """Pings of one other node through the overlay, in one address family."""

    peer: str
    small: Probe
    full: Probe
    size: int  # of a full-size packet, in bytes with its IP header
    largest: int | None = None  # that passes, where full-size packets vanish and small ones do not
    loss: Loss | None = None
    # These two are asked only of a peer that is silent.
    underlay: Probe | None = None  # a ping of its tunnel address
    ready: bool | None = None

    @property
    def answers(self) -> bool:
        return self.small.ok or self.full.ok


class Tunnels(Value, frozen=True):
    peers: tuple[PeerProbe, ...] = ()  # those that were asked last
    known: int = 0  # peers that tunnels lead to
    other_nodes: int = 0  # that OVN knows of, with a tunnel or without
    untried_families: tuple[int, ...] = ()  # this node's own router did not answer in them

    @property
    def are_all_silent(self) -> bool:
        return bool(self.peers) and not any(peer.answers for peer in self.peers)


class NextHop(Value, frozen=True):
    """The gateway of a default route, asked for its MAC."""

    probe: Probe
    mac: str | None = None  # None where it answered only a ping, or nothing
    retried: bool = False


class AddressClaim(Value, frozen=True):
    """Another machine's answer to an ARP request for this node's address."""

    address: str
    mac: str
    interface: str


class WayOut(Value, frozen=True):
    next_hops: tuple[NextHop, ...] = ()
    unrouted_families: tuple[int, ...] = ()  # the kernel has no default route in them, on any link
    claims: tuple[AddressClaim, ...] = ()  # asked only while the way out fails


class ApiWire(Value, frozen=True):
    """What a closer test of the way to the API showed. It is made only after a probe of the API has failed."""

    blackhole: Probe | None = None  # stalled with full-size segments, between two that passed with small ones
    small_segment: int | None = None
    loss: Loss | None = None  # that has lasted, towards the lossy servers together
    lossy_servers: tuple[str, ...] = ()
    # The latest run of connections: to each API server, and to the address that stalled.
    runs: dict[str, Loss] = {}
    run_to_stalled: Loss | None = None

    @property
    def all_runs(self) -> list[Loss]:
        return [*self.runs.values(), *filter(None, [self.run_to_stalled])]
