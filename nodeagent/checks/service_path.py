"""The host's way to the service VIP."""

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import bare_address, is_joining, is_wild_guess, require_host_networking
from nodeagent.checks.outcomes import CannotLook, NotApplicable, need, verdict
from nodeagent.checks.subjects import about_families, about_probes
from nodeagent.model.addresses import literal_address, network
from nodeagent.model.facts import MAIN_TABLE, ApiPaths, Probe
from nodeagent.model.reasons import Reason
from nodeagent.model.report import NO_TRAITS, Evidence, Observation, Outcome, Severity, Trait
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed


def described(probe: Probe) -> str:
    return f"{probe.detail}, by {probe.interface}" if probe.interface else probe.detail


@check(Layer.PROBES, Reason.ServiceVIPUnreachable, essential=True)
def service_vip(snapshot: Snapshot) -> Outcome:
    """`GET /version` at the VIP, from the host network."""
    paths = need(snapshot.facts.api_paths)
    failed = [probe for probe in paths.vips if not probe.ok]
    if not failed:
        # Said in full because on current releases this path avoids mp0 and the pods' own.
        targets = listed(probe.target for probe in paths.vips)
        return Outcome("ok", f"{targets} reached from the host network: {described(paths.vips[0])}")
    if paths.vip_origin != "option" or is_joining(snapshot):
        require_host_networking(snapshot)
    probe = failed[0]
    if is_wild_guess(snapshot, paths):
        raise CannotLook(f"{probe.target} does not answer, but is only a guess at the VIP; give --service-vip")
    summary = f"The service VIP {listed(p.target for p in failed)} is unreachable from this node: {described(probe)}."
    evidence: Evidence = {**_target(probe), "api_server_directly": _direct_comparison(paths)}
    if paths.vip_origin == "default":
        evidence["note"] = "this is OpenShift's default VIP, as the node's own could not be learnt"
    # One for each family, as each can have a cause of its own.
    found = (
        Observation(
            Reason.ServiceVIPUnreachable,
            "critical",
            summary,
            evidence | _target(each),
            about=about_probes([each]),
            traits=Trait.UNROUTED if each.failed_phase == "route" else NO_TRAITS,
        )
        for each in failed
    )
    return Outcome("failing", described(probe), tuple(found))


def _target(probe: Probe) -> Evidence:
    return {
        "target": probe.target,
        "address": bare_address(probe),
        "phase": str(probe.failed_phase),
        "interface": probe.interface or "none",
    }


def _direct_comparison(paths: ApiPaths) -> str:
    probes = paths.servers
    if not probes:
        return "address not known"
    return next((f"answers at {probe.target}" for probe in probes if probe.ok), "does not answer either")


@check(Layer.ROUTES, Reason.ServiceRouteMissing)
def service_route(snapshot: Snapshot) -> Outcome:
    """The kernel's route to the API's service address (the VIP)."""
    kernel, paths = need(snapshot.facts.kernel), need(snapshot.facts.api_paths)
    require_host_networking(snapshot)
    found, missing = [], []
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
        if routes:
            found.append(f"{routes[0].destination} by {routes[0].interface}")
        else:
            missing.append(_route_missing(probe, is_guess=is_wild_guess(snapshot, paths)))
    if not found and not missing:
        raise NotApplicable("the VIP that was given is not a routed address")
    return verdict(listed(found), *missing)


def _route_missing(probe: Probe, *, is_guess: bool) -> Observation:
    vip = bare_address(probe)
    actual = f"the default route, by {probe.interface}" if probe.interface else "no route"
    # In shared gateway mode the default route happens to work, but without the service route's MTU and source.
    severity: Severity = "warning" if probe.ok or is_guess else "critical"
    evidence: Evidence = {"expected": "a route to the service range", "actual": actual, "address": vip}
    summary = f"The route to the service range is missing: {vip} is left with {actual}."
    return Observation(
        Reason.ServiceRouteMissing, severity, summary, evidence, about=about_families(*about_probes([probe]).families)
    )
