"""What a logged fault is about, so that it is given as the cause of nothing else."""

from collections.abc import Sequence

from nodeagent.checks.layout import bare_address, failing_probes
from nodeagent.checks.log_state import REPAIRED, STANDING, state_behind
from nodeagent.checks.outcomes import current
from nodeagent.checks.subjects import about_ports
from nodeagent.logs.catalogue import BY_KIND
from nodeagent.logs.packets import is_between, neighbour_sought
from nodeagent.model.addresses import literal_address
from nodeagent.model.facts import MANAGEMENT_PORT, LogEvent, Probe, Trace
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.topology import is_masquerade, own_addresses


def subject_of(event: LogEvent, snapshot: Snapshot | None = None) -> Subject:
    switch = current(snapshot.facts.switch) if snapshot else None
    match event.kind:
        case "port-contested" | "port-not-claimed":
            return about_ports([event.subject])
        case "interface-id-shared" if switch:
            shared = (port for port in switch.interfaces if f"[{port.name}]" in event.subject)
            return about_ports({port.iface_id for port in shared if port.iface_id})
        case "tunnel-peer-unknown" if snapshot and event.subject:
            return Subject(peers=frozenset(_peers_at(snapshot, event.subject) or [event.subject]))
    return Subject()


def _peers_at(snapshot: Snapshot, address: str) -> set[str]:
    """Only the addresses of peers that fail are known, and only their faults are to be explained."""
    ends, tunnels = current(snapshot.facts.peer_ends) or {}, current(snapshot.facts.tunnels)
    beneath = ((peer.peer, peer.underlay or peer.underlay_tcp) for peer in (tunnels.peers if tunnels else ()))
    found = {name for name, probe in beneath if probe and bare_address(probe) == address}
    return found | {name for name, addresses in ends.items() if address in addresses}


def drops_are_of_known_senders(snapshot: Snapshot) -> bool:
    events = _logged_by_the_switch(snapshot, Reason.OVSTunnelTrafficDropped)
    return all(subject_of(event, snapshot).peers for event in events if state_behind(snapshot, event) != REPAIRED)


def only_a_patch_port_is_gone(snapshot: Snapshot) -> bool:
    events = _logged_by_the_switch(snapshot, Reason.OVSPortFailed)
    standing = [event for event in events if state_behind(snapshot, event) == STANDING]
    return bool(standing) and all(
        each.kind == "port-deleted" and each.subject.startswith("patch-") for each in standing
    )


def _logged_by_the_switch(snapshot: Snapshot, reason: Reason) -> list[LogEvent]:
    log = snapshot.facts.vswitchd_log.value
    recent = (event for event in (log.events if log else ()) if snapshot.is_recent(event.last_seen))
    return [event for event in recent if event.kind in BY_KIND and BY_KIND[event.kind].reason is reason]


def probes_dropped(snapshot: Snapshot, event: LogEvent) -> list[Probe]:
    """The failing probes whose own packet the line shows, before OVN's load balancer or after it."""
    flow, paths = event.fields.get("flow", ""), current(snapshot.facts.api_paths)
    sought = str(neighbour_sought(flow))
    servers = paths.servers if paths else []
    is_for_the_api = any(_is_packet_of(server, flow) or sought == bare_address(server) for server in servers)
    return [
        probe
        for probe in _failing(snapshot)
        if _is_packet_of(probe, flow) or sought == bare_address(probe) or (is_for_the_api and _is_vip(snapshot, probe))
    ]


def gets_through_again(snapshot: Snapshot, event: LogEvent) -> bool:
    """Whether the line shows the packet of a probe that has passed since."""
    facts, flow, since = snapshot.facts, event.fields.get("flow", ""), snapshot.age(event.last_seen)
    kernel, paths, canary = current(facts.kernel), current(facts.api_paths), current(facts.canary)
    sent: list[tuple[Probe, Sequence[str]]] = []
    if kernel and paths and facts.api_paths.age < since:
        for link in filter(None, (kernel.gateway_bridge, kernel.management_port)):
            sources = [address.partition("/")[0] for address in link.addresses]
            sent += [(probe, sources) for probe in paths.all if probe.interface == link.name]
    if canary and facts.canary.age < since:
        sent += [(probe, canary.pod.addresses) for probe in (canary.vip, *canary.dns) if probe]
    return any(
        probe.ok and _is_packet_of(probe, flow) and any(is_between(flow, source) for source in sources)
        for probe, sources in sent
    )


def trace_of(snapshot: Snapshot, probe: Probe) -> Trace | None:
    """Where the failing probe's packet ends now, if that is known."""
    for entry in current(snapshot.facts.traces) or ():
        vantage = "pod" if entry.probe in ("pod_service_vip", "pod_dns", "stand_in") else "host"
        if (entry.address, vantage) == (bare_address(probe), probe.vantage):
            return entry.trace if entry.trace and entry.trace.verdict != "unknown" else None
    return None


def probes_at_risk(snapshot: Snapshot, event: LogEvent) -> list[Probe]:
    """The failing probes that need what the line is about. A packet of other traffic is not such a thing."""
    failing = _failing(snapshot)
    to_vips = [probe for probe in failing if _is_vip(snapshot, probe)]
    if event.kind == "node-port-failed" and event.subject == MANAGEMENT_PORT:
        return [probe for probe in failing if probe.interface == MANAGEMENT_PORT]
    if event.kind == "node-port-failed":
        return to_vips
    if "flow" not in event.fields:
        return failing
    sought, kernel = neighbour_sought(event.fields["flow"]), current(snapshot.facts.kernel)
    if sought is None or kernel is None:
        return []
    own = own_addresses(kernel.management_port) if kernel.management_port else []
    hops = {(route.interface, literal_address(route.gateway or "")) for route in kernel.routes}
    hops |= {(MANAGEMENT_PORT, address.ip) for address in own}
    return [
        probe
        for probe in failing
        if (probe.interface, sought) in hops or (is_masquerade(sought) and probe in to_vips)
        if (target := literal_address(bare_address(probe))) and target.version == sought.version
    ]


def _failing(snapshot: Snapshot) -> list[Probe]:
    canary, tunnels = current(snapshot.facts.canary), current(snapshot.facts.tunnels)
    of_peers = (peer.small for peer in (tunnels.peers if tunnels else ()))
    of_canary = (*canary.reach, canary.vip, *canary.dns) if canary else ()
    return [*failing_probes(snapshot), *(probe for probe in (*of_canary, *of_peers) if probe and not probe.ok)]


def _is_vip(snapshot: Snapshot, probe: Probe) -> bool:
    paths = current(snapshot.facts.api_paths)
    return paths is not None and any(vip.target == probe.target for vip in paths.vips)


def _is_packet_of(probe: Probe, flow: str) -> bool:
    address = bare_address(probe)
    return is_between(flow, address, "" if address == probe.target else probe.target.rpartition(":")[2])
