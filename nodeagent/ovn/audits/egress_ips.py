"""An EgressIP's rows, against the ports of the pods, the routes to the peers, and each other."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from nodeagent.model.addresses import Address, Network, literal_address, literal_network, without_prefix
from nodeagent.model.facts.audits import Difference
from nodeagent.model.reasons import Reason
from nodeagent.model.text import listed
from nodeagent.ovn import names
from nodeagent.ovn.audits.frame import (
    THE_DEFAULT_NETWORK,
    Compared,
    Given,
    Reading,
    Untried,
    audit,
    held,
    holder,
    select,
)
from nodeagent.ovn.audits.rows import AddressedPort, NamedRouterPort, SwitchWithPorts
from nodeagent.ovn.egress_ips import EgressNat, Reroute
from nodeagent.ovn.rows import Row, key
from nodeagent.ovn.tables import Holder, Router, StaticRoute
from nodeagent.ovn.views import named

MAX_HOPS = 200  # each costs the server a pass through all routes

E = TypeVar("E", Reroute, EgressNat)


class _Router(Holder, frozen=True):
    table = Router.table
    policies: tuple[str, ...] = ()


class _Port(AddressedPort, frozen=True):
    announces: str | None = key("options", "nat-addresses")


class _Route(Row, frozen=True):
    table = StaticRoute.table
    ip_prefix: str = ""
    nexthop: str = ""
    policy: str = ""


class _Records(NamedTuple):
    """Of one network."""

    given: Given
    router: str
    reroutes: dict[Address, dict[str, Reroute]]  # by source, then by UUID
    translations: dict[Address, dict[str, EgressNat]]
    owners: dict[Address, dict[str, str]]  # the pods whose ports have an address, by the port's UUID
    subnets: list[Network]  # of the switch
    gateways: set[Address]  # the gateway router's addresses towards the pods
    management: set[Address]
    routes: list[_Route]  # of the router: by source, to one of the hops, and to virtual machines
    known_hops: set[Address]

    def is_local(self, ip: Address) -> bool:
        return any(ip in subnet for subnet in self.subnets)

    def may_migrate(self, ip: Address, row: Reroute | EgressNat) -> bool:
        """A virtual machine takes its address along to other nodes, and two pods share it meanwhile."""
        is_routed_alone = any(route.ip_prefix == str(ip) for route in self.routes)
        return is_routed_alone or "/virt-launcher-" in (row.pod or "")


@audit(
    north=(_Router, Router, SwitchWithPorts, _Port, NamedRouterPort, _Route, Reroute, EgressNat),
    on=lambda network: network.role == "primary",
)
def egress_ips(given: Given) -> Reading[Compared]:
    own, is_default = given.names, given.network is THE_DEFAULT_NETWORK
    is_layer_2 = given.network.topology == "layer2"
    router = yield from holder(_Router, own.pods_router(given.network.topology), given.network)
    if router is None and is_layer_2:  # older releases have only the gateway router there
        router = yield from holder(_Router, own.gateway_router, given.network)
    reroutes = _by_source((yield from held(Reroute, router.policies))) if router else {}
    # Other networks are translated by flows of the gateway bridge.
    nat = (yield from select(EgressNat, ("logical_port", "==", own.management_port))) if is_default else {}
    translations = _by_source(nat)
    if router is None or not (reroutes or translations):
        return Compared()
    if router.name == own.gateway_router:
        raise Untried("its EgressIPs have the layout of an older release")
    records = yield from _read(given, router.name, reroutes, translations)
    differences = [found for ip in {*reroutes, *translations} if (found := next(_of_address(records, ip), None))]
    if is_default:
        differences += yield from _doubled_snat(records)
        differences += yield from _unannounced(records)
        differences += _no_way_for_far_pods(records)
    return Compared(len({*reroutes, *translations}), differences)


def _by_source(rows: dict[str, E]) -> dict[Address, dict[str, E]]:
    found: dict[Address, dict[str, E]] = {}
    for uuid, row in sorted(rows.items()):
        if source := row.source:
            found.setdefault(source, {})[uuid] = row
    return found


def _read(
    given: Given, router: str, reroutes: dict[Address, dict[str, Reroute]], translations: dict[Address, Any]
) -> Reading[_Records]:
    own, is_layer_2 = given.names, given.network.topology == "layer2"
    switch_name = own.layer2_switch if is_layer_2 else own.switch
    inner, outer = (own.layer2_router_port, own.layer2_gateway_port) if is_layer_2 else (own.router_port, own.join_port)
    switch = yield from holder(SwitchWithPorts, switch_name, given.network)
    networks = {
        port.name: port.networks for port in (yield from select(NamedRouterPort, *named([inner, outer]))).values()
    }
    if switch is None or len(networks) < 2:
        raise Untried("its switch or its gateway router is missing, or of an unknown layout")
    owners: dict[Address, dict[str, str]] = {}
    management: set[Address] = set()
    for uuid, port in (yield from held(_Port, switch.ports)).items():
        addresses = set(port.ips)
        if port.name == own.management_port:
            management = addresses
        elif pod := names.pod_of_port(port.name):
            for ip in addresses:
                owners.setdefault(ip, {})[uuid] = pod
    hops = sorted({hop for rows in reroutes.values() for row in rows.values() for hop in row.nexthops})
    if len(hops) > MAX_HOPS:
        raise Untried(f"its EgressIPs are on over {MAX_HOPS} nodes")
    # Only an address with no port can be that of a virtual machine that runs elsewhere.
    subnets = list(filter(None, map(literal_network, networks[inner])))
    away = [str(ip) for ip in {*reroutes, *translations} if ip not in owners and any(ip in net for net in subnets)]
    wanted = [*(("nexthop", "==", hop) for hop in hops), *(("ip_prefix", "==", ip) for ip in sorted(away)[:MAX_HOPS])]
    routes = yield from select(_Route, ("policy", "==", "src-ip"), *wanted)
    listing = (yield from holder(Router, router, given.network)) or Router()
    own_routes = [routes[uuid] for uuid in listing.static_routes if uuid in routes]
    gateways = _addresses(networks[outer])
    # Each current peer is the next hop of a route. On layer 2, one that has yet to be upgraded is in the join subnet.
    known = gateways | management | _addresses(tuple(route.nexthop for route in own_routes))
    if is_layer_2:
        joins = list(filter(None, map(literal_network, networks[outer])))
        known |= {hop for hop in _addresses(tuple(hops)) if any(hop in net for net in joins)}
    return _Records(given, router, reroutes, translations, owners, subnets, gateways, management, own_routes, known)


def _addresses(texts: tuple[str, ...]) -> set[Address]:
    return set(filter(None, map(without_prefix, texts)))


def _of_address(records: _Records, ip: Address) -> Iterator[Difference]:
    """The first one is the cause of any others."""
    reroutes, translations = records.reroutes.get(ip, {}), records.translations.get(ip, {})
    gateway_router = records.given.names.gateway_router
    for uuid, reroute in reroutes.items():
        yield from _left_over(records, ip, uuid, reroute, "reroute", {"router": records.router, "column": "policies"})
    for uuid, nat in translations.items():
        yield from _left_over(records, ip, uuid, nat, "NAT row", {"router": gateway_router, "column": "nat"})
    rows: list[Reroute | EgressNat] = [*reroutes.values(), *translations.values()]
    # A row that went lately dates a difference too, and an archive knows that by its table.
    dated_by = (*reroutes, *translations, Reroute.table, EgressNat.table, _Route.table)

    def differs(problem: str, expected: str, actual: str, **evidence: str) -> Difference:
        pod = rows[0].pod or next(iter(records.owners.get(ip, {}).values()), None)
        what = f"pod {pod} ({ip})" if pod else str(ip)
        return _difference(records, rows[0], problem.format(what), expected, actual, pod, ip, dated_by, evidence)

    hops = {hop for row in reroutes.values() for hop in _addresses(row.nexthops)}
    if len({row.nexthops for row in reroutes.values()}) > 1 and not records.may_migrate(ip, rows[0]):
        each = listed(f"{row.egress_ip} by {listed(row.nexthops)}" for row in reroutes.values())
        yield differs("has a reroute for {} that contradicts another", "one reroute", each)
    if len({row.external_ip for row in translations.values()}) > 1:
        each = listed(f"{row.egress_ip} to {row.external_ip}" for row in translations.values())
        yield differs("has a NAT row for {} that contradicts another", "one NAT row", each)
    if astray := sorted(map(str, hops - records.known_hops)):
        expected = "this node's gateway router or management port, or another node's transit address"
        yield differs(
            f"reroutes {{}} to {listed(astray)}, which is not the address of any node in its routes",
            expected,
            listed(sorted(hops)),
        )
    if records.given.network is not THE_DEFAULT_NETWORK or ip not in records.owners:
        return
    gateway = listed(each for each in records.gateways if each.version == ip.version)
    if hops & records.gateways and not translations:
        problem = "reroutes {} to this node's gateway router, which has no NAT row to the egress address"
        yield differs(problem, f"a NAT row on {gateway_router}", "none", recreate="yes")
    if translations and not hops & records.gateways:
        problem = "has a NAT row for {}, but no reroute to this node's gateway router"
        yield differs(problem, f"a reroute to {gateway}", listed(sorted(hops)) or "none", recreate="yes")


def _left_over(
    records: _Records, ip: Address, uuid: str, row: Reroute | EgressNat, kind: str, evidence: dict[str, str]
) -> Iterator[Difference]:
    owners = records.owners.get(ip, {})
    is_sound = bool(owners) if row.pod is None else row.pod in owners.values()
    if is_sound or not records.is_local(ip) or records.may_migrate(ip, row):
        return
    heir = min(owners.values(), default=None)
    problem = f"has a {kind} left over for {ip}" + f", the former address of pod {row.pod}" * bool(row.pod)
    problem += f", which now captures pod {heir}" if heir else ", which will capture the next pod that gets it"
    expected, actual = f"{ip} on the port of {row.pod or 'a pod'}", f"on that of {heir}" if heir else "on no port"
    dated_by = (uuid, *owners, row.pod or _Port.table)
    yield _difference(records, row, problem, expected, actual, heir, ip, dated_by, evidence | {"stale_row": uuid})


def _doubled_snat(records: _Records) -> Reading[list[Difference]]:
    """OVN chooses freely between two rows for one address."""
    local = {ip: rows for ip, rows in records.translations.items() if ip in records.owners}
    gateway = (yield from holder(Router, records.given.names.gateway_router, records.given.network)) if local else None
    egress = {uuid for rows in records.translations.values() for uuid in rows}
    ordinary = (yield from held(EgressNat, (uuid for uuid in gateway.nat if uuid not in egress))) if gateway else {}
    found = []
    for uuid in ordinary:
        if (ip := literal_address(ordinary[uuid].logical_ip)) and ip in local:
            row, pod = next(iter(local[ip].values())), min(records.owners[ip].values())
            problem = f"translates pod {pod} ({ip}), which still has its SNAT to the node's address too"
            actual = f"{row.external_ip} and {ordinary[uuid].external_ip}"
            evidence = {"router": records.given.names.gateway_router, "column": "nat", "stale_row": uuid}
            found.append(
                _difference(records, row, problem, row.external_ip, actual, pod, ip, (uuid, *local[ip]), evidence)
            )
    return found


def _unannounced(records: _Records) -> Reading[list[Difference]]:
    name = records.given.names.external_port
    ports = (yield from select(_Port, *named([name]))) if records.translations else {}
    addresses = sorted({row.external_ip for rows in records.translations.values() for row in rows.values()})
    return [
        Difference(
            Reason.EgressIPStale,
            f"Port {name}",
            "does not announce this node's egress addresses, so the network may send their replies elsewhere",
            f"nat-addresses=router, for {listed(addresses)}",
            port.announces or "not set",
            evidence={"router": records.given.names.gateway_router, "silent_port": name},
            rows=(uuid,),
        )
        for uuid, port in ports.items()
        if port.announces != "router"
    ]


def _no_way_for_far_pods(records: _Records) -> list[Difference]:
    """The router drops a packet that no route matches, before it looks at its policies."""
    by_source = [
        (net, route)
        for route in records.routes
        if route.policy == "src-ip" and (net := literal_network(route.ip_prefix))
    ]
    rerouted = (ip for ip, rows in records.reroutes.items() if _goes_to_host(records, rows))
    far = [ip for ip in {*records.translations, *rerouted} if not records.is_local(ip)]
    # OVN shares the connections among twins. A reroute to the host replaces the route's next hop.
    translated, hops = [ip for ip in far if ip not in records.reroutes], records.gateways | records.management
    astray = sorted(
        f"{net} via {route.nexthop}"
        for net, route in by_source
        if without_prefix(route.nexthop) not in hops and any(ip in net for ip in translated)
    )
    if lost := sorted(str(ip) for ip in far if not any(ip in net for net, _ in by_source)):
        fault, actual = "no route", f"none that covers {listed(lost)}"
    elif astray:
        fault, actual = "a route with a wrong next hop", listed(astray)
    else:
        return []
    problem = f"has {fault} for other nodes' pods that leave by this node's egress addresses"
    expected = f"a src-ip route for the whole cluster subnet, by {listed(sorted(map(str, records.gateways)))}"
    evidence = {"router": records.router}
    subject = f"Router {records.router}"
    return [
        Difference(Reason.EgressIPStale, subject, problem, expected, actual, evidence=evidence, rows=(_Route.table,))
    ]


def _goes_to_host(records: _Records, rows: dict[str, Reroute]) -> bool:
    return any(_addresses(row.nexthops) & records.management for row in rows.values())


def _difference(
    records: _Records,
    row: Reroute | EgressNat,
    problem: str,
    expected: str,
    actual: str,
    pod: str | None,
    ip: Address,
    rows: tuple[str, ...],
    evidence: dict[str, str],
) -> Difference:
    told = {"egress_ip": row.egress_ip or "", "router": records.router, **evidence}
    if told.pop("recreate", None) and pod:
        told["namespace"], _, told["pod"] = pod.partition("/")
    return Difference(
        Reason.EgressIPStale,
        f"The EgressIP {row.egress_ip}",
        problem,
        expected,
        actual,
        pods=(pod,) if pod else (),
        families=(ip.version,),
        evidence=told,
        rows=rows,
    )
