"""The pods' way to their gateway router, and its two ways: out by the node's next hop, and back to the pods."""

from collections.abc import Iterator

from msgspec.structs import replace

from nodeagent.model import annotations
from nodeagent.model.addresses import Address, InterfaceAddress
from nodeagent.model.facts.audits import Difference
from nodeagent.model.reasons import Reason
from nodeagent.model.text import listed
from nodeagent.ovn.audits.frame import Compared, Given, Reading, Untried, audit, held, holder, select
from nodeagent.ovn.audits.rows import Binding, Route, RouterPort, RoutingRouter, addresses_of, bare, family, parsed
from nodeagent.ovn.names import DEFAULT_NETWORK

_DEFAULT_ROUTES = {4: "0.0.0.0/0", 6: "::/0"}


@audit(
    north=(RoutingRouter, Route, RouterPort),
    south=(Binding,),
    facts=("node",),
    on=lambda network: network.role != "secondary" and network.topology != "localnet",
)
def gateway_routes(given: Given) -> Reading[Compared]:
    """The management port's address stands for the pods', and gives the network's families."""
    node = given.facts.node.value.node if given.facts.node.value else None
    gateway = annotations.gateway(node) if node else None
    router = yield from holder(RoutingRouter, given.names.gateway_router, given.network)
    if (router is None and not given.network.role) or (gateway and not gateway.mode):
        return Compared()
    pods = yield from addresses_of(given.names.management_port)
    if router is None or not pods:
        raise Untried("it has no gateway router, or no management port")
    if gateway is None:
        raise Untried("the Node's l3-gateway-config is not known")
    routes = [row for row in (yield from held(Route, router.static_routes)).values() if row.is_by_destination]
    ports = yield from held(RouterPort, router.ports)
    connected = [ip for port in ports.values() for ip in map(parsed, port.networks) if ip]
    is_default = given.network.name == DEFAULT_NETWORK
    # A network can be given another bridge, whose next hop the annotation does not have.
    is_on_the_bridge = is_default or any(parsed(text) in connected for text in gateway.ip_addresses or ())
    found = []
    for pod in pods:
        hops = [bare(hop) for hop in gateway.next_hops or () if family(hop) == pod.version and is_on_the_bridge]
        # A Node that the API has not confirmed may have an old next hop.
        is_exact = is_default and given.facts.node.problem is None
        for problem in (*_way_out(routes, hops, is_exact), *_way_back(routes, connected, pod.ip)):
            difference = Difference(
                Reason.GatewayRouterRouteMissing,
                f"The gateway router {router.name}",
                *problem,
                families=(pod.version,),
                evidence={"router": router.name},
                is_total=gateway.mode == "shared",  # else pods leave by the host
                rows=(Route.table, *router.static_routes),
            )
            found.append(difference)
    if given.network.topology == "layer3":
        found += yield from _way_to_gateway(given, pods, {str(each.ip) for each in (*connected, *pods)})
    return Compared(1, found)


def _way_to_gateway(given: Given, pods: list[InterfaceAddress], hops: set[str]) -> Reading[list[Difference]]:
    """By a route for their source, which leads to the host in local gateway mode."""
    router = yield from holder(RoutingRouter, given.names.cluster_router, given.network)
    if router is None:
        return []
    defaults = (("ip_prefix", "==", _DEFAULT_ROUTES[pod.version]) for pod in pods)
    routes = yield from select(Route, ("policy", "==", "src-ip"), *defaults)
    own = {
        uuid: net.network for uuid in router.static_routes if uuid in routes and (net := parsed(routes[uuid].ip_prefix))
    }
    subject, found = f"The cluster router {router.name}", []
    for pod in pods:
        lengths = {uuid: net.prefixlen for uuid, net in own.items() if pod.ip in net}
        # OVN shares the connections among the routes of the longest prefix.
        chosen = (
            uuid for uuid in lengths if lengths[uuid] == max(lengths.values()) and routes[uuid].policy == "src-ip"
        )
        evidence = {"router": router.name}
        if stray := next((uuid for uuid in chosen if bare(routes[uuid].nexthop) not in hops), None):
            problem = f"has an IPv{pod.version} route from the pods that misses the gateway"
            expected = f"via an address of {given.names.gateway_router} or of the management port"
            actual = f"{routes[stray].ip_prefix} via {routes[stray].nexthop}"
            evidence["stale_row"] = stray
        elif not lengths and given.network.name != DEFAULT_NETWORK:  # where a trace names it within seconds
            problem = f"has no IPv{pod.version} route from the pods to the gateway"
            expected, actual = f"a src-ip route that covers {pod.ip}", "none"
        else:
            continue
        told = Difference(Reason.GatewayRouterRouteMissing, subject, problem, expected, actual, evidence=evidence)
        found.append(replace(told, families=(pod.version,), rows=(Route.table, *lengths)))
    return found


def _way_out(routes: list[Route], hops: list[str], is_exact: bool) -> Iterator[tuple[str, str, str]]:
    for hop in hops[:1]:
        prefix = _DEFAULT_ROUTES[family(hop)]
        actual = sorted(bare(route.nexthop) for route in routes if route.ip_prefix == prefix)
        if not actual:
            yield f"has no IPv{family(hop)} default route", f"{prefix} via {hop}", "none"
        elif is_exact and set(hops).isdisjoint(actual):
            problem = f"has no IPv{family(hop)} default route by the node's next hop"
            yield problem, f"{prefix} via {hop}", f"via {listed(actual)}"


def _way_back(routes: list[Route], connected: list[InterfaceAddress], pod: Address) -> Iterator[tuple[str, str, str]]:
    """An older layer 2 network has none, as its router is on the pods' own switch."""
    reached = (*connected, *(parsed(route.ip_prefix) for route in routes))
    if not any(each and each.network.prefixlen and pod in each.network for each in reached):
        yield f"has no IPv{pod.version} route back to the pods", f"a route that covers {pod}", "none"
