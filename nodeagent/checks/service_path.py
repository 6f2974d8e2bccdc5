"""The host's way to the service VIP."""

from nodeagent.checks.layout import bare_address, is_joining, require_host_networking
from nodeagent.checks.outcomes import CannotLook, NotApplicable, failing, need
from nodeagent.model.addresses import literal_address, network
from nodeagent.model.facts import MAIN_TABLE, ApiPaths, Probe
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed


def described(probe: Probe) -> str:
    return f"{probe.detail}, by {probe.interface}" if probe.interface else probe.detail


def service_vip(snapshot: Snapshot) -> Outcome:
    paths = need(snapshot.facts.api_paths)
    failed = [probe for probe in paths.vips if not probe.ok]
    if not failed:
        # Said in full because on current releases this path avoids mp0 and the pods' own.
        targets = listed(probe.target for probe in paths.vips)
        return Outcome("ok", f"{targets} reached from the host network: {described(paths.vips[0])}")
    if paths.vip_origin != "option" or is_joining(snapshot):
        require_host_networking(snapshot)
    probe = failed[0]
    summary = f"The service VIP {listed(p.target for p in failed)} is unreachable from this node: {described(probe)}."
    evidence: Evidence = {
        "target": probe.target,
        "address": bare_address(probe),
        "phase": str(probe.failed_phase),
        "interface": probe.interface or "none",
        "api_server_directly": _direct_comparison(paths),
    }
    if paths.vip_origin == "default":
        evidence["note"] = "this is OpenShift's default VIP, as the node's own could not be learnt"
    return Outcome(
        "failing", described(probe), (Observation(Reason.ServiceVIPUnreachable, "critical", summary, evidence),)
    )


def _direct_comparison(paths: ApiPaths) -> str:
    probes = [probe for probe in (paths.direct, *paths.backends) if probe]
    if not probes:
        return "address not known"
    return next((f"answers at {probe.target}" for probe in probes if probe.ok), "does not answer either")


def service_route(snapshot: Snapshot) -> Outcome:
    kernel, paths = need(snapshot.facts.kernel), need(snapshot.facts.api_paths)
    require_host_networking(snapshot)
    found = []
    for probe in paths.vips:
        vip = literal_address(bare_address(probe))
        if vip is None or probe.interface == "lo":
            continue
        if probe.interface and probe.interface not in kernel.links_sought:
            raise CannotLook(f"the routes through {probe.interface} have not been read yet")
        routes = [
            route
            for route in kernel.routes
            if route.table == MAIN_TABLE
            and (destination := network(route.destination)).prefixlen
            and vip in destination
        ]
        if not routes:
            return failing(_route_missing(probe))
        found.append(f"{routes[0].destination} by {routes[0].interface}")
    if not found:
        raise NotApplicable("the VIP that was given is not a routed address")
    return Outcome("ok", listed(found))


def _route_missing(probe: Probe) -> Observation:
    vip = bare_address(probe)
    actual = f"the default route, by {probe.interface}" if probe.interface else "no route"
    # In shared gateway mode the default route happens to work, but without the service route's MTU and source.
    severity: Severity = "warning" if probe.ok else "critical"
    evidence: Evidence = {"expected": "a route to the service range", "actual": actual, "address": vip}
    summary = f"The route to the service range is missing: {vip} is left with {actual}."
    return Observation(Reason.ServiceRouteMissing, severity, summary, evidence)
