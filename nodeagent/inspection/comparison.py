"""`audit`'s comparison, for the Services and EgressIPs that a must-gather has.

Its files were copied one after another and cannot be read again, so what changed about then is left out.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nodeagent.inspection.ovsdb_file import Database
from nodeagent.model.facts import Node
from nodeagent.model.facts.audits import Difference
from nodeagent.ovn.audits.frame import Untried
from nodeagent.ovn.audits.saved import read_saved
from nodeagent.ovn.comparison.catalogue import PRIMARY_NETWORK_LABEL, Catalogue
from nodeagent.ovn.comparison.egress import EgressIP, EgressObjects, Pod, compare_egress
from nodeagent.ovn.comparison.layout import Layout, layout_of
from nodeagent.ovn.comparison.services import compare_balancers, compare_strays, service_of
from nodeagent.ovn.egress_ips import EgressNat, Reroute
from nodeagent.ovn.objects import Namespace
from nodeagent.ovn.rows import reader
from nodeagent.ovn.scan import BUCKETS, ROWS, Scan, scan
from nodeagent.ovn.services import SLICE_LABEL, EndpointSlice, Service
from nodeagent.ovn.tables import LoadBalancer, SwitchPort

IsRecent = Callable[[float], bool]


class SavedScan(NamedTuple):
    scan: Scan
    changed_at: dict[str, float]  # of each row that it holds
    deleted_at: dict[str, float]  # by table


@dataclass
class SavedObjects:
    """Each with when it last changed, as far as it tells."""

    balanced: list[Service | EndpointSlice] = field(default_factory=list)
    changed_at: dict[str, float] = field(default_factory=dict)  # by Service
    egress_ips: dict[str, tuple[EgressIP, float]] = field(default_factory=dict)
    pods: dict[str, tuple[Pod, float]] = field(default_factory=dict)
    namespaces: list[Namespace] = field(default_factory=list)
    whole: set[tuple[str, str]] = field(default_factory=set)  # the lists that were read, as kind and namespace
    has_all_egress_ips: bool = True

    def add(self, item: Service | EndpointSlice, changed_at: float) -> None:
        name = item.metadata.name if isinstance(item, Service) else item.metadata.labels.get(SLICE_LABEL)
        key = f"{item.metadata.namespace}/{name}"
        self.balanced.append(item)
        self.changed_at[key] = max(changed_at, self.changed_at.get(key, 0.0))

    def knows(self, service: str) -> bool:
        return all((kind, service.partition("/")[0]) in self.whole for kind in ("services", "endpointslices"))


def with_scanned_columns(others: dict[str, set[str]]) -> dict[str, set[str]]:
    for row in ROWS:
        others.setdefault(row.table, set()).update(reader(row).columns)
    return others


def scan_saved(database: Database, node: str) -> SavedScan | None:
    """Raises ValueError for rows that make no sense."""
    try:
        found, _ = read_saved(scan(node), lambda row: database.tables)
    except Untried:
        return None
    egress = (row.uuid for row in (*found.summary.reroutes, *found.summary.translations))
    uuids = (*(row.uuid for row in found.balancers()), *egress)
    return SavedScan(found, {uuid: database.changed_at[uuid] for uuid in uuids}, database.deleted_at)


def compare_saved(
    objects: SavedObjects, nodes: Mapping[str, Node], scans: Mapping[str, SavedScan], is_recent: IsRecent
) -> dict[str, list[Difference]]:
    layouts = {name: layout for name, node in nodes.items() if (layout := layout_of(name, node))}
    scans = {name: saved for name, saved in scans.items() if name in layouts}
    elsewhere = (each.metadata.name for each in objects.namespaces if PRIMARY_NETWORK_LABEL in each.metadata.labels)
    catalogue = Catalogue(layouts.values(), elsewhere)
    for item in objects.balanced:
        catalogue.put(item)
    catalogue.settle()
    found = defaultdict(list)
    for name, difference in _of_egress_ips(objects, layouts, scans, is_recent):
        found[name].append(difference)
    for name, saved in scans.items():
        found[name] += _of_services(objects, catalogue, layouts[name], saved, is_recent)
    return found


def _of_services(
    objects: SavedObjects, catalogue: Catalogue, node: Layout, saved: SavedScan, is_recent: IsRecent
) -> Iterator[Difference]:
    rows = list(saved.scan.balancers())
    moving = {row.service for row in rows if is_recent(saved.changed_at[row.uuid])}
    moving |= {key for key, at in objects.changed_at.items() if is_recent(at)}
    has_lost_one = is_recent(saved.deleted_at.get(LoadBalancer.table, 0.0))
    for difference in compare_balancers(catalogue, node, range(BUCKETS), rows, objects.knows):
        if service_of(difference) not in moving and (difference.rows or not has_lost_one):
            yield difference
    if not is_recent(saved.deleted_at.get(SwitchPort.table, 0.0)):
        strays = (stray for stray in saved.scan.summary.strays if stray.service not in moving)
        yield from compare_strays(catalogue, node, strays, objects.knows)


def _of_egress_ips(
    objects: SavedObjects, layouts: Mapping[str, Layout], scans: Mapping[str, SavedScan], is_recent: IsRecent
) -> Iterator[tuple[str, Difference]]:
    """With no EgressIP in the archive, none was gathered or none exists. Then only the nodes are compared."""
    namespaces = {
        each.metadata.name: each for each in objects.namespaces if ("pods", each.metadata.name) in objects.whole
    }
    api = EgressObjects(
        {name: each for name, (each, _) in objects.egress_ips.items()},
        has_all_objects=objects.has_all_egress_ips and bool(objects.egress_ips),
        has_pods_of=namespaces.__contains__,
    )
    selecting = {name: api.selecting(namespace) for name, namespace in namespaces.items()}
    for pod, _ in objects.pods.values():
        api.add_pod(pod, selecting.get(pod.metadata.namespace, ()))
    row_times = {uuid: at for saved in scans.values() for uuid, at in saved.changed_at.items()}
    moving = {name for name, (_, at) in objects.egress_ips.items() if is_recent(at)}
    for node, difference in compare_egress(api, layouts, {name: saved.scan.summary for name, saved in scans.items()}):
        times = [row_times[uuid] for uuid in difference.rows]
        times += (objects.pods[pod][1] for pod in difference.pods if pod in objects.pods)
        if not difference.rows:  # it may just have gone
            times += (scans[node].deleted_at.get(kind.table, 0.0) for kind in (Reroute, EgressNat))
        if difference.evidence.get("egress_ip") not in moving and not any(map(is_recent, times)):
            yield node, difference
