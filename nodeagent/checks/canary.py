"""What a pod on this node can reach, by the canary's word."""

from collections.abc import Iterable

from msgspec.structs import replace

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.dns_servers import dns_evidence, dns_is_on_this_node, shared_dns_outage, some_dns_pod_is_cut_off
from nodeagent.checks.layout import bare_address
from nodeagent.checks.management_port import need_management_port
from nodeagent.checks.outcomes import CannotLook, NotTried, current, failing, need
from nodeagent.checks.peers import percent
from nodeagent.checks.subjects import about_probes
from nodeagent.model.addresses import CANARY_PORT, join_host_port, literal_address
from nodeagent.model.facts import MANAGEMENT_PORT, NOT_READ, ApiPaths, Canary, Probe
from nodeagent.model.facts.canary import DnsFailures
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed

FROM_PODS = "traffic from pods"


@check(Layer.PROBES, Reason.LocalPodUnreachable, tries=FROM_PODS)
def canary(snapshot: Snapshot) -> Outcome:
    """A connection to this node's canary pod in each address family, and its answer."""
    seen = need_canary(snapshot)
    if failed := [probe for probe in seen.reach if not probe.ok]:
        need_management_port(snapshot)
        probe = failed[0]
        summary = f"The canary pod at {probe.target} is unreachable through {MANAGEMENT_PORT}: {probe.detail}."
        evidence = canary_evidence(seen, probe)
        return failing(
            Observation(Reason.LocalPodUnreachable, "critical", summary, evidence, about=about_the_canary(seen, failed))
        )
    _need_answer(seen)
    return Outcome("ok", f"{seen.pod.key} answers at {listed(probe.target for probe in seen.reach)}")


@check(Layer.PROBES, Reason.PodCannotReachVIP, tries=FROM_PODS)
def pod_service_vip(snapshot: Snapshot) -> Outcome:
    """A connection from the canary pod to the service VIP, and each minute an HTTPS request."""
    seen = need_canary(snapshot)
    probe = _need_answer(seen)
    if probe.ok:
        return Outcome("ok", f"{probe.target} reached from the canary pod: {probe.detail}")
    paths = current(snapshot.facts.api_paths)
    if seen.api_was_down and (paths is None or any(each.ok for each in paths.all)):
        raise CannotLook("the canary last probed while no API server answered")
    summary = f"Pods on this node cannot reach the service VIP {probe.target}: {probe.detail}."
    evidence = canary_evidence(seen, probe) | {"phase": str(probe.failed_phase), "from_the_host": _from_the_host(paths)}
    return failing(
        Observation(Reason.PodCannotReachVIP, "critical", summary, evidence, about=about_the_canary(seen, [probe]))
    )


def _from_the_host(paths: ApiPaths | None) -> str:
    if paths is None:
        return "not known"
    if any(probe.ok for probe in paths.vips):
        return "the VIP answers"
    return "only the API's own address answers" if any(probe.ok for probe in paths.all) else "no API server answers"


@check(Layer.PROBES, Reason.ClusterDNSUnreachable, Reason.ClusterDNSDegraded, tries=FROM_PODS)
def pod_dns(snapshot: Snapshot) -> Outcome:
    """Queries from the canary pod to cluster DNS, for the API's own name."""
    seen = need_canary(snapshot)
    _need_answer(seen)
    if not seen.dns:
        return Outcome("skipped", "the canary's /etc/resolv.conf has no name server", not_tried=("cluster DNS",))
    if seen.dns_fails:
        return failing(_dns_unreachable(snapshot, seen))
    failures, replying = {each.target: each for each in seen.dns_failures}, [each for each in seen.dns if each.ok]
    if all(probe.target in failures for probe in replying):
        return failing(_dns_degraded(snapshot, seen, replying[0], failures[replying[0].target]))
    return Outcome("ok", listed(f"{probe.target}: {probe.detail}" for probe in seen.dns))


def _dns_unreachable(snapshot: Snapshot, seen: Canary) -> Observation:
    probe, shared = seen.dns[0], shared_dns_outage(snapshot)
    evidence = canary_evidence(seen, probe) | dns_evidence(snapshot, probe.target)
    targets = listed(each.target for each in seen.dns)
    summary = f"Pods on this node get no reply from cluster DNS at {targets}: {shared or probe.detail}."
    unreachable = Observation(
        Reason.ClusterDNSUnreachable, "critical", summary, evidence, about=about_the_canary(seen, seen.dns)
    )
    return replace(unreachable, scope="control-plane") if shared else unreachable


def _dns_degraded(snapshot: Snapshot, seen: Canary, probe: Probe, failures: DnsFailures) -> Observation:
    evidence, about = (
        canary_evidence(seen, probe) | dns_evidence(snapshot, probe.target),
        about_the_canary(seen, [probe]),
    )
    if failures.loss and not failures.error:
        summary = f"{percent(failures.loss)} of pods' queries to cluster DNS at {probe.target} are lost, late or fail."
        evidence |= {"sent": failures.loss.sent, "lost": failures.loss.lost}
        degraded = Observation(Reason.ClusterDNSDegraded, "warning", summary, evidence, about=about)
    else:
        summary = f"Cluster DNS at {probe.target} answers {failures.error} to every query for the API's own name."
        evidence["answer"] = str(failures.error)
        degraded = Observation(Reason.ClusterDNSDegraded, "critical", summary, evidence, about=about)
    if dns_is_on_this_node(snapshot):
        return degraded
    # A DNS pod elsewhere fails every node alike. Only loss can also come from this node's own load balancer.
    may_be_ours = not failures.error and not some_dns_pod_is_cut_off(snapshot)
    return replace(degraded, scope="control-plane", may_be_ours=may_be_ours)


def need_canary(snapshot: Snapshot) -> Canary:
    fact, pod = snapshot.facts.canary, snapshot.facts.canary_pod
    if fact.absent or pod.absent:
        raise NotTried(pod.problem if pod.absent else fact.problem)
    if fact.problem == NOT_READ:
        raise NotTried("no canary was asked")
    seen = need(fact)
    if pod.value not in (None, seen.pod):
        raise NotTried(f"the canary {seen.pod.key} has just been replaced")
    return seen


def _need_answer(seen: Canary) -> Probe:
    if seen.vip is None:
        raise CannotLook(seen.not_tried) if seen.silent else NotTried(seen.not_tried)
    return seen.vip


def canary_evidence(seen: Canary, probe: Probe) -> Evidence:
    address = literal_address(bare_address(probe))
    own = (text for text in seen.pod.addresses if address and (":" in text) == (address.version == 6))
    source = next(own, seen.pod.addresses[0])
    return {
        "target": probe.target,
        "namespace": seen.pod.namespace,
        "pod": seen.pod.name,
        "canary": join_host_port(source, CANARY_PORT),
    }


def about_the_canary(seen: Canary, probes: Iterable[Probe]) -> Subject:
    return replace(about_probes(probes), pods=frozenset({seen.pod.key}), ports=frozenset({seen.pod.iface_id}))
