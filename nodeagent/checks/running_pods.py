"""Pods that have a network: are their addresses this node's, and can the host reach one?"""

from msgspec.structs import replace

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.last_known import need_node, verdict_against_node
from nodeagent.checks.layout import bare_address, require_host_networking
from nodeagent.checks.management_port import need_management_port
from nodeagent.checks.old_addresses import stray_pods
from nodeagent.checks.outcomes import CannotLook, current, failing, need, need_if_present
from nodeagent.checks.ovnkube import exit_trouble
from nodeagent.checks.subjects import about_pods, about_probes
from nodeagent.logs.ovnkube import OLD_ADDRESS
from nodeagent.model import annotations
from nodeagent.model.facts import MANAGEMENT_PORT
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed


@check(Layer.RUNNING_PODS, Reason.PodOutsideSubnet)
def pod_addresses(snapshot: Snapshot) -> Outcome:
    """The addresses of pods, against the Node's subnet."""
    pods = need(snapshot.facts.pods)
    require_host_networking(snapshot)
    subnets = annotations.usable_subnets(need_node(snapshot))
    if not subnets:
        raise CannotLook("the Node has no usable subnet to compare with")
    detail = f"{counted(len(pods.networked), 'pod')} inside {listed(subnets)}"
    strays = stray_pods(pods, subnets)
    if not strays:
        return verdict_against_node(snapshot, detail)
    first = strays[0]
    who = f"Pod {first.key} holds an address" if len(strays) == 1 else f"{len(strays)} pods hold addresses"
    evidence: Evidence = {
        "expected": listed(subnets),
        "actual": listed(first.addresses),
        "namespace": first.namespace,
        "pod": first.name,
        "count": len(strays),
        "examples": listed(pod.key for pod in strays),
    }
    summary = f"{who} outside this node's subnet {listed(subnets)}."
    stops_ovnkube = _stops_ovnkube(snapshot)
    if stops_ovnkube:
        summary += " ovnkube exits about a minute after each start until all such pods are gone."
    severity: Severity = "critical" if stops_ovnkube else "warning"
    outside = Observation(Reason.PodOutsideSubnet, severity, summary, evidence, about=about_pods(strays))
    return verdict_against_node(snapshot, detail, outside)


def _stops_ovnkube(snapshot: Snapshot) -> bool:
    """Its log shows that from its first start on, a minute before it exits."""
    log, trouble = current(snapshot.facts.ovnkube_log), exit_trouble(snapshot)
    lines = (line.message for line in (log.events if log else ()) if line.kind == OLD_ADDRESS.kind)
    is_starting = any("while processing existing" in line for line in lines)
    return is_starting or (trouble is not None and Reason.PodOutsideSubnet in trouble.caused_by)


@check(Layer.RUNNING_PODS, Reason.LocalPodUnreachable)
def local_pod(snapshot: Snapshot) -> Outcome:
    """A TCP connection to this node's `network-check-target` pod."""
    need_management_port(snapshot)
    probes = need_if_present(snapshot.facts.local_pod)
    failed = next((probe for probe in probes if not probe.ok), None)
    if failed is None:
        return Outcome("ok", f"{listed(probe.target for probe in probes)}: {probes[0].detail}")
    summary = (
        f"The local network-check-target pod {failed.target} is unreachable through {MANAGEMENT_PORT}: {failed.detail}."
    )
    known = snapshot.facts.pods.value
    targets = frozenset(pod.key for pod in (known.networked if known else ()) if bare_address(failed) in pod.addresses)
    about = replace(about_probes(probe for probe in probes if not probe.ok), pods=targets)
    evidence: Evidence = {"target": failed.target, "namespace": "openshift-network-diagnostics"}
    if targets:
        evidence["pod"] = min(targets).partition("/")[2]
    return failing(Observation(Reason.LocalPodUnreachable, "critical", summary, evidence, about=about))
