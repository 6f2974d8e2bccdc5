"""Where OVS drops the packets of probes that fail."""

from msgspec.structs import replace

from nodeagent.checks.canary import FROM_PODS
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_ovn, require_ovs
from nodeagent.checks.outcomes import CannotLook, NotApplicable, need_if_present, verdict
from nodeagent.model.addresses import join_host_port, literal_address
from nodeagent.model.facts import NOT_READ, Policy, ProbeTrace, Trace, TracedProbe
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Drop, Evidence, Observation, Outcome, Severity, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed

# The finding of each probe. A drop explains that one, and is explained by whatever else explains it.
SYMPTOMS: dict[str, Reason] = {
    "service_vip": Reason.ServiceVIPUnreachable,
    "api_server": Reason.APIServerUnreachable,
    "pod_service_vip": Reason.PodCannotReachVIP,
    "stand_in": Reason.PodCannotReachVIP,
    "pod_dns": Reason.ClusterDNSUnreachable,
    "pod_outside": Reason.OutsideUnreachable,
    "outside_stand_in": Reason.OutsideUnreachable,
    "tunnel": Reason.TunnelsUnreachable,
    "local_pod": Reason.LocalPodUnreachable,
}
# Those that an administrator may mean to block.
SUBJECT_TO_POLICY: tuple[TracedProbe, ...] = ("pod_service_vip", "pod_dns", "pod_outside", "local_pod")
NOT_SENT = "No real packet was sent."


@check(Layer.PROBES, Reason.PacketDroppedByFlow, Reason.PacketDroppedByPolicy, Reason.UserDefinedNetworkBroken)
def traces(snapshot: Snapshot) -> Outcome:
    """[A trace](traces.md#automatic-traces) of the packet of each probe that fails. Also of local pods' packets where
    no probe goes: to the VIP, to the outside, and from each primary user-defined network.
    """
    require_ovs(snapshot)
    if snapshot.facts.traces.problem == NOT_READ:
        raise NotApplicable("this snapshot has no traces")
    made = {entry: entry.trace for entry in need_if_present(snapshot.facts.traces) if entry.trace}
    if not made:
        return Outcome("ok", "no packet needed a trace")
    require_ovn(snapshot)
    found = list(filter(None, (_observation(entry, trace) for entry, trace in made.items())))
    entry, trace = min(
        made.items(), key=lambda pair: (pair[1].ending not in ("unreadable", "put_off"), pair[1].verdict == "delivered")
    )
    if not found and any(each.probe in SUBJECT_TO_POLICY and made[each].ending == "put_off" for each in made):
        return Outcome("unknown", trace.summary, not_tried=(FROM_PODS,))
    if not found and trace.verdict == "unknown":
        # A next hop can be a machine that is off. No flow up to there has dropped the packet.
        raise (NotApplicable if trace.ending == "next_hop" else CannotLook)(trace.summary)
    outcome = verdict(_summary(entry, trace), *found)
    is_cut_off = any(map(is_intended, made))
    return replace(outcome, not_tried=(FROM_PODS,)) if is_cut_off else outcome


def is_intended(entry: ProbeTrace) -> bool:
    return entry.probe in SUBJECT_TO_POLICY and entry.trace is not None and entry.trace.ending == "policy"


def _observation(entry: ProbeTrace, trace: Trace) -> Observation | None:
    # A load balancer with no backends is the service's fault, unless `service_load_balancer` finds it stale.
    if trace.verdict != "dropped" or trace.ending == "no_backends":
        return None
    evidence, about = _evidence(entry, trace), _about(entry, trace)
    if entry.probe == "network_stand_in":
        summary = f"On the network {trace.network}, {_summary(entry, trace)}"
        evidence = {"network": trace.network, "part": "flows", **evidence}
        about = Subject(networks=frozenset([trace.network]), families=about.families)
        return Observation(Reason.UserDefinedNetworkBroken, "warning", summary, evidence, about=about)
    drop = Drop(SYMPTOMS[entry.probe], trace.ending, trace.flow.bridge if trace.flow else None)
    if trace.policy is None:
        if entry.probe == "local_pod":  # it may be on its way out, with its flows gone before it
            return None
        return Observation(
            Reason.PacketDroppedByFlow, "critical", _summary(entry, trace), evidence, about=about, drop=drop
        )
    if entry.probe.endswith("stand_in"):
        return None
    evidence |= _policy_evidence(trace.policy)
    severity: Severity = "info" if is_intended(entry) else "critical"
    return Observation(Reason.PacketDroppedByPolicy, severity, trace.summary, evidence, about=about, drop=drop)


def _summary(entry: ProbeTrace, trace: Trace) -> str:
    return f"{trace.summary} {NOT_SENT}" if entry.probe.endswith("stand_in") else trace.summary


def _about(entry: ProbeTrace, trace: Trace) -> Subject:
    address = literal_address(entry.address)
    families = frozenset([address.version] if address else [])
    # A gateway bridge that has lost its flows loses every reply too, and one peer's packet stands for all.
    is_general = trace.ending == "untranslated" or entry.probe in ("tunnel", "api_server")
    pods = frozenset([trace.source] if "/" in trace.source and not is_general else [])
    return Subject(pods=pods, families=families, packets=frozenset(() if is_general else [entry.address]))


def _evidence(entry: ProbeTrace, trace: Trace) -> Evidence:
    evidence: Evidence = {"probe": entry.probe, "source": trace.source, "target": trace.destination}
    if trace.protocol == "icmp":  # the command takes a port, and the way is the same for any
        evidence["target"] = join_host_port(entry.address, 80)
    evidence |= {"protocol": trace.protocol, "ending": trace.ending}
    if flow := trace.flow:
        evidence |= {"bridge": flow.bridge, "table": flow.table}
        evidence |= {} if flow.priority is None else {"priority": flow.priority}
        known = {"match": flow.match, "cookie": flow.cookie, "stage": flow.stage}
        evidence |= {name: value for name, value in known.items() if value}
    return evidence


def _policy_evidence(policy: Policy) -> Evidence:
    known = {
        "kind": policy.kind,
        "policy_namespace": policy.namespace,
        "policy": listed(policy.names),
        "direction": policy.direction,
    }
    return {name: value for name, value in known.items() if value}
