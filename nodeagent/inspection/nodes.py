"""One Snapshot for each node, from the latest must-gather and the latest sosreport that have it."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from nodeagent.archive.identity import matching_name
from nodeagent.fleet.inventory import runs_windows
from nodeagent.inspection.collected import LOGS
from nodeagent.inspection.contents import Contents
from nodeagent.inspection.must_gather import MustGather
from nodeagent.inspection.sosreport import Sosreport
from nodeagent.model.facts import Audited, Fact, Facts
from nodeagent.model.snapshot import Snapshot, Thresholds


@dataclass
class ArchivedNode:
    name: str
    must_gather: MustGather | None = None
    sosreport: Sosreport | None = None

    @property
    def archives(self) -> list[MustGather | Sosreport]:
        return [archive for archive in (self.sosreport, self.must_gather) if archive]

    @property
    def runs_windows(self) -> bool:
        return self.must_gather is not None and runs_windows(self.must_gather.nodes.get(self.name))

    @property
    def is_obfuscated(self) -> bool:
        return any(archive.is_obfuscated for archive in self.archives)

    def snapshots(self) -> list[Snapshot]:
        """One, but two where its archives are too far apart in time to show one state. Those share only the Node.

        Where either archive is obfuscated they share nothing, and each has a Snapshot, in the order of `archives`.
        """
        if self.must_gather is None:
            return [self.sosreport.snapshot(self.name)] if self.sosreport else []
        cluster = self.must_gather.snapshot(self.name)
        if self.sosreport is None or self.must_gather.other_network:
            return [cluster]
        if self.is_obfuscated:
            return [self.sosreport.snapshot(self.name), cluster]
        host = self.sosreport.snapshot(self.name, cluster.facts.node)
        host = replace(host, cluster_clock_offset=cluster.cluster_time - host.time)
        return [_joined(host, cluster)] if host.is_recent(cluster.time) else [host, cluster]


def nodes_in(contents: Contents) -> list[ArchivedNode]:
    nodes: dict[str, ArchivedNode] = {}
    # `gather_network_logs` run by itself has the databases and nothing else.
    databases = [part.databases for part in contents.must_gathers if not part.node_names]
    for must_gather in contents.must_gathers:
        for lent in databases:
            must_gather.databases = lent | must_gather.databases
        for name in must_gather.node_names:
            earlier = nodes[name].must_gather if name in nodes else None
            if earlier is None or _worth(must_gather, name) > _worth(earlier, name):
                nodes[name] = ArchivedNode(name, must_gather)
    in_cluster = {*nodes, *(name for gather in contents.gathers for name in gather.reports)}
    for sosreport in sorted(contents.sosreports, key=lambda sosreport: sosreport.ended_at or 0):
        names = sosreport.names
        name = next(filter(None, (matching_name(name, in_cluster) for name in names)), names[0])
        sosreport.node_name = name
        nodes.setdefault(name, ArchivedNode(name)).sosreport = sosreport
    return list(nodes.values())


def _worth(must_gather: MustGather, name: str) -> tuple[bool, float]:
    """Another product's image gathers the Nodes too, but not OVN's pods."""
    return name in must_gather.nodes and must_gather.has_ovnkube_pod(name), must_gather.ended_at or 0


def _how_telling(audited: Audited) -> tuple[bool, int, int]:
    """Only a must-gather has the pods, and only a sosreport the host's side."""
    return bool(audited.differences), -len(audited.untried), audited.compared


def _joined(host: Snapshot, cluster: Snapshot) -> Snapshot:
    facts: dict[str, Fact[Any]] = {}
    for name in Facts.__struct_fields__:
        own, clusters = getattr(host.facts, name), getattr(cluster.facts, name)
        if clusters.value is not None and not (name in LOGS and own.value and host.time >= cluster.time):
            facts[name] = clusters
        elif own.value is not None or own.problem != Sosreport.cannot_tell():
            facts[name] = own
        elif clusters.problem != MustGather.cannot_tell():
            facts[name] = clusters
        else:
            facts[name] = Fact(problem="neither a must-gather nor a sosreport can tell")
    if (of_host := host.facts.audits.value) and (of_cluster := cluster.facts.audits.value):
        both = {name: [each[name] for each in (of_cluster, of_host) if name in each] for name in of_cluster | of_host}
        facts["audits"] = Fact({name: max(found, key=_how_telling) for name, found in both.items()})
    time = max(host.time, cluster.time)
    window = Thresholds(log_window=cluster.thresholds.log_window + abs(host.time - cluster.time))
    took = time - cluster.cluster_time
    return Snapshot(host.node_name, time, Facts(**facts), window, cluster_clock_offset=-took, collection_took=took)
