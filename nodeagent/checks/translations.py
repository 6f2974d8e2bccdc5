"""OVN's records that change a packet's addresses: the API's load balancer, and the pods' SNAT."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import is_local_gateway, known_node, require_host_networking, require_ovs
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, failing, need, need_if_present, verdict
from nodeagent.checks.subjects import about_probes
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import (
    Address,
    Network,
    address,
    interface_address,
    literal_address,
    literal_network,
    split_host_port,
)
from nodeagent.model.facts import NOT_READ, Pod, Pods, Probe, Switch, Translations
from nodeagent.model.facts.traces import SNAT_HANDOVER
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed
from nodeagent.ovn.names import Names

# ovnkube follows the endpoints within moments, and within this while it restarts.
CATCHING_UP = 60.0

_Endpoint = tuple[Address, int]


@check(Layer.OVN, Reason.ServiceLoadBalancerStale)
def service_load_balancer(snapshot: Snapshot) -> Outcome:
    """The backends that OVN has for the API's VIP, against the Service's endpoints."""
    records = _need_records(snapshot)
    service = need(snapshot.facts.api_service)
    endpoints = set(_endpoints(service.backends))
    if not endpoints:
        raise NotApplicable("the API has no endpoints to compare with")
    found = (_stale_balancer(snapshot, records, vip, endpoints) for vip in service.vips)
    return verdict(f"{listed(service.vips)} leads to the API's endpoints", *found)


def _stale_balancer(
    snapshot: Snapshot, records: Translations, vip: str, endpoints: set[_Endpoint]
) -> Observation | None:
    balancers = [backends for each, backends in records.api_balancers if _endpoints([each]) == _endpoints([vip])]
    backends = sorted({backend for each in balancers for backend in each})
    wrong = [backend for backend in backends if not _is_sound(snapshot, backend, endpoints)]
    leads_nowhere = not balancers or any(set(each) <= set(wrong) for each in balancers)
    if not wrong and not leads_nowhere:
        return None
    is_settled = records.changed_at is None or abs(snapshot.age(records.changed_at)) >= CATCHING_UP
    is_felt = _vip_fails(snapshot, vip)
    if not (is_settled or is_felt):
        return None
    expected = listed(snapshot.facts.api_service.value.backends if snapshot.facts.api_service.value else ())
    if wrong:
        summary = f"OVN sends the service VIP {vip} to {listed(wrong)}, but the API's endpoints are {expected}."
    else:
        lacking = "no backends" if balancers else "no load balancer"
        summary = f"OVN has {lacking} for the service VIP {vip}, though the API has the endpoints {expected}."
    evidence: Evidence = {"target": vip, "expected": expected, "actual": listed(backends) or "none"}
    # An address that has left the endpoints can still answer, and flows outlast a database that is being rebuilt.
    severity: Severity = "critical" if is_felt or (leads_nowhere and balancers) else "warning"
    return Observation(Reason.ServiceLoadBalancerStale, severity, summary, evidence, about=about_probes([Probe(vip)]))


def _is_sound(snapshot: Snapshot, backend: str, endpoints: set[_Endpoint]) -> bool:
    """The gateway router reaches an API server on its own node by the masquerade address."""
    node = known_node(snapshot)
    masquerade = (*topology.USUAL_MASQUERADE_SUBNETS, *(annotations.masquerade_subnets(node) if node else ()))
    # What is no address is one of OVN's templates, which cannot be compared.
    return all(each in endpoints or any(each[0] in net for net in masquerade) for each in _endpoints([backend]))


def _vip_fails(snapshot: Snapshot, vip: str) -> bool:
    paths, canary = current(snapshot.facts.api_paths), current(snapshot.facts.canary)
    probes = (*(paths.vips if paths else ()), canary.vip if canary else None)
    return any(probe and probe.target == vip and not probe.ok for probe in probes)


def _endpoints(targets: Iterable[str]) -> list[_Endpoint]:
    found = []
    for target in targets:
        with suppress(ValueError):
            host, port = split_host_port(target)
            if address := literal_address(host):
                found.append((address, port))
    return found


@check(Layer.OVN, Reason.PodSNATMissing)
def pod_snat(snapshot: Snapshot) -> Outcome:
    """In shared gateway mode, that the gateway router has SNAT for each pod that is past `--pod-grace`."""
    records, node = _need_records(snapshot), known_node(snapshot)
    gateway = annotations.gateway(node) if node else None
    if node is None:
        raise CannotLook("the gateway mode is not known without the Node")
    if gateway is None or gateway.mode != "shared" or is_local_gateway(snapshot):
        raise NotApplicable("pods do not leave by the gateway router here")
    if records.snat_sources is None:
        raise CannotLook(f"OVN has no router {Names(snapshot.node_name).gateway_router}")
    pods, switch = need(snapshot.facts.pods), need(snapshot.facts.switch)
    compared, uncovered = _uncovered(pods, switch, records, annotations.usable_subnets(node))
    due = snapshot.cluster_time - snapshot.thresholds.pod_grace
    canary = current(snapshot.facts.canary)
    stopped = canary.pod.key if canary and canary.vip and not canary.vip.ok else None
    moving = {literal_address(source) for source, at in records.lost_sources if abs(snapshot.age(at)) < SNAT_HANDOVER}
    missing = [(p, ip) for p, ip in uncovered if (p.scheduled_at < due and ip not in moving) or p.key == stopped]
    if not missing:
        return Outcome("ok", f"{counted(compared - len({pod for pod, _ in uncovered}), 'pod')} with SNAT")
    lacks_all = len({pod for pod, _ in uncovered}) == compared
    if lacks_all and _pods_need_no_snat(snapshot, {ip for _, ip in uncovered}):
        raise NotApplicable("no pod has SNAT, and the canary's packets are answered without it")
    return failing(_snat_missing(snapshot, uncovered if lacks_all else missing, lacks_all, stopped))


def _snat_missing(
    snapshot: Snapshot, missing: list[tuple[Pod, Address]], lacks_all: bool, stopped: str | None
) -> Observation:
    names = list(dict.fromkeys(pod.key for pod, _ in missing))
    first, address = missing[0]
    who = f"pod {first.key} ({address})" if len(names) == 1 else f"{len(names)} pods"
    summary = f"The gateway router has no SNAT for {who}, so replies from outside the pod network cannot come back."
    evidence: Evidence = {"namespace": first.namespace, "pod": first.name, "address": str(address)}
    evidence |= {"router": Names(snapshot.node_name).gateway_router, "count": len(names), "examples": listed(names)}
    # A pod that is still within its grace shares a fault that all the others have.
    about = Subject(pods=frozenset(() if lacks_all else names), families=frozenset(ip.version for _, ip in missing))
    canary = current(snapshot.facts.canary)
    is_answered = bool(canary and canary.vip and canary.vip.ok)  # by an API server on this node, or thanks to BGP
    severity: Severity = "critical" if (lacks_all and not is_answered) or stopped in names else "warning"
    return Observation(Reason.PodSNATMissing, severity, summary, evidence, about=about)


def _pods_need_no_snat(snapshot: Snapshot, uncovered: set[Address]) -> bool:
    """As where the pods' subnets are advertised by BGP. An API server or proxy on this node proves nothing."""
    facts = snapshot.facts
    canary, service, kernel = current(facts.canary), facts.api_service.value, facts.kernel.value
    if not (canary and canary.vip and canary.vip.ok and service and kernel and kernel.gateway_bridge):
        return False
    own = {interface_address(text).ip for text in kernel.gateway_bridge.addresses}
    own.update(map(address, kernel.api_on_loopback))
    return own.isdisjoint(ip for ip, _ in _endpoints(service.backends)) and any(
        literal_address(text) in uncovered for text in canary.pod.addresses
    )


@lru_cache(maxsize=1)  # so that an idle node's cost does not grow with its pods
def _uncovered(
    pods: Pods, switch: Switch, records: Translations, subnets: tuple[Network, ...]
) -> tuple[int, list[tuple[Pod, Address]]]:
    """How many pods were compared, and those with no SNAT. A pod that has finished loses its port and its SNAT."""
    covered = list(filter(None, map(literal_network, (*(records.snat_sources or ()), *records.rerouted_sources))))
    singly = {network.network_address for network in covered if network.num_addresses == 1}
    ranges = [network for network in covered if network.num_addresses > 1]
    wired = {port.iface_id for port in switch.interfaces if port.installed}
    held = [
        (pod, ip)
        for pod in sorted(pods.networked, key=lambda pod: pod.key)
        if not pod.migratable and topology.pod_port_id(pod) in wired
        for ip in map(literal_address, pod.addresses)
        if ip and any(ip in subnet for subnet in subnets)
    ]
    lacking = [(pod, ip) for pod, ip in held if ip not in singly and not any(ip in each for each in ranges)]
    return len({pod for pod, _ in held}), lacking


def _need_records(snapshot: Snapshot) -> Translations:
    require_ovs(snapshot)
    if snapshot.facts.translations.problem == NOT_READ:
        raise NotApplicable("this snapshot has nothing from the northbound database")
    records = need_if_present(snapshot.facts.translations)
    require_host_networking(snapshot)
    return records
