"""OVS ports and veths that outlive their pods."""

from functools import lru_cache

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_host_networking, require_ovs
from nodeagent.checks.outcomes import current, failing, need
from nodeagent.model.facts import Pods, Switch
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed
from nodeagent.model.topology import pod_of_port

WARN_FROM = 200


@check(Layer.RUNNING_PODS, Reason.StalePodPorts)
def pod_ports(snapshot: Snapshot) -> Outcome:
    """The pods' OVS ports and veths, against the API's current list of pods."""
    require_host_networking(snapshot)
    require_ovs(snapshot)
    ports = _stale_ports(need(snapshot.facts.pods), need(snapshot.facts.switch))
    veths = current(snapshot.facts.unplugged_veths) or 0
    counts = f"{counted(len(ports), 'OVS port')} and {counted(veths, 'unplugged veth')}"
    if len(ports) + veths < WARN_FROM:
        return Outcome("ok", f"{counts} belong to no pod")
    evidence: Evidence = {"ports": len(ports), "veths": veths}
    if ports:
        evidence["examples"] = listed(ports)
    return failing(Observation(Reason.StalePodPorts, "warning", f"{counts} belong to pods that are gone.", evidence))


@lru_cache(maxsize=1)  # so that an idle node's cost does not grow with its ports
def _stale_ports(pods: Pods, switch: Switch) -> list[str]:
    """By name, since a static pod's port does not have the UID that the API gives it."""
    present = {*pods.leaving, *(pod.key for pod in (*pods.networked, *pods.waiting))}
    return [port.name for port in switch.interfaces if (pod := pod_of_port(port)) and pod not in present]
