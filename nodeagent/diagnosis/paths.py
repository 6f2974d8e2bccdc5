"""Where traffic stops: the hops of each path that the probes take."""

from collections.abc import Sequence

from nodeagent.checks.layout import services_cross_management_port
from nodeagent.checks.outcomes import current
from nodeagent.model.facts import MANAGEMENT_PORT
from nodeagent.model.reasons import Reason
from nodeagent.model.report import CheckResult, Finding, Hop, Path
from nodeagent.model.snapshot import Snapshot
from nodeagent.runbooks import RUNBOOKS
from nodeagent.runbooks.runbook import Place


def trace_paths(snapshot: Snapshot, findings: Sequence[Finding], checks: Sequence[CheckResult]) -> tuple[Path, ...]:
    if not snapshot.in_cluster:
        return ()
    survey = _Survey(snapshot, findings, checks)
    paths = (
        survey.services(),
        survey.pods(),
        survey.other_nodes(),
        survey.services_from_pods(),
        survey.dns(),
        survey.outside(),
    )
    causes = {finding.reason for finding in findings if finding.explained_by is None}
    return tuple(_broken_at_the_cause(path, causes) for path in paths if path)


class _Survey:
    def __init__(self, snapshot: Snapshot, findings: Sequence[Finding], checks: Sequence[CheckResult]) -> None:
        self._snapshot = snapshot
        self._status = {check.name: check.status for check in checks}
        self._roots = {finding.reason: finding.explained_by or finding.reason for finding in findings}
        # An API server that something on this node hides says nothing of its own hop.
        self._findings = [f for f in findings if not (f.reason is Reason.APIServerUnreachable and f.explained_by)]
        self._api_at_fault = any(finding.reason is Reason.APIServerUnreachable for finding in self._findings)
        kernel = current(snapshot.facts.kernel)
        self._bridge = kernel.gateway_bridge.name if kernel and kernel.gateway_bridge else "gateway bridge"

    def services(self) -> Path:
        crossed = self._passed("service_vip")
        if services_cross_management_port(self._snapshot):
            port = self._hop(MANAGEMENT_PORT, self._port_works(), Place.MANAGEMENT_PORT, crossed=crossed)
        else:
            port = self._bridge_hop(crossed)
        hops = (
            self._hop("host", self._passed("service_route"), Place.HOST, Place.HOST_ROUTES, crossed=crossed),
            port,
            self._hop("OVN", False, Place.OVN, crossed=crossed),
            self._hop("VIP", False, *(() if self._api_at_fault else (Place.VIP,)), crossed=crossed),
            *self._network_if_at_fault(Reason.ServiceVIPUnreachable, crossed),
            self._hop("API server", crossed or self._passed("api_server"), Place.API_SERVER),
        )
        return Path("services", hops)

    def pods(self) -> Path | None:
        if self._status["management_port"] == "skipped":
            return None
        router, pod = self._passed("router"), self._passed("local_pod")
        hops = [
            self._hop("host", current(self._snapshot.facts.kernel) is not None, Place.HOST, crossed=pod),
            self._hop(MANAGEMENT_PORT, self._port_works(), Place.MANAGEMENT_PORT),
            self._hop("OVN", router or pod, Place.OVN, crossed=router and pod),
        ]
        if self._status["local_pod"] != "skipped" or self._status["canary"] == "failing":
            hops.append(self._hop("local pod", pod, Place.POD))
        return Path("pods", tuple(hops))

    def other_nodes(self) -> Path | None:
        if not self._ran("tunnels"):
            return None
        crossed = self._passed("tunnels")
        # A silent peer is only a note, unless a fault of this node explains it.
        lost_a_peer = self._roots.get(Reason.PeerUnreachable) not in (None, Reason.PeerUnreachable)
        hops = (
            self._hop("OVN", self._passed("router"), Place.OVN, crossed=crossed),
            self._bridge_hop(crossed),
            self._hop("network", self._passed("next_hop"), Place.NETWORK, crossed=crossed),
            self._hop("tunnels", crossed, Place.TUNNEL, crossed=crossed and not lost_a_peer),
        )
        return Path("other nodes", hops)

    def services_from_pods(self) -> Path | None:
        if not self._ran("pod_service_vip"):
            return None
        crossed = self._passed("pod_service_vip")
        hops = (
            Hop("canary pod", "good"),
            self._hop("OVN", False, Place.OVN, crossed=crossed),
            self._bridge_hop(crossed),
            *self._network_if_at_fault(Reason.PodCannotReachVIP, crossed),
            self._hop("VIP", False, *(() if self._api_at_fault else (Place.VIP_FROM_PODS,)), crossed=crossed),
        )
        return Path("services from pods", hops)

    def dns(self) -> Path | None:
        if not self._ran("pod_dns"):
            return None
        crossed = self._passed("pod_dns")
        hops = (
            Hop("canary pod", "good"),
            self._hop("OVN", False, Place.OVN, crossed=crossed),
            self._hop("cluster DNS", False, Place.DNS, crossed=crossed),
        )
        return Path("DNS from pods", hops)

    def outside(self) -> Path | None:
        if not self._ran("pod_outside"):
            return None
        crossed = self._passed("pod_outside")
        hops = (
            Hop("canary pod", "good"),
            self._hop("OVN", False, Place.OVN, crossed=crossed),
            self._bridge_hop(crossed),
            self._hop("outside", False, Place.NETWORK, Place.OUTSIDE, crossed=crossed),
        )
        return Path("outside from pods", hops)

    def _passed(self, check: str) -> bool:
        return self._status[check] == "ok"

    def _ran(self, check: str) -> bool:
        return self._status[check] in ("ok", "failing")

    def _port_works(self) -> bool:
        return self._passed("router") or self._passed("management_port")

    def _network_if_at_fault(self, symptom: Reason, crossed: bool) -> list[Hop]:
        """A fault of the machine network may be of another family than the probe that failed."""
        hop = self._hop("network", False, Place.NETWORK, crossed=crossed)
        roots = [self._roots[reason] for reason in (symptom, Reason.APIServerUnreachable) if reason in self._roots]
        return [hop] if hop.reason and (not roots or self._roots[hop.reason] in roots) else []

    def _bridge_hop(self, crossed: bool) -> Hop:
        proven = self._passed("gateway_bridge") and self._passed("uplink")
        return self._hop(self._bridge, proven, Place.BRIDGE, crossed=crossed)

    def _hop(self, name: str, proven: bool, *places: Place, crossed: bool = False) -> Hop:
        """`crossed`: a probe got through this hop just now, which outranks any finding about it."""
        for finding in () if crossed else self._findings:
            hop = RUNBOOKS[finding.reason].hop
            # Between the machines a warning is a measured loss. Elsewhere it is only a risk.
            stops = finding.severity == "critical" or (finding.severity == "warning" and hop in _BETWEEN_MACHINES)
            if hop in places and stops:
                return Hop(name, "broken", finding.reason)
        return Hop(name, "good" if proven or crossed else "unknown")


_BETWEEN_MACHINES = (Place.NETWORK, Place.TUNNEL, Place.OUTSIDE)


def _broken_at_the_cause(path: Path, causes: set[Reason]) -> Path:
    """A probe that died at one hop says nothing of the others."""
    broken = [hop for hop in path.hops if hop.state == "broken"]
    blamed = [hop for hop in broken if hop.reason in causes] or broken[:1]
    hops = (Hop(hop.name, "unknown") if hop in broken and hop not in blamed else hop for hop in path.hops)
    return Path(path.name, tuple(hops))
