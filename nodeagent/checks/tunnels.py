"""The tunnels to other nodes. A fault towards every peer is this node's, and a fault towards some is theirs."""

from collections.abc import Iterator

from msgspec.structs import replace

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import is_dpu_host, require_host_networking, require_ovn, require_ovs
from nodeagent.checks.outcomes import CannotLook, NotApplicable, NotTried, current, failing, need, verdict
from nodeagent.checks.subjects import about_families, about_probes
from nodeagent.model import topology
from nodeagent.model.addresses import address
from nodeagent.model.facts import Loss, PeerProbe, Tunnels
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed

TRAFFIC = "traffic to other nodes"
PING_HEADERS = {4: 28, 6: 48}  # what `ping -s` leaves out of a packet's size
_GENEVE = "UDP 6081"


def by_family(tunnels: Tunnels) -> dict[int, list[PeerProbe]]:
    families: dict[int, list[PeerProbe]] = {}
    for peer in sorted(tunnels.peers, key=lambda peer: peer.peer):
        families.setdefault(address(peer.small.target).version, []).append(peer)
    return dict(sorted(families.items()))


@check(
    Layer.PROBES,
    Reason.TunnelsUnreachable,
    Reason.PeerUnreachable,
    Reason.PathMTUBlackhole,
    Reason.PacketLoss,
    tries=TRAFFIC,
)
def tunnels(snapshot: Snapshot) -> Outcome:
    """Pings of a few other nodes through the overlay, small and at full size."""
    require_host_networking(snapshot)
    if is_dpu_host(snapshot):
        raise NotTried("a DPU host has no OVN database that lists the other nodes")
    if snapshot.facts.tunnels.absent:
        raise NotTried(snapshot.facts.tunnels.problem)
    fact = need(snapshot.facts.tunnels)
    if not fact.known and fact.other_nodes:
        raise NotTried("no tunnel leads to the other nodes, as in a cluster with no overlay")
    if not fact.known:
        raise NotApplicable("there is no other node")
    silent_routers = about_probes(probe for probe in current(snapshot.facts.routers) or () if not probe.ok)
    untried = {*fact.untried_families, *silent_routers.families}
    families = {family: peers for family, peers in by_family(fact).items() if family not in untried}
    if not families:
        raise NotTried("this node's own OVN router does not answer, so a ping cannot reach a tunnel")
    asked = [peer for peers in families.values() for peer in peers]
    sound = sorted({peer.peer for peer in asked} - {peer.peer for peer in asked if _trouble(peer)})
    detail = f"{listed(sound) or 'none'} of {counted(fact.known, 'other node')} answered at {asked[0].size} bytes"
    found = [observation for family, peers in families.items() for observation in _judge(snapshot, family, peers)]
    outcome = verdict(detail, *found)
    untried |= {family for family, peers in families.items() if not any(p.small.ok or is_up(p) for p in peers)}
    if untried >= families.keys():
        return replace(outcome, status="skipped", detail="no other node is known to be up", not_tried=(TRAFFIC,))
    return replace(outcome, not_tried=tuple(f"IPv{family} {TRAFFIC}" for family in sorted(untried)))


def _judge(snapshot: Snapshot, family: int, peers: list[PeerProbe]) -> Iterator[Observation]:
    answering = [peer for peer in peers if peer.small.ok]
    up = [peer for peer in peers if is_up(peer)]
    troubled = [peer for peer in peers if _trouble(peer)]
    if up and not answering:
        yield _cut_off(snapshot, family, up, peers)
        return
    if answering and all(peer.largest for peer in answering):
        yield _narrow(snapshot, family, answering)
        troubled = [peer for peer in troubled if not peer.small.ok]
    if answering and all(peer.loss for peer in answering):
        yield _lossy(snapshot, family, answering)
        troubled = [peer for peer in troubled if not peer.small.ok]
    if troubled:
        # With no word of them from the API either, this node may as well be the one that is cut off.
        may_be_ours = not answering and sum(peer.ready is None for peer in peers) > 1
        yield _some_peers(family, troubled, len(peers), may_be_ours)


def is_up(peer: PeerProbe) -> bool:
    return bool(peer.ready or (peer.underlay and peer.underlay.ok))


def _trouble(peer: PeerProbe) -> str | None:
    if not peer.small.ok:
        return "does not answer"
    if peer.largest:
        return f"gets no packet over {peer.largest} bytes"
    return f"loses {percent(peer.loss)} of packets" if peer.loss else None


def percent(*losses: Loss) -> str:
    return f"{sum(loss.lost for loss in losses) / max(sum(loss.sent for loss in losses), 1):.0%}"


def _evidence(family: int, peers: list[PeerProbe]) -> Evidence:
    return {"family": f"IPv{family}", "peers": listed(p.peer for p in peers), "address": peers[0].small.target}


def _ends(snapshot: Snapshot, peers: list[PeerProbe], which: str = "every") -> str:
    """With one peer to go by, nothing says which end is at fault."""
    return f"between {snapshot.node_name} and {peers[0].peer}" if len(peers) == 1 else f"to {which} node that was asked"


def _about(family: int, peers: list[PeerProbe]) -> Subject:
    names, targets = frozenset(peer.peer for peer in peers), frozenset(peer.small.target for peer in peers)
    return Subject(peers=names, families=frozenset({family}), packets=targets)


def _cut_off(snapshot: Snapshot, family: int, up: list[PeerProbe], asked: list[PeerProbe]) -> Observation:
    beneath = [peer for peer in up if peer.underlay and peer.underlay.ok]
    evidence = _evidence(family, up) | {"peer": up[0].peer}
    if beneath:
        sign = f"the machines' network carries pings, so something drops Geneve ({_GENEVE})"
        evidence["underlay"] = f"answers at {listed(peer.underlay.target for peer in beneath if peer.underlay)}"
    else:
        sign = f"the API has them Ready. Pings on the machines' network are lost too, not only Geneve ({_GENEVE})"
        evidence["underlay"] = "does not answer either"
    severity: Severity = "critical" if len(up) > 1 else "warning"
    summary = f"No packet gets through the tunnels {_ends(snapshot, up, 'any')}, though {sign}."
    return Observation(Reason.TunnelsUnreachable, severity, summary, evidence, about=_about(family, asked))


def _narrow(snapshot: Snapshot, family: int, peers: list[PeerProbe]) -> Observation:
    largest, size = max(peer.largest or 0 for peer in peers), peers[0].size
    evidence: Evidence = {**_evidence(family, peers), "expected": size, "largest_passing": largest}
    evidence["ping_size"] = size - PING_HEADERS[family]
    severity: Severity = "critical" if len(peers) > 1 else "warning"
    summary = (
        f"Packets over {largest} bytes vanish in the tunnels {_ends(snapshot, peers)}, and pods send up to {size}. "
        f"The network beneath is {size - largest} bytes too narrow."
    )
    about = replace(_about(family, peers), packets=frozenset())
    return Observation(Reason.PathMTUBlackhole, severity, summary, evidence, about=about)


def _lossy(snapshot: Snapshot, family: int, peers: list[PeerProbe]) -> Observation:
    losses = [peer.loss for peer in peers if peer.loss]
    evidence = _evidence(family, peers) | {"sent": sum(n.sent for n in losses), "lost": sum(n.lost for n in losses)}
    summary = f"{percent(*losses)} of pings are lost in the tunnels {_ends(snapshot, peers)}."
    return Observation(Reason.PacketLoss, "warning", summary, evidence, about=about_families(family))


def _some_peers(family: int, peers: list[PeerProbe], asked: int, may_be_ours: bool) -> Observation:
    evidence: Evidence = {**_evidence(family, peers), "peer": peers[0].peer, "asked": asked}
    if peers[0].underlay:
        evidence["underlay"] = f"{peers[0].underlay.target}: {peers[0].underlay.detail}"
    if narrow := [peer.largest for peer in peers if peer.largest]:
        evidence["largest_passing"] = min(narrow)
    if losses := [peer.loss for peer in peers if peer.loss]:
        evidence["loss"] = percent(*losses)
    troubles = listed(f"{peer.peer} {_trouble(peer)}" for peer in peers)
    side = "Either they are all off, or this node is cut off" if may_be_ours else "Nothing points at this node"
    summary, about = f"Through the tunnels, {troubles}. {side}.", _about(family, peers)
    return Observation(Reason.PeerUnreachable, "info", summary, evidence, about=about, may_be_ours=may_be_ours)


@check(Layer.OVN, Reason.EncapAddressWrong)
def encap_address(snapshot: Snapshot) -> Outcome:
    """The tunnel address (`ovn-encap-ip`), against the addresses that the node has."""
    require_ovs(snapshot)
    require_ovn(snapshot)
    switch, kernel = need(snapshot.facts.switch), need(snapshot.facts.kernel)
    if not switch.encap_ips or not topology.has_overlay(kernel, switch):
        raise NotApplicable("this node has no tunnels")
    ends = [end for end in kernel.tunnel_ends if end.address in switch.encap_ips]
    if not ends:
        raise CannotLook(f"{listed(switch.encap_ips)} has not been looked up yet")
    strays = [end.address for end in ends if end.interface is None]
    if not strays:
        return Outcome("ok", listed(f"{end.address} on {end.interface}" for end in ends))
    link = topology.gateway_link(kernel)
    evidence: Evidence = {"expected": listed(link.addresses) if link else "an address of this node"}
    summary = f"The tunnel address {listed(strays)} is not an address of this node, so other nodes' packets miss it."
    return failing(Observation(Reason.EncapAddressWrong, "critical", summary, evidence | {"actual": listed(strays)}))
