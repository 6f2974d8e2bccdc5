"""This node's way to each other node on a layer 3 network: routes, a transit port, a chassis and a tunnel address."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from nodeagent.model.addresses import Network, literal_network
from nodeagent.model.facts.audits import Difference
from nodeagent.model.facts.fact import current
from nodeagent.model.reasons import Reason
from nodeagent.model.text import listed
from nodeagent.ovn import names
from nodeagent.ovn.audits.frame import Compared, Given, Reading, Untried, audit, held, holder, select
from nodeagent.ovn.audits.rows import Binding, Route, RoutingRouter, addresses_of, bare, family, ports_of
from nodeagent.ovn.northbound import is_subnet
from nodeagent.ovn.tables import Chassis, Datapath, Encap


@audit(
    north=(RoutingRouter, Route),
    south=(Datapath, Binding, Chassis, Encap),
    facts=("peer_ends",),
    on=lambda network: network.topology == "layer3",
)
def peer_routes(given: Given) -> Reading[Compared]:
    """With no overlay, or no other node, there are neither such routes nor such ports."""
    router = yield from holder(RoutingRouter, given.names.cluster_router, given.network)
    if router is None:
        raise Untried("it has no cluster router")
    all_routes = yield from held(Route, router.static_routes)
    routes = [row for row in all_routes.values() if row.is_by_destination]
    transit = yield from ports_of(given.names.transit_switch)
    ports = {names.node_of_transit_port(row.logical_port): row for row in transit.values() if row.type == "remote"}
    if None in ports or (ports and routes and _are_unnamed(routes, ports.values())):
        raise Untried("its routes and transit ports do not name their nodes")
    by_peer: dict[str, list[Route]] = {peer: [] for peer in ports if peer}
    for route in routes:
        if route.peer:
            by_peer.setdefault(route.peer, []).append(route)
    if not by_peer:
        return Compared()
    chassis = yield from select(Chassis)
    own = [ip.network for ip in (yield from addresses_of(given.names.router_port))]
    # A secondary network has no gateway routers, and so no join addresses.
    is_default = given.network.name == names.DEFAULT_NETWORK
    has_joins = is_default or any(route.peer and not is_subnet(route.ip_prefix) for route in routes)
    found: list[Difference] = []
    for peer, its_routes in by_peer.items():
        if port := ports.get(peer):
            found += _wrong_routes(peer, its_routes, port, {subnet.version for subnet in own}, has_joins)
            found += _wrong_binding(peer, chassis.get(port.chassis))
        else:
            found.append(_no_port(peer, its_routes, any(row.hostname == peer for row in chassis.values())))
        found += _overlaps(peer, its_routes, own)
    found += _twins(routes, ports)
    if is_default and (ends := current(given.facts.peer_ends)):
        bound = {peer: chassis[port.chassis] for peer, port in ports.items() if peer and port.chassis in chassis}
        found += _stale_ends(bound, (yield from select(Encap)).values(), ends)
    rows = _rows_by_peer(all_routes, transit, chassis) if found else {}
    return Compared(len(by_peer), [_placed(each, router.name, rows, ports) for each in found])


def _rows_by_peer(
    routes: dict[str, Route], ports: dict[str, Binding], chassis: dict[str, Chassis]
) -> dict[str | None, list[str]]:
    rows: dict[str | None, list[str]] = defaultdict(list)
    for peer, uuid in chain(
        ((row.peer, uuid) for uuid, row in routes.items()),
        ((names.node_of_transit_port(row.logical_port), uuid) for uuid, row in ports.items()),
        ((row.hostname, uuid) for uuid, row in chassis.items()),
    ):
        rows[peer].append(uuid)
    return rows


def _placed(
    difference: Difference, router: str, rows: dict[str | None, list[str]], ports: Collection[str | None]
) -> Difference:
    """Pods' bindings are deleted all the time, which says nothing of a peer that still has its own."""
    lost = (Route.table, Chassis.table) + (Binding.table,) * any(peer not in ports for peer in difference.peers)
    own = (uuid for peer in difference.peers for uuid in rows[peer])
    return replace(difference, evidence={"router": router, **difference.evidence}, rows=(*lost, *own))


def _are_unnamed(routes: list[Route], ports: Iterable[Binding]) -> bool:
    if any(route.peer for route in routes):
        return False
    hops = {bare(address) for port in ports for address in port.addresses}
    return any(bare(route.nexthop) in hops and is_subnet(route.ip_prefix) for route in routes)


def _stale(peer: str, problem: str, expected: str, actual: str, *families: int, **evidence: str) -> Difference:
    return Difference(
        Reason.PeerRouteStale,
        f"Node {peer}",
        problem,
        expected,
        actual or "none",
        peers=(peer,),
        families=families,
        evidence={"peer": peer, **evidence},
    )


def _told(routes: Iterable[Route]) -> str:
    return listed(sorted(f"{route.ip_prefix} via {route.nexthop}" for route in routes))


def _twins(routes: list[Route], present: Collection[str | None]) -> Iterator[Difference]:
    """OVN shares the connections among routes of one prefix."""
    by_prefix: dict[str, list[Route]] = defaultdict(list)
    for route in routes:
        by_prefix[route.ip_prefix].append(route)
    for prefix, twins in by_prefix.items():
        peers = sorted({route.peer for route in twins if route.peer}, key=lambda peer: (peer not in present, peer))
        if peers and len({route.nexthop for route in twins}) > 1:
            problem = f"shares {prefix} with another route in this node's OVN, so some connections go astray"
            actual = listed(sorted(f"via {route.nexthop} ({route.peer or 'no node'})" for route in twins))
            yield replace(_stale(peers[0], problem, "one route", actual, family(prefix)), peers=tuple(peers))


def _wrong_routes(
    peer: str, routes: list[Route], port: Binding, families: set[int], has_joins: bool
) -> Iterator[Difference]:
    for hop in (bare(address) for address in port.addresses if family(address) in families):
        version = family(hop)
        own = [route for route in routes if family(route.ip_prefix) == version]
        subnets = {route.ip_prefix for route in own if is_subnet(route.ip_prefix)}
        if astray := [route for route in own if bare(route.nexthop) != hop]:
            problem = f"has an IPv{version} route in this node's OVN that misses its transit port"
            yield _stale(peer, problem, f"via {hop}", _told(astray), version)
        elif len(subnets) != 1:
            problem = f"has {'several routes to IPv{} subnets' if subnets else 'no route to its IPv{} subnet'}"
            yield _stale(peer, f"{problem.format(version)} in this node's OVN", f"one via {hop}", _told(own), version)
        elif has_joins and all(is_subnet(route.ip_prefix) for route in own):
            problem = f"has no route to its IPv{version} join address in this node's OVN, which its node ports need"
            yield _stale(peer, problem, f"one via {hop}", _told(own), version)


def _wrong_binding(peer: str, chassis: Chassis | None) -> Iterator[Difference]:
    if chassis is None or chassis.hostname not in (peer, ""):
        problem = "has a transit port in this node's OVN that is not bound to its chassis"
        yield _stale(peer, problem, f"bound to {peer}", f"bound to {chassis.hostname}" if chassis else "unbound")


def _no_port(peer: str, routes: list[Route], has_chassis: bool) -> Difference:
    if has_chassis:
        return _stale(peer, "has routes in this node's OVN, but no transit port", "a transit port", "")
    first = min(routes, key=lambda route: (not is_subnet(route.ip_prefix), route.ip_prefix))
    left = {"stale_prefix": first.ip_prefix, "stale_hop": first.nexthop}
    return _stale(peer, "is gone from this node's OVN, but its routes are left", "no route", _told(routes), **left)


def _overlaps(peer: str, routes: list[Route], own: list[Network]) -> Iterator[Difference]:
    for route in (route for route in routes if is_subnet(route.ip_prefix)):
        if subnet := literal_network(route.ip_prefix):
            for mine in (mine for mine in own if mine.version == subnet.version and mine.overlaps(subnet)):
                problem = f"has the route {subnet} in this node's OVN, which overlaps this node's own subnet"
                yield _stale(peer, problem, f"a subnet outside {mine}", _told([route]), subnet.version)


def _stale_ends(
    chassis: dict[str, Chassis], encaps: Iterable[Encap], ends: dict[str, tuple[str, ...]]
) -> Iterator[Difference]:
    recorded: dict[str, set[str]] = defaultdict(set)
    for encap in encaps:
        recorded[encap.chassis_name].add(bare(encap.ip))
    for peer, row in chassis.items():
        if ends.get(peer) and not recorded[row.name] <= set(map(bare, ends[peer])):
            problem = "has another tunnel address in this node's OVN than its Node gives"
            yield _stale(peer, problem, listed(ends[peer]), listed(sorted(recorded[row.name])), chassis=row.name)
