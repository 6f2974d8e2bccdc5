"""The ways from this node to its peers, and out to the machine network."""

from nodeagent.model.facts.fact import Value
from nodeagent.model.facts.probes import Probe


class Loss(Value, frozen=True):
    """Of one run of probes, or of the last few together."""

    sent: int
    lost: int


class PeerWord(Value, frozen=True):
    """What a peer's agent, and the API, say of that peer."""

    answered: bool = False  # its agent did
    cause: str | None = None  # a grave one of its own
    has_sound_tcp: bool = False  # its connections through the tunnels pass, to every peer that it asks
    ready: bool | None = None
    is_hidden: bool = False  # an agent may run there, behind a firewall or a client certificate

    @property
    def is_excuse(self) -> bool:
        return bool(self.cause) or self.ready is False


class PeerProbe(Value, frozen=True):
    """Pings of, and connections to, one other node through the overlay, in one address family."""

    peer: str
    small: Probe
    full: Probe
    size: int  # of a full-size packet, in bytes with its IP header
    largest: int | None = None  # that passes, where full-size packets vanish and small ones do not
    loss: Loss | None = None
    # These two are asked only of a peer that is silent.
    underlay: Probe | None = None  # a ping of its tunnel address
    ready: bool | None = None
    tcp: Probe | None = None  # to its management port. A refusal is a pass
    # These two are asked only where no such connection passes.
    underlay_tcp: Probe | None = None  # the same, to its tunnel address
    host_ping: Probe | None = None  # of its management port
    loses_connections: bool = False  # `loss` is of those, and not of pings
    word: PeerWord | None = None  # asked only once the tunnel has failed for a while

    @property
    def answers_pings(self) -> bool:
        return self.small.ok or self.full.ok

    @property
    def passes_tcp(self) -> bool:
        return _passed(self.tcp)

    @property
    def answers(self) -> bool:
        return self.answers_pings or self.passes_tcp

    @property
    def answers_beneath(self) -> bool:
        return _passed(self.underlay) or _passed(self.underlay_tcp)

    @property
    def drops_tcp(self) -> bool:
        """Without both comparisons, the peer's firewall may be why no connection passes."""
        is_compared = _passed(self.host_ping) and _passed(self.underlay_tcp)
        return is_compared and not self.passes_tcp and not self.loses_connections


def _passed(probe: Probe | None) -> bool:
    return probe is not None and probe.ok


class Nic(Value, frozen=True):
    name: str
    driver: str | None = None


class Tunnels(Value, frozen=True):
    peers: tuple[PeerProbe, ...] = ()  # those that were asked last
    known: int = 0  # peers that tunnels lead to
    other_nodes: int = 0  # that OVN knows of, with a tunnel or without
    untried_families: tuple[int, ...] = ()  # this node's own router did not answer in them
    nics: tuple[Nic, ...] = ()  # beneath the tunnels. Looked up only while TCP is dropped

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
