"""Views of a node's own northbound database."""

from typing import Any

from nodeagent.model.facts import OvnNetwork, Translations
from nodeagent.ovn import names
from nodeagent.ovn.names import Names
from nodeagent.ovn.tables import LogicalSwitch, Nat, NorthboundBalancer, Router, SourceRoute, StaticRoute
from nodeagent.ovn.views import Query, View, has_pair, named

MAX_NETWORKS = 1000


class NetworksView(View[tuple[OvnNetwork, ...]]):
    """The networks that have a switch on this node, besides the default one."""

    def queries(self) -> tuple[Query, ...]:
        return (Query(LogicalSwitch),)

    def fact(self) -> tuple[OvnNetwork, ...]:
        # Not every switch of a network has its role.
        switches = sorted(self.rows(LogicalSwitch).values(), key=lambda row: (row.network, row.role or ""))
        found = {row.network: OvnNetwork(row.network, row.topology or "", row.role or "") for row in switches}
        found.pop(names.DEFAULT_NETWORK, None)
        return tuple(found.values())[:MAX_NETWORKS]


def _router(view: View[Any], network: str) -> Router | None:
    """Of those with the name that was asked for. Two networks' names can give the same prefix."""
    return next((router for router in view.rows(Router).values() if router.network == network), None)


class PeerSubnetsView(View[list[tuple[str, str]]]):
    """Each other node's name with each of its subnets, on one layer 3 network.

    All networks together can have 100,000 routes, and before mid-2025 a route does not name its network. So they
    are asked for by the UUIDs that the network's cluster router holds. Of too many, a part is read.
    """

    def __init__(self, network: str = names.DEFAULT_NETWORK) -> None:
        super().__init__()
        self.network = network

    def queries(self) -> tuple[Query, ...]:
        router = _router(self, self.network) or Router()
        name = Names("", self.network).cluster_router
        return Query(Router, named([name])), Query(StaticRoute, uuids=router.static_routes)

    def fact(self) -> list[tuple[str, str]]:
        # Each peer has a second route, to its join address alone.
        return sorted(
            (r.peer, r.ip_prefix) for r in self.rows(StaticRoute).values() if r.peer and is_subnet(r.ip_prefix)
        )


def is_subnet(prefix: str) -> bool:
    return "/" in prefix and not prefix.endswith("/128" if ":" in prefix else "/32")


class TranslationsView(View[Translations]):
    """The API's load balancers, and the NAT of the default network's gateway router."""

    def __init__(self, node: str) -> None:
        super().__init__()
        api = names.API_SERVICE
        by_name = named([*names.switch_balancers(api, "TCP", node), names.router_balancer(api, "TCP", node)])
        self._queries = (
            Query(NorthboundBalancer, (has_pair("external_ids", names.OWNER, api), *by_name)),
            Query(Router, named([Names(node).gateway_router])),
            # These two change with the pods, so they go by conditions that do not. Other networks add few.
            Query(Nat, (("type", "!=", "dnat"),)),
            Query(SourceRoute, (("policy", "==", "src-ip"),)),
        )

    def queries(self) -> tuple[Query, ...]:
        return self._queries

    def fact(self) -> Translations:
        own = (row for row in self.rows(NorthboundBalancer).values() if row.network in (None, names.DEFAULT_NETWORK))
        balancers = tuple(sorted({pair for row in own for pair in row.backends().items()}))
        if (router := _router(self, names.DEFAULT_NETWORK)) is None:
            return Translations(balancers)
        nat, routes = self.rows(Nat), self.rows(SourceRoute)
        return Translations(
            balancers,
            snat_sources=tuple(sorted({nat[uuid].logical_ip for uuid in router.nat if uuid in nat})),
            rerouted_sources=tuple(sorted({routes[uuid].ip_prefix for uuid in router.static_routes if uuid in routes})),
        )
