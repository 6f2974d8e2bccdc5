"""The nodes' reroutes and NAT rows, against the EgressIP objects and each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from nodeagent.model.addresses import literal_address
from nodeagent.model.facts.audits import Difference
from nodeagent.model.reasons import Reason
from nodeagent.model.text import listed, printable
from nodeagent.ovn.audits.rows import bare, family
from nodeagent.ovn.comparison.catalogue import PRIMARY_NETWORK_LABEL
from nodeagent.ovn.comparison.layout import Layout
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.ovn.objects import Metadata, Namespace, Selector, Wire
from nodeagent.ovn.scan import EgressRow, Summary


class _Spec(Wire, frozen=True):
    addresses: tuple[str, ...] = msgspec.field(default=(), name="egressIPs")
    namespace_selector: Selector = Selector()
    pod_selector: Selector = Selector()


class _Assignment(Wire, frozen=True):
    node: str
    address: str = msgspec.field(name="egressIP")


class _Status(Wire, frozen=True):
    items: tuple[_Assignment, ...] | None = None


class EgressIP(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def assigned(self) -> dict[str, str]:
        """The node of each address."""
        return {bare(item.address): item.node for item in self.status.items or ()}


class _PodMetadata(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}  # noqa: RUF012
    deletion_timestamp: str | None = None


class _PodSpec(Wire, frozen=True):
    node_name: str = ""
    host_network: bool = False


class _PodAddress(Wire, frozen=True):
    ip: str = ""


class _PodStatus(Wire, frozen=True):
    phase: str = ""
    addresses: tuple[_PodAddress, ...] = msgspec.field(default=(), name="podIPs")


class Pod(Wire, frozen=True):
    metadata: _PodMetadata
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def needs_rows(self) -> bool:
        """A virtual machine's two pods share an address while it migrates."""
        is_running = self.status.phase == "Running" and not self.metadata.deletion_timestamp
        return is_running and not self.spec.host_network and not self.metadata.name.startswith("virt-launcher-")


@dataclass
class EgressObjects:
    objects: dict[str, EgressIP] = field(default_factory=dict)
    selected: dict[str, tuple[Pod, list[str]]] = field(default_factory=dict)  # each pod, with the objects' names
    has_all_objects: bool = True  # an archive may not
    has_pods_of: Callable[[str], bool] = lambda namespace: True

    def selecting(self, namespace: Namespace) -> list[EgressIP]:
        """On a user-defined network they work by other rows."""
        labels = namespace.metadata.labels
        found = (each for each in self.objects.values() if each.spec.namespace_selector.selects(labels))
        return [] if PRIMARY_NETWORK_LABEL in labels else list(found)

    def add_pod(self, pod: Pod, of_its_namespace: Iterable[EgressIP]) -> None:
        labels = pod.metadata.labels
        if names := [each.metadata.name for each in of_its_namespace if each.spec.pod_selector.selects(labels)]:
            self.selected[pod.key] = pod, names

    def by_address(self) -> dict[str, EgressIP]:
        """Of two that ask for one address, the one that has got it."""
        asking = {bare(address): each for each in self.objects.values() for address in each.spec.addresses}
        return asking | {address: each for each in self.objects.values() for address in each.assigned}

    def notes(self) -> list[str]:
        """No fault of a node: an object puts at most one address on each, and only on those with the label."""
        idle = [
            f"{address} of {name}"
            for name, each in sorted(self.objects.items())
            for address in each.spec.addresses
            if bare(address) not in each.assigned
        ]
        return [printable(f"No node is assigned the egress address {listed(idle)}.")] if idle else []


Found = Iterator[tuple[str, Difference]]  # each with its node


def compare_egress(api: EgressObjects, nodes: Mapping[str, Layout], scans: Mapping[str, Summary]) -> Found:
    yield from _conflicts(api, nodes, scans)
    node_at = {address: name for name, node in nodes.items() for address in node.transit_addresses}
    objects = api.by_address()
    for name, scan in scans.items():
        for address in nodes[name].egress_addresses:
            if (owner := objects.get(address)) and owner.assigned.get(address) != name:
                told = f"still has {address} on a link here, which is not assigned to this node"
                yield name, _difference(owner.metadata.name, told, owner.assigned.get(address, "no node"), name, None)
        for row in scan.translations:
            wrong = [ip for ip in row.targets if _assigned(api, row).get(bare(ip)) != name]
            problem = wrong and f"still translates to {wrong[0]} here, which is not assigned to this node"
            yield from _left_over(api, name, row, "NAT row", problem or None)
        for row in scan.reroutes:
            led_to = sorted({node_at[bare(hop)] for hop in row.targets if bare(hop) in node_at})
            wrong = [node for node in led_to if node not in _assigned(api, row).values()]
            problem = wrong and f"reroutes {row.pod or row.source} to {wrong[0]}, which is not assigned its address"
            yield from _left_over(api, name, row, "reroute", problem or None)
    yield from _missing(api, nodes, scans)


def _assigned(api: EgressObjects, row: EgressRow) -> dict[str, str]:
    return api.objects[row.egress_ip].assigned if row.egress_ip in api.objects else {}


def _conflicts(api: EgressObjects, nodes: Mapping[str, Layout], scans: Mapping[str, Summary]) -> Found:
    holders: dict[str, dict[str, str]] = defaultdict(dict)  # by address, then by node: a row's UUID
    for name, scan in scans.items():
        for address in nodes[name].egress_addresses:
            holders[address][name] = ""
        for row in scan.translations:
            for address in row.targets:
                holders[bare(address)][name] = row.uuid
    owners = {address: node for each in api.objects.values() for address, node in each.assigned.items()}
    names = {address: each.metadata.name for address, each in api.by_address().items()}
    for address, rows in holders.items():
        if len(rows) > 1:
            problem = f"is translated on {listed(sorted(rows))}"
            problem += f", and assigned to {owners[address]}" if address in owners else ""
            difference = Difference(
                Reason.EgressIPConflict,
                printable(f"Egress address {address}"),
                printable(problem),
                printable(owners.get(address, "one node")),
                printable(listed(sorted(rows))),
                evidence={"address": printable(address), "egress_ip": printable(names.get(address, ""))},
                network=DEFAULT_NETWORK,
                rows=tuple(filter(None, rows.values())),
            )
            yield from ((name, difference) for name in rows)


def _left_over(api: EgressObjects, node: str, row: EgressRow, kind: str, misled: str | None) -> Found:
    is_selected = row.pod in api.selected and row.egress_ip in api.selected[row.pod][1]
    if row.egress_ip not in api.objects:
        problem = f"is gone, but still has a {kind} for {row.pod or row.source}" if api.has_all_objects else None
    elif row.pod and not is_selected and api.has_pods_of(row.pod.partition("/")[0]):
        problem = f"still has a {kind} for pod {row.pod}, which is gone or which it does not select"
    else:
        problem = misled
    if problem:
        expected = listed(f"{address} on {name}" for address, name in _assigned(api, row).items()) or "no row"
        yield node, _difference(row.egress_ip, problem, expected, f"a {kind} to {listed(row.targets)}", row.pod, row)


def _missing(api: EgressObjects, nodes: Mapping[str, Layout], scans: Mapping[str, Summary]) -> Found:
    hops: dict[tuple[str, str], set[str]] = defaultdict(set)
    for name, scan in scans.items():
        for row in scan.reroutes:
            hops[name, row.source].update(row.targets)
    translated = {(name, row.source) for name, scan in scans.items() for row in scan.translations}
    for key, (pod, names) in api.selected.items():
        home = pod.spec.node_name
        for ip in (bare(each.ip) for each in pod.status.addresses if pod.needs_rows):
            # Any one of the objects that select a pod may serve it, even one that has no address of this family.
            offers = [
                {address: node for address, node in api.objects[name].assigned.items() if family(address) == family(ip)}
                for name in names
            ]
            needed, has = min(map(len, offers)), hops.get((home, ip), set())
            if home in scans and len(has) < needed:
                problem = f"has {'too few next hops' if has else 'no reroute'} for pod {key} ({ip})"
                expected = f"a reroute to {listed(offers[0].values())}"
                yield home, _difference(names[0], problem, expected, listed(sorted(has)) or "none", key)
            for address, node in offers[0].items() if len(names) == 1 else ():
                if node in scans and (node, ip) not in translated and not _is_on_a_second_nic(nodes[node], address):
                    problem = f"has no NAT row for pod {key} ({ip}) on this egress node"
                    yield node, _difference(names[0], problem, f"a NAT row to {address}", "none", key)


def _is_on_a_second_nic(node: Layout, address: str) -> bool:
    """The host translates to such an address, and OVN has no NAT row."""
    ip = literal_address(address)
    return ip is None or any(ip in subnet for subnet in node.other_subnets)


def _difference(
    name: str, problem: str, expected: str, actual: str, pod: str | None, row: EgressRow | None = None
) -> Difference:
    return Difference(
        Reason.EgressIPStale,
        printable(f"The EgressIP {name}"),
        printable(problem),
        printable(expected),
        printable(actual),
        pods=(printable(pod),) if pod else (),
        evidence={"egress_ip": printable(name)},
        network=DEFAULT_NETWORK,
        rows=(row.uuid,) if row else (),
    )
