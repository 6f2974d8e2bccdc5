"""OVN's own record of ovn-k8s-mp0. It can be stale while the kernel and the Node agree and the router answers."""

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.last_known import need_node, verdict_against_node
from nodeagent.checks.layout import failing_probes, require_host_networking, require_ovs
from nodeagent.checks.outcomes import CannotLook, current, why_not
from nodeagent.checks.subjects import about_families
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import management_address, without_prefix
from nodeagent.model.facts import MANAGEMENT_PORT, PortRecord
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed

FROM_DATABASE = "the southbound Port_Binding"
FROM_LOG = "ovn-controller's last Claiming line"


@check(Layer.MANAGEMENT_PORT, Reason.ManagementPortStaleInOVN)
def management_port_in_ovn(snapshot: Snapshot) -> Outcome:
    """OVN's record of `ovn-k8s-mp0`: its southbound `Port_Binding`, or else ovn-controller's last `Claiming` line."""
    require_ovs(snapshot)
    require_host_networking(snapshot)
    record, origin = _record(snapshot)
    expected = [management_address(subnet).ip for subnet in annotations.usable_subnets(need_node(snapshot))]
    if not expected:
        raise CannotLook("the Node has no usable subnet to compare with")
    held = [without_prefix(text) for text in record.addresses]
    detail = f"{listed(record.addresses)} in {origin}"
    if all(ip in held for ip in expected):
        return verdict_against_node(snapshot, detail)
    severity: Severity = "critical" if origin == FROM_DATABASE else _weight_of_log_line(snapshot)
    actual = listed(record.addresses) or "no address"
    holds = "holds" if origin == FROM_DATABASE else "may still hold"
    summary = f"OVN {holds} {actual} for {MANAGEMENT_PORT}, but the Node's subnet makes it {listed(expected)}."
    evidence: Evidence = {
        "expected": listed(expected),
        "actual": actual,
        "source": origin,
        "port": topology.management_port_id(snapshot.node_name),
    }
    about = about_families(*(ip.version for ip in expected if ip not in held))
    stale = Observation(Reason.ManagementPortStaleInOVN, severity, summary, evidence, about=about)
    return verdict_against_node(snapshot, detail, stale)


def _record(snapshot: Snapshot) -> tuple[PortRecord, str]:
    facts = snapshot.facts
    southbound, log = current(facts.southbound), current(facts.ovn_controller_log)
    if southbound and southbound.management_port:
        return southbound.management_port, FROM_DATABASE
    if southbound:
        raise CannotLook("the southbound database has no management port for this node")
    if log and log.claimed_management_port:
        return log.claimed_management_port, FROM_LOG
    raise CannotLook(f"ovn-controller's log shows no Claiming line, and {why_not(facts.southbound)}")


def _weight_of_log_line(snapshot: Snapshot) -> Severity:
    """The line is written when the port is bound, not when it is put right, so traffic has the last word."""
    if failing_probes(snapshot):
        return "critical"
    paths = current(snapshot.facts.api_paths)
    probes = (*(paths.vips if paths else ()), *(current(snapshot.facts.local_pod) or ()))
    return "info" if any(probe.interface == MANAGEMENT_PORT for probe in probes) else "warning"
