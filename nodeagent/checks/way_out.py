"""The machine network, as this node meets it: the default route, its gateway, and the way to the API."""

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import bare_address, known_node, require_ovn
from nodeagent.checks.outcomes import NotApplicable, current, failing, need, verdict
from nodeagent.checks.peers import percent
from nodeagent.checks.subjects import about_families, about_probes
from nodeagent.checks.tunnels import PING_HEADERS
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import Address, address, literal_address, network
from nodeagent.model.facts import NextHop, Probe
from nodeagent.model.reasons import Reason
from nodeagent.model.report import NO_TRAITS, Evidence, Observation, Outcome, Severity, Trait
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed

_STRAY_LOSSES = 2  # in a run of connections; with more, a request may stall by chance


def _beside_ovn(snapshot: Snapshot) -> list[Probe]:
    paths = current(snapshot.facts.api_paths)
    return paths.servers if paths else []


@check(Layer.GATEWAY, Reason.DefaultRouteMissing)
def default_route(snapshot: Snapshot) -> Outcome:
    """The default route of each family in which ovnkube recorded a next hop on the Node."""
    require_ovn(snapshot)
    unrouted, node = need(snapshot.facts.way_out).unrouted_families, known_node(snapshot)
    configured = annotations.gateway(node) if node else None
    recorded = (ip for text in (configured and configured.next_hops) or () if (ip := literal_address(text)))
    expected = [ip for ip in recorded if not topology.is_dummy_next_hop(ip)]
    if not expected:
        raise NotApplicable("the Node records no next hop, so it may be meant to have no default route")
    missing = [ip for ip in expected if ip.version in unrouted]
    if not missing:
        return Outcome("ok", f"there is one for {listed(f'IPv{ip.version}' for ip in expected)}")
    is_cut_off = any(probe.failed_phase in ("route", "dns") for probe in _beside_ovn(snapshot))
    severity: Severity = "critical" if is_cut_off else "warning"
    evidence: Evidence = {"expected": f"default via {missing[0]}", "actual": "none", "gateway": str(missing[0])}
    if configured and configured.bridge:
        evidence["bridge"] = configured.bridge
    summary = f"The node has no IPv{missing[0].version} default route. ovnkube had found one by {missing[0]}."
    traits = NO_TRAITS if _is_routed(snapshot, missing[0]) else Trait.UNROUTED
    if traits:
        evidence["route_to_gateway"] = "none: restore the node's address and its own network's route first"
    about = about_families(*(ip.version for ip in missing))
    return failing(Observation(Reason.DefaultRouteMissing, severity, summary, evidence, about=about, traits=traits))


def _is_routed(snapshot: Snapshot, gateway: Address) -> bool:
    kernel = current(snapshot.facts.kernel)
    return kernel is None or gateway.is_link_local or any(gateway in network(r.destination) for r in kernel.routes)


@check(Layer.GATEWAY, Reason.GatewayUnreachable, Reason.NodeAddressConflict)
def next_hop(snapshot: Snapshot) -> Outcome:
    """Whether the default route's gateway answers ARP or neighbour discovery. While the way out fails, also whether
    another machine answers for the node's address.
    """
    require_ovn(snapshot)
    way_out = need(snapshot.facts.way_out)
    if not way_out.next_hops and not way_out.claims:
        raise NotApplicable("no default route leads through the gateway bridge")
    conflicts = (
        Observation(
            Reason.NodeAddressConflict,
            "critical",
            f"Another machine, with MAC {claim.mac}, answers for this node's address {claim.address}.",
            {"address": claim.address, "other_mac": claim.mac, "interface": claim.interface},
            about=about_families(address(claim.address).version),
        )
        for claim in way_out.claims[:1]
    )
    answering = {address(hop.probe.target).version for hop in way_out.next_hops if hop.probe.ok}
    silent = (_silent(hop) for hop in way_out.next_hops if address(hop.probe.target).version not in answering)
    return verdict(listed(f"{hop.probe.target} {hop.probe.detail}" for hop in way_out.next_hops), *conflicts, *silent)


def _silent(hop: NextHop) -> Observation:
    gateway, link = hop.probe.target, hop.probe.interface or "none"
    summary = f"The default gateway {gateway} is unreachable on {link}: {hop.probe.detail}."
    evidence: Evidence = {"gateway": gateway, "interface": link}
    about = about_families(address(gateway).version)
    return Observation(Reason.GatewayUnreachable, "critical", summary, evidence, about=about)


@check(Layer.PROBES, Reason.PathMTUBlackhole, Reason.PacketLoss)
def api_path(snapshot: Snapshot) -> Outcome:
    """After a probe of the API has timed out, whether the way there loses packets, or only full-size ones."""
    wire = need(snapshot.facts.api_wire)
    # One lossy server is that server's fault. A load balancer is left out, as its dead backend looks like loss.
    answering = {server for server, run in wire.runs.items() if run.lost < run.sent}
    if wire.loss and answering <= set(wire.lossy_servers):
        share, servers = percent(wire.loss), listed(wire.lossy_servers)
        summary = f"{share} of connections are lost or late on the way to every API server that answers: {servers}."
        evidence: Evidence = {"sent": wire.loss.sent, "lost": wire.loss.lost}
        evidence["address"] = bare_address(Probe(wire.lossy_servers[0]))
        about = about_families(*about_probes(map(Probe, wire.lossy_servers)).families)
        return failing(Observation(Reason.PacketLoss, "warning", summary, evidence, about=about))
    may_be_chance = any(_STRAY_LOSSES < run.lost < run.sent for run in wire.all_runs)
    if wire.blackhole and not may_be_chance and not any(probe.ok for probe in _beside_ovn(snapshot)):
        target = wire.blackhole.target
        summary = (
            f"Full-size packets vanish on the way to the API server at {target}: "
            f"requests stall, and pass with TCP segments of {wire.small_segment} bytes."
        )
        evidence = {"target": target, "address": bare_address(wire.blackhole), "stalled": wire.blackhole.detail}
        kernel = current(snapshot.facts.kernel)
        if link := kernel and topology.gateway_link(kernel):
            evidence["ping_size"] = link.mtu - PING_HEADERS[6 if ":" in bare_address(wire.blackhole) else 4]
        about = about_families(*about_probes([wire.blackhole]).families)
        return failing(Observation(Reason.PathMTUBlackhole, "critical", summary, evidence, about=about))
    return Outcome("ok", "no sign of loss, or of a size that does not pass")


def api_proxy(snapshot: Snapshot) -> Probe | None:
    """With a hosted control plane, the probe of the node's own proxy, which is the API's only endpoint."""
    paths, kernel = current(snapshot.facts.api_paths), snapshot.facts.kernel.value
    if not (paths and kernel) or any(probe.interface != "lo" for probe in paths.backends):
        return None
    return next((probe for probe in paths.backends if bare_address(probe) in kernel.api_on_loopback), None)


def gap_in_the_way(snapshot: Snapshot) -> str | None:
    """Why an API that does not answer may still be this node's fault. None if the way there is shown to work."""
    probes, proxy = _beside_ovn(snapshot), api_proxy(snapshot)
    outside = [probe for probe in probes if probe.interface != "lo"]
    # A proxy hangs up whoever is at fault beyond it, so its word does not count.
    if any(probe.rejected for probe in (outside if proxy else probes)) or not (outside or proxy):
        return None
    if proxy and not proxy.rejected and not outside:
        return "requests stall at the node's own proxy, which may be hung"
    way_out, tunnels = current(snapshot.facts.way_out), current(snapshot.facts.tunnels)
    if way_out is None or not any(hop.probe.ok for hop in way_out.next_hops):
        return "no default gateway was seen to answer"
    if all(hop.retried for hop in way_out.next_hops if hop.probe.ok):
        return "the default gateway did not answer the first time"
    if tunnels is None:
        return "no other node could be asked"
    is_sound = (peer.full.ok and not peer.loss and not peer.largest for peer in tunnels.peers)
    return None if not tunnels.known or any(is_sound) else "no other node answers at full size"
