"""When an entry of `causes.py` holds. These read typed fields and facts, never the words of the evidence."""

from nodeagent.checks.containers import SOUTHBOUND
from nodeagent.checks.dns_servers import dns_is_on_this_node, dns_is_shared_outage
from nodeagent.checks.layout import is_local_gateway, services_cross_management_port
from nodeagent.checks.outcomes import current
from nodeagent.checks.ovnkube import exit_trouble
from nodeagent.diagnosis.parts import Condition
from nodeagent.model.facts import OVSDB_SERVER, VSWITCHD
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Trait
from nodeagent.model.snapshot import Snapshot
from nodeagent.ovn.switch import has_central_databases


def critical(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.severity == "critical"


def is_critical_or_about_pods(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.severity == "critical" or bool(cause.about.pods)


def is_critical_or_about_peers(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.severity == "critical" or bool(cause.about.peers)


def has(trait: Trait) -> Condition:
    return lambda cause, _: trait in cause.traits


def lacks(trait: Trait) -> Condition:
    return lambda cause, _: trait not in cause.traits


def stopped_the_probe_of(symptom: Reason) -> Condition:
    return lambda cause, _: cause.drop is not None and cause.drop.symptom is symptom


def cuts_off_the_bridge(cause: Observation, snapshot: Snapshot | None) -> bool:
    """A gateway bridge without ovnkube's flows hands no reply back to OVN."""
    return cause.drop is not None and cause.drop.ending == "untranslated"


def stops_the_datapath(cause: Observation, snapshot: Snapshot | None) -> bool:
    """The kernel's datapath keeps forwarding without ovsdb-server. A userspace one falls silent, router and all."""
    routers = current(snapshot.facts.routers) if snapshot else None
    return cause.program != OVSDB_SERVER or any(probe.failed_phase == "echo" for probe in routers or ())


def is_the_switchs(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.program in (None, VSWITCHD)


def is_the_southbounds(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.program in SOUTHBOUND.containers and Trait.NO_POD not in cause.traits


def pods_share_the_failure(cause: Observation, snapshot: Snapshot | None) -> bool:
    """A packet that the host could not even route shows nothing about the way of a pod's."""
    return Trait.UNROUTED not in cause.traits or (snapshot is not None and is_local_gateway(snapshot))


def named_by_ovnkube(cause: Observation, snapshot: Snapshot | None) -> bool:
    """Whether the error that ovnkube exits with is one that this cause brings about."""
    trouble = exit_trouble(snapshot) if snapshot else None
    return cause.reason in trouble.caused_by if trouble else Trait.NAMED_BY_OVNKUBE in cause.traits


def services_cross_the_bridge(snapshot: Snapshot) -> bool:
    return not services_cross_management_port(snapshot)


def dns_is_elsewhere(snapshot: Snapshot) -> bool:
    return not dns_is_on_this_node(snapshot) and not dns_is_shared_outage(snapshot)


def dns_queries_are_lost(snapshot: Snapshot) -> bool:
    """An error is an answer, so no fault of the way explains it."""
    canary = current(snapshot.facts.canary)
    return canary is not None and not any(each.error for each in canary.dns_failures)


def dns_queries_are_lost_elsewhere(snapshot: Snapshot) -> bool:
    return dns_queries_are_lost(snapshot) and dns_is_elsewhere(snapshot)


def only_pods_are_cut_off(snapshot: Snapshot) -> bool:
    paths = current(snapshot.facts.api_paths)
    return paths is not None and all(vip.ok for vip in paths.vips) and not dns_is_shared_outage(snapshot)


def api_stalls(snapshot: Snapshot) -> bool:
    """Connections are opened by small packets, so a narrow path cannot be why one is not."""
    paths = current(snapshot.facts.api_paths)
    return paths is not None and any(probe.stalled for probe in paths.all)


def canary_stalls(snapshot: Snapshot) -> bool:
    canary = current(snapshot.facts.canary)
    return bool(canary and canary.vip and canary.vip.stalled)


def api_does_not_refuse(snapshot: Snapshot) -> bool:
    """A refusal is an answer, so it crossed the network both ways."""
    paths = current(snapshot.facts.api_paths)
    servers = paths.servers if paths else []
    return any(probe.ok for probe in servers) or not any(probe.rejected for probe in servers)


def southbound_is_central(snapshot: Snapshot) -> bool:
    """Without interconnect it runs on the control plane's machines."""
    return has_central_databases(snapshot.facts.switch.value)


def api_answers_the_host(snapshot: Snapshot) -> bool:
    """Only then does the canary's failure at the VIP show a fault of the pods' way off the node."""
    paths = current(snapshot.facts.api_paths)
    return paths is not None and any(probe.ok for probe in paths.all)


def silent_peers_have_no_route(snapshot: Snapshot) -> bool:
    tunnels = current(snapshot.facts.tunnels)
    phases = {peer.underlay.failed_phase for peer in (tunnels.peers if tunnels else ()) if peer.underlay}
    return phases == {"route"}
