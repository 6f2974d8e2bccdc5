"""Pods that still have no network after their grace period, and why."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.checks.containers import BOOT_TAKES
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_ovn
from nodeagent.checks.liveness import NEW_PODS, outcome
from nodeagent.checks.outcomes import CannotLook, current, need, verdict, why_not
from nodeagent.checks.subjects import about_pods
from nodeagent.checks.tenants import Tenants
from nodeagent.logs import cni
from nodeagent.logs.catalogue import BY_KIND
from nodeagent.logs.cni import CniFault
from nodeagent.model.facts import Interface, LogEvent, Pod
from nodeagent.model.facts.kubernetes import SANDBOX_FAILED
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.tenants import REFUSED_BY_OVNKUBE, lacks_own_network
from nodeagent.model.text import counted, duration, listed
from nodeagent.model.topology import pod_of_port, pod_port_id

ADDITIONAL = "(additional)"  # stands for a network whose name in OVN the pod's errors do not give
# A pod that waited long for a volume is past its grace when its port appears, unbound for a moment.
PORT_BINDING_GRACE = 10.0
_WHY_NOT_BOUND = ("port-not-claimed", "port-contested", "port-of-another-pod")

# As Multus names it, and as ovnkube does.
_ADDITIONAL_NETWORK = re.compile(
    r'container to network \\{0,7}"(?!ovn-kubernetes\\{0,7}")[\w.-]+| network (?!default )[\w.-]+ NAD '
)


class Cause(NamedTuple):
    reason: Reason
    words: str
    # An additional network can be at fault in its own definition, and the node's other pods do not need it.
    severity: Severity = "critical"


_BY_FAULT_ALONE = {
    CniFault.POD_UNKNOWN: Cause(
        Reason.PodUnknownToCNI, "the CNI says that the pod does not exist, though the API has it"
    ),
    CniFault.SERVER_DOWN: Cause(Reason.CNIServerDown, "ovnkube-node does not answer the CNI"),
    CniFault.MULTUS_DOWN: Cause(Reason.MultusDown, "Multus does not answer the CNI"),
}
_NO_ANNOTATION = Cause(
    Reason.PodAnnotationMissing, "OVN-Kubernetes never wrote the k8s.ovn.org/pod-networks annotation"
)
_NO_PRIMARY_NETWORK = Cause(
    Reason.PodAnnotationMissing, "its namespace's network is missing or invalid, which is no fault of this node", "info"
)
_NO_ADDITIONAL_NETWORK = _NO_PRIMARY_NETWORK._replace(reason=Reason.CNIRequestFailed)
_OVERTAKEN = _NO_PRIMARY_NETWORK._replace(
    words="later pods of other namespaces have theirs, so most likely its namespace's network is missing or invalid"
)
_UNDECIDED = _NO_PRIMARY_NETWORK._replace(
    words="its namespace's network may be missing, or this node's pods get no annotation. A new pod here would tell"
)
_NOT_BOUND = Cause(Reason.PodPortNotBound, "ovn-controller has not bound the OVS port")
_ON_ADDITIONAL_NETWORK = {
    CniFault.NO_ANNOTATION: Cause(
        Reason.PodAnnotationMissing, "OVN-Kubernetes gave no address on an additional network", "warning"
    ),
    CniFault.PORT_NOT_BOUND: Cause(
        Reason.PodPortNotBound, "ovn-controller has not bound the OVS port of an additional network", "warning"
    ),
}


class CniError(NamedTuple):
    fault: CniFault
    message: str


class _PodRecords:
    """What the Events, ovnkube's log and OVS have to say, indexed by pod."""

    def __init__(self, snapshot: Snapshot) -> None:
        facts = snapshot.facts
        self._snapshot = snapshot
        self._tenants = Tenants(snapshot, need(facts.pods))
        # What was read of a pod still holds when the Events of others cannot be.
        events = facts.pod_events.value or ()
        self.events = {event.pod_uid: event for event in events if event.reason != REFUSED_BY_OVNKUBE}
        self._refusals = {event.pod_uid: event.message for event in events if event.reason == REFUSED_BY_OVNKUBE}
        log = current(facts.ovnkube_log)
        lines = sorted(
            (line for line in (log.events if log else ()) if line.kind in cni.KINDS), key=lambda line: line.last_seen
        )
        self._lines = {line.subject: line for line in lines if snapshot.is_recent(line.last_seen)}
        switch = current(facts.switch)
        ports = [port for port in (switch.interfaces if switch else ()) if not port.error]
        self._marks_bound_ports = any(port.installed for port in ports)  # not before 2021
        self._ports: dict[str | None, list[Interface]] = defaultdict(list)
        for port in ports:
            self._ports[pod_of_port(port)].append(port)

    def classify(self, pod: Pod) -> Cause | None:
        if self.tenants_error(pod):
            return _NO_ADDITIONAL_NETWORK if pod.annotated else _NO_PRIMARY_NETWORK
        event, error = self.events.get(pod.uid), self.cni_error(pod)
        if event is not None and event.reason != SANDBOX_FAILED:  # it waits for a volume
            return None
        fault = error.fault if error else None
        is_additional = error is not None and _ADDITIONAL_NETWORK.search(error.message) is not None
        is_bound = self.has_bound_port(pod)
        if not is_bound:
            if fault in _BY_FAULT_ALONE:
                return _BY_FAULT_ALONE[fault]
            if not pod.annotated and self._tenants.may_be_refused_unheard(pod):
                return _OVERTAKEN if self._tenants.is_overtaken(pod) else _UNDECIDED
            if not pod.annotated:
                return _NO_ANNOTATION
        for port in self._ports_of(pod):
            if not port.installed and (fault is CniFault.PORT_NOT_BOUND or self._is_overdue(port)):
                is_default = port.iface_id == pod_port_id(pod)
                return _NOT_BOUND if is_default else _ON_ADDITIONAL_NETWORK[CniFault.PORT_NOT_BOUND]
        # With its port bound, an error of the default network is that of an earlier attempt.
        if fault is None or (is_bound and not is_additional):
            return None
        if fault is CniFault.PORT_NOT_BOUND and not is_additional:
            return _NOT_BOUND
        if fault in cni.WHAT_FAILED:
            is_the_nodes = fault is CniFault.OTHER and not is_additional
            return Cause(Reason.CNIRequestFailed, cni.WHAT_FAILED[fault], "critical" if is_the_nodes else "warning")
        return _ON_ADDITIONAL_NETWORK.get(fault) or _BY_FAULT_ALONE[fault]

    def tenants_error(self, pod: Pod) -> str | None:
        """ovnkube's refusal is past once it has annotated the pod."""
        error = self.cni_error(pod)
        refusal = "" if pod.annotated else self._refusals.get(pod.uid) or self._tenants.refusal_in_log(pod)
        said = (refusal, error.message if error else "")
        return next(filter(lacks_own_network, said), None)

    def cni_error(self, pod: Pod) -> CniError | None:
        if event := self.events.get(pod.uid):
            fault = cni.classify_cni_error(event.message)
            return CniError(fault, event.message) if fault else None
        line = self._lines.get(pod.key)
        # An older line is about an earlier pod of the same name.
        if line and line.last_seen + self._snapshot.cluster_clock_offset >= pod.scheduled_at:
            return CniError(CniFault(line.kind), line.message)
        return None

    def why_not_bound(self, group: list[Pod]) -> LogEvent | None:
        """What ovn-controller last said of their ports. It says so only when it looks at one, so one line counts."""
        log, snapshot = current(self._snapshot.facts.ovn_controller_log), self._snapshot
        since = {
            name: pod.scheduled_at
            for pod in group
            for name in (pod_port_id(pod), *(port.iface_id for port in self._ports_of(pod) if not port.installed))
        }
        lines = (
            line
            for line in ((*log.events, *log.short_runs) if log else ())
            if line.kind in _WHY_NOT_BOUND and line.subject in since
            if snapshot.cluster_time - snapshot.age(line.last_seen) >= since[line.subject]
        )
        return max(lines, key=lambda line: line.last_seen, default=None)

    def has_bound_port(self, pod: Pod) -> bool:
        """On the default network."""
        return any(port.installed and port.iface_id == pod_port_id(pod) for port in self._ports_of(pod))

    def _ports_of(self, pod: Pod) -> list[Interface]:
        """The default network's comes first."""
        ports = [port for port in self._ports.get(pod.key, ()) if port.pod_uid in (None, pod.uid)]
        bound = {port.iface_id for port in ports if port.installed}  # an earlier sandbox's port may lie beside it
        ports = [port for port in ports if port.installed or port.iface_id not in bound]
        return sorted(ports, key=lambda port: port.iface_id != pod_port_id(pod))

    def _is_overdue(self, port: Interface) -> bool:
        has_had_time = port.added_at is None or abs(self._snapshot.age(port.added_at)) > PORT_BINDING_GRACE
        return self._marks_bound_ports and has_had_time


@check(
    Layer.NEW_PODS,
    Reason.PodAnnotationMissing,
    Reason.PodUnknownToCNI,
    Reason.PodPortNotBound,
    Reason.CNIServerDown,
    Reason.MultusDown,
    Reason.CNIRequestFailed,
    tries=NEW_PODS,
)
def pods(snapshot: Snapshot) -> Outcome:
    """Pods that have no network after `--pod-grace`: their annotation, Events and OVS ports, and ovnkube's log."""
    local = need(snapshot.facts.pods)
    require_ovn(snapshot)
    overdue = sorted((pod for pod in local.waiting if _is_late(snapshot, pod)), key=lambda p: (p.waiting_since, p.key))
    detail = f"{counted(len(local.networked), 'pod')} with a network, {len(local.waiting)} waiting"
    if not overdue:
        return Outcome("ok", detail)
    records = _PodRecords(snapshot)
    stuck = defaultdict(list)
    for pod in overdue:
        if cause := records.classify(pod):
            stuck[cause].append(pod)
    if len({pod.namespace for pod in stuck.get(_UNDECIDED, ())}) > 1:  # several namespaces wait, and none is served
        stuck[_NO_ANNOTATION] += stuck.pop(_UNDECIDED)
    events = snapshot.facts.pod_events
    note: Evidence = {"events": f"not read: {why_not(events)}"} if events.problem else {}
    judged = {pod.uid for group in stuck.values() for pod in group}
    unheard = (pod for pod in overdue if pod.uid not in records.events and pod.uid not in judged)
    unexplained = [pod.key for pod in unheard if not records.has_bound_port(pod)]
    has_fault = any(cause.severity != "info" for cause in stuck)
    if note and unexplained and not has_fault:
        raise CannotLook(f"only Events can tell why {listed(unexplained)} did not start: {why_not(events)}")
    if snapshot.facts.switch.problem and unexplained and not has_fault:
        raise CannotLook(
            f"only OVS can tell whether {listed(unexplained)} has a port: {why_not(snapshot.facts.switch)}"
        )
    causes = sorted(stuck, key=lambda cause: cause is not _UNDECIDED)
    found = [_observation(snapshot, cause, stuck[cause], records, note) for cause in causes]
    return outcome(*found) if _UNDECIDED in stuck else verdict(f"{detail}, with no sign of a network fault", *found)


def _uptime(snapshot: Snapshot) -> float:
    return math.inf if snapshot.booted_at is None else snapshot.time - snapshot.booted_at


def _waited(snapshot: Snapshot, pod: Pod) -> float:
    return min(snapshot.cluster_time - pod.waiting_since, _uptime(snapshot))


def _is_late(snapshot: Snapshot, pod: Pod) -> bool:
    """A reboot takes every pod's sandbox, and none gets a new one before ovnkube is up."""
    is_booting = pod.sandbox_lost_at is not None and _uptime(snapshot) < BOOT_TAKES
    return not is_booting and _waited(snapshot, pod) > snapshot.thresholds.pod_grace


def _observation(
    snapshot: Snapshot, cause: Cause, group: list[Pod], records: _PodRecords, note: Evidence
) -> Observation:
    oldest = group[0]
    waited = duration(_waited(snapshot, oldest))
    who = f"Pod {oldest.key} has" if len(group) == 1 else f"{len(group)} pods, such as {oldest.key}, have"
    evidence: Evidence = {"namespace": oldest.namespace, "pod": oldest.name, "count": len(group)}
    if len(group) > 1:
        evidence["examples"] = listed(pod.key for pod in group)
    if error := records.cni_error(oldest):
        evidence["cni_error"] = cni.excerpt(error.message)
    summary = f"{who} had no network for {waited}: {cause.words}."
    if said := records.tenants_error(oldest):
        summary += f' The error is "{cni.excerpt(said)}".'
    if cause.reason is Reason.PodPortNotBound and (line := records.why_not_bound(group)):
        summary += f" {BY_KIND[line.kind].summary.format_map(defaultdict(str, line.fields))}."
        evidence["controller_log"] = line.message
    # Multus serves every pod, whichever of them showed that it is down.
    about = Subject() if cause.reason is Reason.MultusDown else about_pods(group)
    if cause in _ON_ADDITIONAL_NETWORK.values():
        about = replace(about, networks=frozenset({ADDITIONAL}))
    return Observation(
        cause.reason, cause.severity, summary, evidence | note, about=about, may_be_ours=cause is _UNDECIDED
    )
