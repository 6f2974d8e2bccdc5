"""The southbound load balancers of cluster DNS, which tell an outage of DNS from a fault of this node."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Raw

from nodeagent.sources.ovs.rows import Table, apply_updates, changed_map
from nodeagent.sources.ovs.rpc import Connection, Refused

_SERVICES = ("openshift-dns/dns-default", "kube-system/kube-dns", "kube-system/coredns")
_MONITOR, _TABLE = "dns", "Load_Balancer"


class DnsBalancers:
    def __init__(self, node_name: str, changed: Callable[[], None]) -> None:
        # Those on the node's switch. The router's can differ: OpenShift gives pods only their own node's DNS pod.
        scopes = ("cluster", f"node_switch_{node_name}", f"node_router+switch_{node_name}")
        self._any_of = [["name", "==", f"Service_{service}_UDP_{scope}"] for service in _SERVICES for scope in scopes]
        self._rows = Table[dict[str, str]]({}, lambda vips, row: changed_map(vips, row.vips))
        self._changed = changed

    async def follow(self, connection: Connection, database: str) -> None:
        if not connection.is_monitoring(_MONITOR):
            self._rows.rows.clear()
            with suppress(Refused):  # an old schema has no such table
                request = {_TABLE: {"columns": ["vips"], "where": self._any_of}}
                await connection.monitor(_MONITOR, database, request, self._take)

    def backends(self) -> dict[str, tuple[str, ...]]:
        return {vip: tuple(filter(None, listed.split(","))) for vips in self._rows for vip, listed in vips.items()}

    def _take(self, updates: Raw) -> None:
        apply_updates(updates, {_TABLE: self._rows})
        self._changed()
