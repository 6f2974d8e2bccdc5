"""Who cannot reach whom, as groups. Each agent names only a few peers, so the groups are put together from all."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from nodeagent.fleet.verdict import Verdict
from nodeagent.model import annotations
from nodeagent.model.addresses import interface_address
from nodeagent.model.facts import Node
from nodeagent.model.reasons import Reason
from nodeagent.model.text import printable

ZONE_LABEL = "topology.kubernetes.io/zone"
_THROUGH_THE_TUNNEL = ("tunnel", "tcp", "loss")

Pairs = set[tuple[str, str]]


class Side(Struct, frozen=True):
    name: str | None  # such as "zone a", where a zone or a subnet fits
    nodes: tuple[str, ...]


class Split(Struct, frozen=True):
    """The tunnels fail between its two sides."""

    sides: tuple[Side, Side]


def find_splits(verdicts: Sequence[Verdict], nodes: Mapping[str, Node]) -> tuple[Split, ...]:
    # Every node misses one that is broken itself, which belongs to no side.
    broken = {v.node for v in verdicts if v.node_status == "critical" and Reason.PeerTunnelDown not in v.findings}
    pairs = {
        (verdict.node, unreached.peer)
        for verdict in verdicts
        if Reason.PeerTunnelDown in verdict.findings
        for unreached in verdict.unreached_peers
        if unreached.path in _THROUGH_THE_TUNNEL and unreached.peer not in (*broken, verdict.node)
    }
    for place_of in (_zone, _subnet):
        places = {name: place for name, node in nodes.items() if (place := place_of(node))}
        if _fits(pairs, places, {verdict.node for verdict in verdicts}):
            return _between(pairs, places, named=True)
    return _between(pairs, _told_apart(pairs), named=False)


def _zone(node: Node) -> str | None:
    return printable(f"zone {node.labels[ZONE_LABEL]}") if node.labels.get(ZONE_LABEL) else None


def _subnet(node: Node) -> str | None:
    gateway = annotations.gateway(node)
    try:
        return (
            f"subnet {interface_address(gateway.ip_addresses[0]).network}" if gateway and gateway.ip_addresses else None
        )
    except ValueError:
        return None


def _fits(pairs: Pairs, places: Mapping[str, str], asked: set[str]) -> bool:
    """Each pair crosses a border, and most nodes on its two sides are in one: a lone pair is no fault of two zones."""
    involved = {name for pair in pairs for name in pair}
    if not involved <= places.keys() or any(places[one] == places[other] for one, other in pairs):
        return False
    sizes = Counter(places[name] for name in asked | involved if name in places)
    return all(2 * count > sizes[place] for place, count in Counter(map(places.get, involved)).items() if place)


def _told_apart(pairs: Pairs) -> dict[str, str]:
    """A group for each node, and never that of a node that it cannot reach. Unconnected faults share no group."""
    missed: dict[str, set[str]] = defaultdict(set)
    for one, other in pairs:
        missed[one].add(other)
        missed[other].add(one)
    groups: dict[str, str] = {}
    for first in sorted(missed):
        queue = [first]
        for name in queue:
            if name not in groups:
                taken = {groups.get(other) for other in missed[name]}
                groups[name] = next(group for n in range(len(missed)) if (group := f"{first} {n}") not in taken)
                queue += sorted(missed[name] - groups.keys())
    return groups


def _between(pairs: Pairs, groups: Mapping[str, str], *, named: bool) -> tuple[Split, ...]:
    borders: dict[tuple[str, str], set[str]] = defaultdict(set)
    for one, other in pairs:
        first, second = sorted((groups[one], groups[other]))
        borders[first, second] |= {one, other}

    def side(group: str, members: set[str]) -> Side:
        return Side(group if named else None, tuple(sorted(name for name in members if groups[name] == group)))

    largest_first = sorted(borders.items(), key=lambda border: (-len(border[1]), border[0]))
    return tuple(Split((side(one, members), side(other, members))) for (one, other), members in largest_first)
