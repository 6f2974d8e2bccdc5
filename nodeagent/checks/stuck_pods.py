"""Pods that still have no network after their grace period, and why."""

from collections import defaultdict
from typing import NamedTuple

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_ovn
from nodeagent.checks.outcomes import CannotLook, current, need, verdict, why_not
from nodeagent.checks.subjects import about_pods
from nodeagent.logs.cni import CniFault, classify_cni_error
from nodeagent.model.facts import Interface, Pod
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, duration, listed
from nodeagent.model.topology import pod_port_id

SANDBOX_FAILED = "FailedCreatePodSandBox"
# A pod that waited long for a volume is past its grace when its port appears, unbound for a moment.
PORT_BINDING_GRACE = 10.0

_WHAT_IS_WRONG = {
    Reason.CNIServerDown: "ovnkube-node does not answer the CNI",
    Reason.PodUnknownToCNI: "the CNI says that the pod does not exist, though the API has it",
    Reason.PodAnnotationMissing: "OVN-Kubernetes never wrote the k8s.ovn.org/pod-networks annotation",
    Reason.PodPortNotBound: "ovn-controller has not bound the OVS port",
}


class CniError(NamedTuple):
    fault: CniFault
    message: str


class _Witnesses:
    """What the Events, ovnkube's log and OVS have to say, indexed by pod."""

    def __init__(self, snapshot: Snapshot) -> None:
        facts = snapshot.facts
        self._snapshot = snapshot
        self._events = {event.pod_uid: event for event in current(facts.pod_events) or ()}
        log = current(facts.ovnkube_log)
        lines = sorted(log.events if log else (), key=lambda line: line.last_seen)
        self._lines = {line.subject: line for line in lines if snapshot.is_recent(line.last_seen)}
        switch = current(facts.switch)
        self._ports = {port.iface_id: port for port in (switch.interfaces if switch else ()) if not port.error}
        self._marks_bound_ports = any(port.installed for port in self._ports.values())  # not before 2021

    def classify(self, pod: Pod) -> Reason | None:
        event, port, error = self._events.get(pod.uid), self._port(pod), self.cni_error(pod)
        waits_for_volume = event is not None and event.reason != SANDBOX_FAILED
        if waits_for_volume or self.has_bound_port(pod):
            return None
        fault = error.fault if error else None
        if fault is CniFault.POD_UNKNOWN:
            return Reason.PodUnknownToCNI
        if fault is CniFault.SERVER_DOWN:
            return Reason.CNIServerDown
        if not pod.annotated:
            return Reason.PodAnnotationMissing
        if fault is CniFault.PORT_NOT_BOUND or (port and self._marks_bound_ports and self._has_had_time(port)):
            return Reason.PodPortNotBound
        return None

    def cni_error(self, pod: Pod) -> CniError | None:
        if event := self._events.get(pod.uid):
            fault = classify_cni_error(event.message)
            return CniError(fault, event.message) if fault else None
        line = self._lines.get(pod.key)
        # An older line is about an earlier pod of the same name.
        if line and line.last_seen + self._snapshot.cluster_clock_offset >= pod.scheduled_at:
            return CniError(CniFault(line.kind), line.message)
        return None

    def has_bound_port(self, pod: Pod) -> bool:
        port = self._port(pod)
        return port is not None and port.installed

    def _port(self, pod: Pod) -> Interface | None:
        port = self._ports.get(pod_port_id(pod))
        return port if port and port.pod_uid in (None, pod.uid) else None

    def _has_had_time(self, port: Interface) -> bool:
        return port.added_at is None or abs(self._snapshot.time - port.added_at) > PORT_BINDING_GRACE


@check(
    Layer.NEW_PODS, Reason.PodAnnotationMissing, Reason.PodUnknownToCNI, Reason.PodPortNotBound, Reason.CNIServerDown
)
def pods(snapshot: Snapshot) -> Outcome:
    """Pods that have no network after `--pod-grace`: their annotation, Events and OVS port, and ovnkube's log."""
    local = need(snapshot.facts.pods)
    require_ovn(snapshot)
    cutoff = snapshot.cluster_time - snapshot.thresholds.pod_grace
    overdue = sorted((pod for pod in local.waiting if pod.scheduled_at < cutoff), key=lambda p: (p.scheduled_at, p.key))
    detail = f"{counted(len(local.networked), 'pod')} with a network, {len(local.waiting)} waiting"
    if not overdue:
        return Outcome("ok", detail)
    witnesses = _Witnesses(snapshot)
    stuck = defaultdict(list)
    for pod in overdue:
        if reason := witnesses.classify(pod):
            stuck[reason].append(pod)
    events = snapshot.facts.pod_events
    note: Evidence = {"events": f"not read: {why_not(events)}"} if events.problem else {}
    if note and not stuck and (unexplained := [pod.key for pod in overdue if not witnesses.has_bound_port(pod)]):
        raise CannotLook(f"only Events can tell why {listed(unexplained)} did not start: {why_not(events)}")
    detail += ", with no sign of a network fault"
    return verdict(detail, *(_observation(snapshot, reason, group, witnesses, note) for reason, group in stuck.items()))


def _observation(
    snapshot: Snapshot, reason: Reason, group: list[Pod], witnesses: _Witnesses, note: Evidence
) -> Observation:
    oldest = group[0]
    waited = duration(snapshot.cluster_time - oldest.scheduled_at)
    who = f"Pod {oldest.key} has" if len(group) == 1 else f"{len(group)} pods, such as {oldest.key}, have"
    evidence: Evidence = {"namespace": oldest.namespace, "pod": oldest.name, "count": len(group)}
    if len(group) > 1:
        evidence["examples"] = listed(pod.key for pod in group)
    if error := witnesses.cni_error(oldest):
        evidence["cni_error"] = error.message
    summary = f"{who} had no network for {waited}: {_WHAT_IS_WRONG[reason]}."
    return Observation(reason, "critical", summary, evidence | note, about=about_pods(group))
