"""The API servers and etcd, so that nobody debugs the wrong node."""

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.last_known import TRUSTED_FOR
from nodeagent.checks.layout import bare_address
from nodeagent.checks.outcomes import CannotLook, NotApplicable, failing, need, remembered, verdict, why_not
from nodeagent.checks.service_path import described
from nodeagent.checks.way_out import api_proxy, gap_in_the_way
from nodeagent.model.facts import NOT_READ, ApiPaths, ApiService, Fact, Probe
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed


@check(
    Layer.CONTROL_PLANE,
    Reason.APIServerUnreachable,
    Reason.APIServerNameUnresolved,
    Reason.APIServerRouteMissing,
    Reason.APIServerProxyDown,
)
def api_server(snapshot: Snapshot) -> Outcome:
    """`GET /version` at the API's own address, and at the node's proxy to a hosted control plane."""
    paths = need(snapshot.facts.api_paths)
    if proxy_down := _proxy_down(api_proxy(snapshot), paths.direct):
        return failing(proxy_down)
    probes = (paths.direct,) if paths.direct else paths.backends
    if not probes:
        raise CannotLook("the API's own address is not known; give --api-server")
    if answering := next((probe for probe in probes if probe.ok), None):
        return Outcome("ok", f"{answering.target}: {described(answering)}")
    if paths.direct and paths.direct.failed_phase == "dns":
        name = bare_address(paths.direct)
        summary = f"The API server's name {name} does not resolve on this node: {paths.direct.detail}."
        unresolved = Observation(Reason.APIServerNameUnresolved, "warning", summary, {"name": name})
        all_dark = paths.backends and not _anything_answers(paths)
        return verdict(summary, unresolved, _unreachable(snapshot, paths, paths.backends[0]) if all_dark else None)
    if paths.direct is None and _anything_answers(paths) and not _backends_are_current(snapshot):
        raise CannotLook("the API servers' addresses as last seen do not answer, but the VIP does; give --api-server")
    return failing(_unreachable(snapshot, paths, probes[0]))


def _proxy_down(proxy: Probe | None, direct: Probe | None) -> Observation | None:
    """One that takes connections may only be passing on the control plane's failure, unless that answers elsewhere."""
    if proxy is None or proxy.ok or (proxy.stalled and not (direct and direct.ok and direct.interface != "lo")):
        return None
    summary = f"This node's own proxy to the API server, at {proxy.target}, does not answer: {proxy.detail}."
    evidence: Evidence = {"target": proxy.target, "address": bare_address(proxy), "phase": str(proxy.failed_phase)}
    if direct and direct.ok:
        evidence["api_server_directly"] = f"answers at {direct.target}"
    return Observation(Reason.APIServerProxyDown, "critical", summary, evidence)


def _anything_answers(paths: ApiPaths) -> bool:
    return any(probe.ok for probe in (*paths.vips, *paths.backends))


def _backends_are_current(snapshot: Snapshot) -> bool:
    service = snapshot.facts.api_service
    return service.value is None or service.problem is None or service.age <= TRUSTED_FOR


def _unreachable(snapshot: Snapshot, paths: ApiPaths, probe: Probe) -> Observation:
    evidence: Evidence = {"target": probe.target, "address": bare_address(probe), "phase": str(probe.failed_phase)}
    if probe.failed_phase == "route":
        summary = f"This node has no route to the API server at {probe.target}."
        return Observation(Reason.APIServerRouteMissing, "critical", summary, evidence)
    if _anything_answers(paths):
        summary = f"The API does not answer at {probe.target} ({described(probe)}), though it does at other addresses."
        return Observation(Reason.APIServerUnreachable, "warning", summary, evidence)
    summary = f"The API server does not answer at its own address {probe.target} either: {described(probe)}."
    if snapshot.facts.way_out.problem == NOT_READ:  # a snapshot from before the way there was tested
        return Observation(Reason.APIServerUnreachable, "critical", summary, evidence)
    gap = gap_in_the_way(snapshot)
    evidence["way_from_this_node"] = f"may be broken: {gap}" if gap else "works"
    return Observation(Reason.APIServerUnreachable, "critical", summary, evidence, may_be_ours=bool(gap))


@check(Layer.CONTROL_PLANE, Reason.APIServerBackendDown)
def api_backends(snapshot: Snapshot) -> Outcome:
    """`GET /version` at each API server behind the VIP."""
    paths = need(snapshot.facts.api_paths)
    if not paths.backends or not _backends_are_current(snapshot):
        raise CannotLook(f"the servers behind the VIP are not known: {_or_none(snapshot.facts.api_service)}")
    down = [probe for probe in paths.backends if not probe.ok]
    if not down:
        return Outcome("ok", f"{counted(len(paths.backends), 'API server')} answering")
    if len(down) == len(paths.backends):
        raise NotApplicable("none answers from here, so one cannot be told from another")
    summary = (
        f"{len(down)} of {len(paths.backends)} API servers behind the VIP did not answer: "
        f"{listed(probe.target for probe in down)} ({down[0].detail})."
    )
    evidence: Evidence = {"target": down[0].target, "down": len(down), "servers": len(paths.backends)}
    return failing(Observation(Reason.APIServerBackendDown, "warning", summary, evidence))


def _or_none(fact: Fact[ApiService]) -> str:
    return why_not(fact) if fact.problem else "the Endpoints list none"


@check(Layer.CONTROL_PLANE, Reason.EtcdUnavailable)
def etcd(snapshot: Snapshot) -> Outcome:
    """What the API server's `/readyz` says of etcd."""
    readiness = need(snapshot.facts.readiness)
    failed = [name for name in readiness.failed_checks if name.startswith("etcd")]
    if not failed:
        return Outcome("ok", f"/readyz at {readiness.target} reports no etcd failure")
    summary = (
        f"The API server at {readiness.target} answers, but cannot reach etcd. This node's network is not at fault."
    )
    evidence: Evidence = {"target": readiness.target, "failed_checks": listed(failed)}
    return failing(Observation(Reason.EtcdUnavailable, "critical", summary, evidence))


@check(Layer.CONTROL_PLANE, Reason.EndpointsRecreated)
def endpoints(snapshot: Snapshot) -> Outcome:
    """The UID of the `default/kubernetes` Endpoints, and on control-plane nodes those of etcd's Endpoints
    and ConfigMap.
    """
    if recreated := remembered(snapshot, Reason.EndpointsRecreated):
        return verdict(recreated.summary, recreated)
    present = [f"{item.namespace}/{item.name}" for item in need(snapshot.facts.tracked_objects) if item.uid]
    return Outcome("ok", f"no re-creation seen of {listed(present) or 'anything'}")


@check(Layer.CONTROL_PLANE, Reason.ClusterStateRolledBack)
def cluster_state(snapshot: Snapshot) -> Outcome:
    """The revision of the cluster, and of the Node."""
    if rolled_back := remembered(snapshot, Reason.ClusterStateRolledBack):
        return failing(rolled_back)
    need(snapshot.facts.api_revision)
    return Outcome("ok", "the API's revision has not been seen to fall")
