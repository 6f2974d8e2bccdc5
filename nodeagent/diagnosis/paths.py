"""Where traffic stops: the hops of each path that the probes take."""

from collections.abc import Sequence

from nodeagent.checks.layout import services_cross_management_port
from nodeagent.checks.outcomes import current
from nodeagent.model.facts import MANAGEMENT_PORT
from nodeagent.model.reasons import Reason as R
from nodeagent.model.report import CheckResult, Finding, Hop, Path
from nodeagent.model.snapshot import Snapshot
from nodeagent.runbooks import RUNBOOKS
from nodeagent.runbooks.runbook import Place


def trace_paths(snapshot: Snapshot, findings: Sequence[Finding], checks: Sequence[CheckResult]) -> tuple[Path, ...]:
    if not snapshot.in_cluster:
        return ()
    # An API server that something on this node hides says nothing of its own hop.
    findings = [f for f in findings if not (f.reason is R.APIServerUnreachable and f.explained_by)]
    passed = {check.name for check in checks if check.status == "ok"}
    skipped = {check.name for check in checks if check.status == "skipped"}

    def hop(name: str, proven: bool, *places: Place, crossed: bool = False) -> Hop:
        """`crossed`: a probe got through this hop just now, which outranks any finding about it."""
        for finding in () if crossed else findings:
            if RUNBOOKS[finding.reason].hop in places and finding.severity == "critical":
                return Hop(name, "broken", finding.reason)
        return Hop(name, "good" if proven or crossed else "unknown")

    kernel = current(snapshot.facts.kernel)
    vip_answers, router_answers = "service_vip" in passed, "router" in passed
    if services_cross_management_port(snapshot):
        port = hop(
            MANAGEMENT_PORT, router_answers or "management_port" in passed, Place.MANAGEMENT_PORT, crossed=vip_answers
        )
    else:
        name = kernel.gateway_bridge.name if kernel and kernel.gateway_bridge else "gateway bridge"
        port = hop(name, {"gateway_bridge", "uplink"} <= passed, Place.BRIDGE, crossed=vip_answers)
    api_at_fault = any(f.reason is R.APIServerUnreachable and f.explained_by is None for f in findings)
    to_api = (
        hop("host", "service_route" in passed, Place.HOST, Place.HOST_ROUTES, crossed=vip_answers),
        port,
        hop("OVN", False, Place.OVN, crossed=vip_answers),
        hop("VIP", False, *(() if api_at_fault else (Place.VIP,)), crossed=vip_answers),
        hop("API server", vip_answers or "api_server" in passed, Place.API_SERVER),
    )
    paths = [Path("services", to_api)]
    if "management_port" not in skipped:
        pod_answers = "local_pod" in passed
        to_pods = [
            hop("host", kernel is not None, Place.HOST, crossed=pod_answers),
            hop(MANAGEMENT_PORT, router_answers or "management_port" in passed, Place.MANAGEMENT_PORT),
            hop("OVN", router_answers or pod_answers, Place.OVN, crossed=router_answers and pod_answers),
        ]
        if "local_pod" not in skipped:
            to_pods.append(hop("local pod", False, Place.POD, crossed=pod_answers))
        paths.append(Path("pods", tuple(to_pods)))
    causes = {finding.reason for finding in findings if finding.explained_by is None}
    return tuple(_broken_at_the_cause(path, causes) for path in paths)


def _broken_at_the_cause(path: Path, causes: set[R]) -> Path:
    """A probe that died at one hop says nothing of the others."""
    broken = [hop for hop in path.hops if hop.state == "broken"]
    blamed = [hop for hop in broken if hop.reason in causes] or broken[:1]
    hops = (Hop(hop.name, "unknown") if hop in broken and hop not in blamed else hop for hop in path.hops)
    return Path(path.name, tuple(hops))
