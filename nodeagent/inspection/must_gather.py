"""A must-gather's files, and from them the facts of each node."""

import time
from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodeagent.archive.identity import matching_name
from nodeagent.archive.layouts import MUST_GATHER, MUST_GATHER_TIMES
from nodeagent.archive.obfuscation import has_stand_in
from nodeagent.checks.translations import CATCHING_UP
from nodeagent.inspection import cluster_objects as objects
from nodeagent.inspection.audits import audit_node
from nodeagent.inspection.collected import Collected, Member, no_facts
from nodeagent.inspection.comparison import SavedObjects, compare_saved
from nodeagent.inspection.connectivity import SOURCE_NAMESPACE, CheckObject, Connection
from nodeagent.inspection.ovn_records import NorthboundFile, SouthboundFile, read_northbound, read_southbound
from nodeagent.kube import events, pods, queries
from nodeagent.model import annotations
from nodeagent.model.facts import (
    OVSDB_SERVER,
    VSWITCHD,
    ApiService,
    Audited,
    Canary,
    CanaryPod,
    Fact,
    Facts,
    Log,
    Node,
    NodeLookup,
    OvnNetwork,
    PodEvent,
    Pods,
    Southbound,
    Translations,
)
from nodeagent.model.facts.audits import Difference
from nodeagent.model.snapshot import Snapshot, Thresholds
from nodeagent.ovn.comparison.egress import EgressIP
from nodeagent.ovn.comparison.services import SETTLE
from nodeagent.ovn.names import API_SERVICE
from nodeagent.ovn.objects import Namespace
from nodeagent.ovn.services import EndpointSlice
from nodeagent.ovn.tables import NORTHBOUND, SOUTHBOUND
from nodeagent.saved_logs.places import Place, place_of

OVN_NAMESPACE = "openshift-ovn-kubernetes"
NOT_OVN = "the cluster does not run OVN-Kubernetes"
_NODES = "cluster-scoped-resources/core/nodes"
_EGRESS_IPS = "cluster-scoped-resources/k8s.ovn.org/egressips"
_OVN_PODS = f"namespaces/{OVN_NAMESPACE}/pods"
_CENTRAL = ""  # in place of a pod's name


class _Pod(NamedTuple):
    placement: objects.Placement
    entry: Any  # what the daemon keeps of it
    has_annotation: bool


class MustGather(Collected):
    kind = MUST_GATHER

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self.nodes: dict[str, Node] = {}
        self.databases: dict[str, SouthboundFile] = {}  # by the name of the pod
        self._northbound: dict[str, NorthboundFile] = {}
        self._states: dict[str, objects.NodeState] = {}
        self._pods: dict[tuple[str, str], _Pod] = {}
        self._events: dict[tuple[str, bool], events.EventObject] = {}  # the latest of each topic
        self._namespaces_with_events: set[str] = set()
        self._connections: list[Connection] = []
        self._service: ApiService | None = None
        self._backends: tuple[str, ...] = ()
        self._backends_changed_at = 0.0
        self._network_type = ""
        self._objects = SavedObjects()

    # --- Reading

    def _read_nodes(self, member: Member) -> None:
        for node, state in objects.nodes_in(member):
            self.nodes[node.metadata.name], self._states[node.metadata.name] = node.digest(), state
            self.is_obfuscated |= any(map(has_stand_in, self.nodes[node.metadata.name].annotations.values()))

    def _read_network(self, member: Member) -> None:
        for network in objects.all_in(member, objects.NetworkConfig):
            self._network_type = network.status.network_type or network.spec.network_type

    def _read_pods(self, member: Member) -> None:
        for pod, placement, selectable in objects.pods_in(member):
            self._objects.pods[selectable.key] = selectable, placement.metadata.created_at
            key = placement.metadata.namespace, placement.metadata.name
            earlier = self._pods.get(key)
            # OVN's pods are there twice, in the list and each in its own folder.
            if earlier is None or placement.revision + member.name.endswith("/pods.yaml") > earlier.placement.revision:
                self._pods[key] = _Pod(placement, pod.digest(), pod.metadata.annotations.networks is not None)
                self.nodes_of_pods[key] = placement.spec.node_name

    def _read_pod_list(self, member: Member, namespace: str) -> None:
        self._read_pods(member)
        self._objects.whole.add(("pods", namespace))

    def _read_events(self, member: Member, namespace: str) -> None:
        for event in objects.all_in(member, events.EventObject, reasons=events.REASONS):
            if event.tells_why and event.time >= self._events.get(event.topic, event).time:
                self._events[event.topic] = event
        self._namespaces_with_events.add(namespace)

    def _read_services(self, member: Member, namespace: str) -> None:
        for service, of_api, edited in objects.services_in(member):
            self._objects.add(service, edited.created_or_changed_at)
            if service.metadata.key == API_SERVICE:
                self._service = of_api.digest()
        self._objects.whole.add(("services", namespace))

    def _read_slices(self, member: Member, namespace: str) -> None:
        for each, edited in objects.dated_in(member, EndpointSlice):
            self._objects.add(each, edited.created_or_changed_at)
        self._objects.whole.add(("endpointslices", namespace))

    def _read_namespace(self, member: Member) -> None:
        self._objects.namespaces += objects.all_in(member, Namespace)

    def _read_egress_ips(self, member: Member) -> None:
        for each, edited in objects.dated_in(member, EgressIP):
            self._objects.egress_ips[each.metadata.name] = each, edited.created_or_changed_at

    def _read_endpoints(self, member: Member) -> None:
        for endpoints, edited in objects.endpoints_in(member):
            if endpoints.metadata.name == queries.API_ENDPOINTS.name:
                self._backends, self._backends_changed_at = endpoints.backends(), edited.changed_at

    def _read_connections(self, member: Member) -> None:
        for check in objects.all_in(member, CheckObject):
            self._connections += filter(None, [check.digest()])

    def _read_southbound(self, member: Member, pod: str = _CENTRAL) -> None:
        self.databases[pod] = read_southbound(member)

    def _read_northbound(self, member: Member, pod: str) -> None:
        self._northbound[pod] = read_northbound(member)

    readers = (
        (MUST_GATHER_TIMES, Collected.read_about_itself),
        (rf"{_NODES}(?:/[^/]+)?\.yaml", _read_nodes),
        (r"cluster-scoped-resources/config\.openshift\.io/networks(?:/cluster)?\.yaml", _read_network),
        (r"namespaces/([^/]+)/core/pods\.yaml", _read_pod_list),
        (rf"{_OVN_PODS}/[^/]+/[^/]+\.yaml", _read_pods),
        (r"namespaces/([^/]+)/core/events\.yaml", _read_events),
        (r"namespaces/([^/]+)/core/services\.yaml", _read_services),
        (r"namespaces/([^/]+)/discovery\.k8s\.io/endpointslices\.yaml", _read_slices),
        (r"namespaces/[^/]+/[^/]+\.yaml", _read_namespace),
        (rf"{_EGRESS_IPS}(?:/[^/]+)?\.yaml", _read_egress_ips),
        (r"namespaces/default/core/endpoints\.yaml", _read_endpoints),
        (r"pod_network_connectivity_check/[^/]+\.yaml", _read_connections),
        (r"network_logs/leader_sbdb(?:\.gz)?", _read_southbound),
        (r"network_logs/(?:.+/)?(ovnkube-node-[^/]+)_sbdb(?:\.gz)?", _read_southbound),
        (r"network_logs/(?:.+/)?(ovnkube-node-[^/]+)_nbdb(?:\.gz)?", _read_northbound),
        (rf"{_OVN_PODS}/ovnkube-node-[^/]+/(?:ovn-controller|ovnkube-\w+|[ns]bdb)/[^/]+/logs/.+", Collected.read_log),
        (r"host_service_logs/[^/]+/(?:ovs-vswitchd|ovsdb-server)_service\.log(?:\.gz)?", Collected.read_log),
    )

    # --- Once all is read

    @property
    def has_records(self) -> bool:
        return bool(self.node_names or self.databases or self._network_type)

    @cached_property
    def node_names(self) -> list[str]:
        """Also of nodes whose Node is missing or unreadable."""
        files = (name.removeprefix(f"{_NODES}/") for name in self.unreadable if name.startswith(f"{_NODES}/"))
        return sorted({*self.nodes, *self._pods_by_node, *(name.removesuffix(".yaml") for name in files)} - {""})

    @cached_property
    def ended_at(self) -> float | None:
        """A kubelet reports at least every five minutes, which gives a time where the must-gather has none."""
        return max(self.times or (state.heard_at for state in self._states.values()), default=None) or None

    @cached_property
    def other_network(self) -> str | None:
        """What the cluster runs, if it is not OVN-Kubernetes."""
        if self._network_type:
            return None if self._network_type == "OVNKubernetes" else f"its network type is {self._network_type}"
        keys = {key for node in self.nodes.values() for key in node.annotations}
        if not self.nodes or self.databases or any(namespace == OVN_NAMESPACE for namespace, _ in self._pods):
            return None
        return None if keys & {annotations.SUBNETS, annotations.LEGACY_SUBNET} else "no Node has a subnet from it"

    def snapshot(self, name: str) -> Snapshot:
        """Its files were taken at various times: a log counts back from the start, and a pod has waited until then."""
        end = self.ended_at or time.time()
        took = end - min(self.times, default=end)
        facts = no_facts(NOT_OVN) if self.other_network else self._facts(name)
        return Snapshot(
            name, end, facts, Thresholds(log_window=self._window), cluster_clock_offset=-took, collection_took=took
        )

    def has_ovnkube_pod(self, name: str) -> bool:
        return bool(self._ovnkube_pods(name))

    def log_read_in_part(self, node: str) -> str | None:
        return next((name for name in self.logs_read_in_part if self._is_log_of(node, name)), None)

    def _is_log_of(self, node: str, name: str) -> bool:
        """A journal is that of all nodes of the role that its folder is named for."""
        if pod := place_of(name).pod:
            return any(placement.metadata.name == pod for placement in self._ovnkube_pods(node))
        role, labels = name.split("/")[1].removesuffix("s"), self.nodes[node].labels if node in self.nodes else {}
        roles = (role, "control-plane") if role == "master" else (role,)
        has_lines = any((node, daemon) in self._logs for daemon in (VSWITCHD, OVSDB_SERVER))
        return has_lines or any(f"node-role.kubernetes.io/{each}" in labels for each in roles)

    def connections(self) -> list[tuple[str, Connection]]:
        """Those that are recent enough to count, each with the node that it was made from."""
        return [
            (source.placement.spec.node_name, connection)
            for connection in self._connections
            if (source := self._pods.get((SOURCE_NAMESPACE, connection.source_pod)))
            and abs((self.ended_at or 0) - connection.tried_at) < self._window
        ]

    @property
    def _started_at(self) -> float:
        return min(self.times, default=self.ended_at or 0)

    @property
    def _window(self) -> float:
        return Thresholds().log_window + (self.times[-1] - self.times[0] if self.times else 0)

    @cached_property
    def _pods_by_node(self) -> dict[str, list[_Pod]]:
        by_node = defaultdict(list)
        for pod in self._pods.values():
            by_node[pod.placement.spec.node_name].append(pod)
        return dict(by_node)

    def _ovnkube_pods(self, name: str) -> list[objects.Placement]:
        """The newest first."""
        placements = (pod.placement for pod in self._pods_by_node.get(name, ()))
        own = (p for p in placements if p.metadata.namespace == OVN_NAMESPACE and "ovnkube-node" in p.metadata.name)
        return sorted(own, key=lambda placement: -placement.metadata.created_at)

    def _facts(self, name: str) -> Facts:
        node, local_pods = self.nodes.get(name), self._local_pods(name)
        service = self._service and replace(self._service, backends=self._backends)
        facts = replace(
            no_facts(self.cannot_tell()),
            node=Fact(NodeLookup(node)) if node else self.lacks("this Node", f"{_NODES}/{name}.yaml"),
            api_service=Fact(service) if service else self.lacks("the Service default/kubernetes"),
            pods=local_pods,
            pod_events=self._pod_events(local_pods),
            southbound=self._southbound(name),
            translations=self._translations(name),
            networks=self._networks(name),
            **self.log_facts(self._logs, name, [pod.metadata.name for pod in self._ovnkube_pods(name)]),
        )
        facts = replace(facts, audits=self._audits(name, facts))
        log = facts.ovn_controller_log.value
        if log and any(pod.has_own_database for pod in self._ovnkube_pods(name)):
            # The line that stands in for a central database is too weak to stand in for the node's own.
            facts = replace(facts, ovn_controller_log=Fact(replace(log, claimed_management_port=None)))
        return replace(facts, canary=Fact(seen)) if (seen := self.failures_to_vip.get(name)) else facts

    def _local_pods(self, name: str) -> Fact[Pods]:
        if name in self._states and self._states[name].is_silent:
            return Fact(problem="the node's kubelet had stopped reporting")
        if name not in self._pods_by_node:
            return self.lacks("this node's pods", f"namespaces/{OVN_NAMESPACE}/core/pods.yaml")
        found = pods.gather(pod.entry for pod in self._pods_by_node[name] if pod.entry)
        if self.is_obfuscated:  # an annotation with no address left in it is not a missing one
            waiting = (replace(p, annotated=self._pods[p.namespace, p.name].has_annotation) for p in found.waiting)
            found = replace(found, waiting=tuple(waiting))
        return Fact(found)

    def _pod_events(self, local_pods: Fact[Pods]) -> Fact[tuple[PodEvent, ...]]:
        waiting = local_pods.value.waiting if local_pods.value else ()
        for namespace in sorted({pod.namespace for pod in waiting} - self._namespaces_with_events):
            return self.lacks(f"the Events of {namespace}", f"namespaces/{namespace}/core/events.yaml")
        uids = {pod.uid for pod in waiting}
        return Fact(tuple(event.digest() for (uid, _), event in self._events.items() if uid in uids))

    def _southbound(self, name: str) -> Fact[Southbound]:
        own = [placement.metadata.name for placement in self._ovnkube_pods(name)]
        for pod in (*own, _CENTRAL):
            if pod in self.databases:
                return self.databases[pod].fact(name, self.ended_at)
        files = (file for file in self.unreadable for pod in (*own, "leader") if f"/{pod}_sbdb" in file)
        return self.lacks("this node's southbound database", *files)

    def _northbound_of(self, name: str) -> NorthboundFile | None:
        return next(filter(None, (self._northbound.get(pod.metadata.name) for pod in self._ovnkube_pods(name))), None)

    def _networks(self, name: str) -> Fact[tuple[OvnNetwork, ...]]:
        file = self._northbound_of(name)
        return Fact(file.networks) if file and file.is_usable(self.ended_at) else Fact(problem=self.cannot_tell())

    def _audits(self, name: str, facts: Facts) -> Fact[dict[str, Audited]]:
        own = (pod.metadata.name for pod in self._ovnkube_pods(name))
        pod = next((pod for pod in own if pod in self._northbound and pod in self.databases), None)
        if pod is None:
            return self.lacks("this node's own two OVN databases")
        files = {NORTHBOUND: self._northbound[pod], SOUTHBOUND: self.databases[pod]}
        if not all(file.is_usable(self.ended_at) for file in files.values()):
            return Fact(problem="one of this node's OVN databases is unreadable")
        facts = replace(facts, peer_ends=self._tunnel_ends)
        return audit_node(name, facts, {name: file.audited_rows for name, file in files.items()}, self._is_recent)

    @cached_property
    def _tunnel_ends(self) -> Fact[dict[str, tuple[str, ...]]]:
        return Fact({name: annotations.possible_tunnel_ends(node) for name, node in self.nodes.items()})

    @cached_property
    def differences(self) -> dict[str, list[Difference]]:
        """From the API's Services and EgressIPs, by node."""
        if self.is_obfuscated or self.other_network:
            return {}
        files = {name: self._northbound_of(name) for name in self.nodes if not self._states[name].is_silent}
        scans = {
            name: file.scans[name]
            for name, file in files.items()
            if file and name in file.scans and file.is_usable(self.ended_at)
        }
        self._objects.has_all_egress_ips = not any(name.startswith(_EGRESS_IPS) for name in self.unreadable)
        return compare_saved(self._objects, self.nodes, scans, lambda at: self._is_recent(at, SETTLE))

    def _is_recent(self, changed_at: float, grace: float = Thresholds().pod_grace) -> bool:
        """The files were copied at different times, perhaps on either side of a change. Some give no time of ending."""
        usual = Thresholds()
        is_too_late = len(self.times) > 1 and changed_at > self.times[-1] + usual.log_window
        return changed_at > self._started_at - grace and not is_too_late

    def _translations(self, name: str) -> Fact[Translations]:
        if not (file := self._northbound_of(name)):
            return self.lacks("this node's northbound database")
        fact = file.fact(name, self.ended_at)
        changed_at = max(fact.value.changed_at or 0, self._backends_changed_at) if fact.value else 0
        if fact.value and changed_at > self._started_at - CATCHING_UP:
            # The database and the Endpoints were copied at different times, perhaps on either side of the change.
            return Fact(replace(fact.value, changed_at=self.ended_at))
        return fact

    @cached_property
    def _logs(self) -> dict[tuple[str, str], Log]:
        def node_of(place: Place, host: str) -> str:
            return matching_name(self.node_of(place.namespace, place.pod, host), self.node_names) or ""

        return self.logs.facts(self.ended_at, node_of, self._window) if self.ended_at else {}

    @cached_property
    def failures_to_vip(self) -> dict[str, Canary]:
        """The pod that makes OpenShift's checks is the nearest that a must-gather has to a canary."""
        failures = {}
        for node, connection in self.connections():
            entry = self._pods[SOURCE_NAMESPACE, connection.source_pod].entry
            if connection.is_to_vip and not connection.probe.ok and entry:
                for pod in pods.gather([entry]).networked:
                    source = CanaryPod(pod.namespace, pod.name, pod.uid, pod.addresses or ("obfuscated",))
                    failures[node] = Canary(source, reach=(), vip=connection.probe)
        return failures
