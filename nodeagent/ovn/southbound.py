"""Views of a southbound database."""

from collections.abc import Collection

from nodeagent.model.facts import PortRecord, Southbound
from nodeagent.ovn import names
from nodeagent.ovn.tables import Chassis, Encap, PortBinding, SouthboundBalancer
from nodeagent.ovn.views import Query, View, has_pair, named


def port_record(port: PortBinding) -> PortRecord | None:
    split = (entry.split() for entry in port.mac)
    return next((PortRecord(words[0].lower(), tuple(words[1:])) for words in split if words and ":" in words[0]), None)


class SouthboundView(View[Southbound]):
    """This node's management port, and the backends of the API and of cluster DNS. A central database has them too."""

    def __init__(self, node: str) -> None:
        super().__init__()
        # A balancer's owner is not copied from the northbound database, which leaves its name to go by.
        # The router's can differ from the switch's: OpenShift gives pods only their own node's DNS pod.
        self._api = names.switch_balancers(names.API_SERVICE, "TCP", node)
        self._dns = [name for service in names.DNS_SERVICES for name in names.switch_balancers(service, "UDP", node)]
        self._queries = (
            Query(PortBinding, (("logical_port", "==", names.Names(node).management_port),)),
            Query(SouthboundBalancer, named([*self._api, *self._dns])),
        )

    def queries(self) -> tuple[Query, ...]:
        return self._queries

    def fact(self) -> Southbound:
        port = next(iter(self.rows(PortBinding).values()), PortBinding())
        return Southbound(port_record(port), self._backends(self._api), self._backends(self._dns))

    def _backends(self, balancers: Collection[str]) -> dict[str, tuple[str, ...]]:
        rows = self.rows(SouthboundBalancer).values()
        return dict(pair for row in rows if row.name in balancers for pair in row.backends().items())


class PeerAddressesView(View[dict[str, str]]):
    """Each other node's tunnel address. All networks share it."""

    def queries(self) -> tuple[Query, ...]:
        return Query(Chassis, (has_pair("other_config", "is-remote", "true"),)), Query(Encap)

    def fact(self) -> dict[str, str]:
        addresses = {encap.chassis_name: encap.ip for encap in self.rows(Encap).values()}
        return {chassis.hostname: addresses.get(chassis.name, "") for chassis in self.rows(Chassis).values()}
