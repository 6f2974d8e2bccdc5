"""What the kernel has counted, and the state of its bonds."""

from nodeagent.model.facts.fact import Value


class Count(Value, frozen=True):
    total: int  # since the boot
    recent: int | None = None  # in a spell that is not over yet. None: there is only one reading, as in an archive


class Drops(Value, frozen=True):
    """Packets that the kernel dropped for want of something. None where it keeps no such count."""

    conntrack: Count | None = None  # room in the connection tracking table
    ipv4_neighbours: Count | None = None  # room in a neighbour table, which all network namespaces share
    ipv6_neighbours: Count | None = None
    ipsec_in: Count | None = None  # a security association
    ipsec_out: Count | None = None


class Bond(Value, frozen=True):
    name: str
    up: tuple[str, ...]  # its members
    down: tuple[str, ...] = ()


class TunnelIntake(Value, frozen=True):
    """Geneve packets for this node over a short time. They are counted only while no peer answers."""

    arrived: int = 0  # at the links with the tunnel addresses, ahead of the host's firewall
    delivered: int = 0  # to the Geneve device
    refused: int = 0  # of any kind, by UDP or IPsec, for a bad checksum or a missing key
