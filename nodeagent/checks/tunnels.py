"""The tunnels to other nodes. A fault towards every peer is this node's, and a fault towards some is theirs."""

from collections.abc import Iterator

from msgspec.structs import replace

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_host_networking, require_ovn, require_ovs
from nodeagent.checks.outcomes import CannotLook, NotApplicable, NotTried, current, failing, need, verdict
from nodeagent.checks.peers import about_peers, evidence_of, is_up, percent, towards_some, trouble, unheard_suspect
from nodeagent.checks.subjects import about_families, about_probes
from nodeagent.model import topology
from nodeagent.model.addresses import address
from nodeagent.model.facts import PeerProbe, Tunnels
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed

TRAFFIC, ONE_PEER = "traffic to other nodes", "whose fault a dead tunnel is"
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
    Reason.TunnelsDropTCP,
    Reason.PeerTunnelDown,
    Reason.PeerUnreachable,
    Reason.PathMTUBlackhole,
    Reason.PacketLoss,
    tries=TRAFFIC,
)
def tunnels(snapshot: Snapshot) -> Outcome:
    """Pings, small and at full size, and TCP connections to a few other nodes through the overlay."""
    require_host_networking(snapshot)
    kernel, seen = snapshot.facts.kernel.value, snapshot.facts.tunnels.value
    if kernel and not (seen and seen.known) and not topology.has_overlay(kernel, snapshot.facts.switch.value):
        raise NotApplicable("the cluster has no overlay")
    if snapshot.facts.tunnels.absent:
        raise NotTried(snapshot.facts.tunnels.problem)
    fact = need(snapshot.facts.tunnels)
    if not fact.known and fact.other_nodes:
        raise NotTried("no tunnel leads to the other nodes")
    if not fact.known:
        raise NotApplicable("there is no other node")
    silent_routers = about_probes(probe for probe in current(snapshot.facts.routers) or () if not probe.ok)
    untried = {*fact.untried_families, *silent_routers.families}
    families = {family: peers for family, peers in by_family(fact).items() if family not in untried}
    if not families:
        raise NotTried("this node's own OVN router does not answer, so a ping cannot reach a tunnel")
    asked = [peer for peers in families.values() for peer in peers]
    sound = sorted({peer.peer for peer in asked} - {peer.peer for peer in asked if trouble(peer)})
    ways = [f"at {asked[0].size} bytes"] * any(p.full.ok for p in asked) + ["by TCP"] * any(p.passes_tcp for p in asked)
    detail = f"{listed(sound) or 'none'} of {counted(fact.known, 'other node')} answered {' and '.join(ways)}".strip()
    found = {family: list(_judge(snapshot, fact, family, peers)) for family, peers in families.items()}
    outcome = verdict(detail, *(observation for each in found.values() for observation in each))
    for family, peers in families.items():
        if not any(peer.answers for peer in peers) and all(each.severity == "info" for each in found[family]):
            untried.add(family)
    if untried >= families.keys():
        why = "the only node that is up may be booting" if any(map(is_up, asked)) else "no other node is known to be up"
        return replace(outcome, status="skipped", detail=why, not_tried=(TRAFFIC,))
    filtered = (kind for peers in families.values() for kind in _filtered(peers))
    kinds = (*(f"IPv{family} {TRAFFIC}" for family in sorted(untried)), *dict.fromkeys(filtered))
    kinds += (ONE_PEER,) * any(map(unheard_suspect, families.values()))
    return replace(outcome, not_tried=kinds)


def tries_tcp(peers: list[PeerProbe]) -> bool:
    """False where the peers' firewalls may be all that stops it."""
    return any(peer.passes_tcp or peer.drops_tcp or peer.loses_connections for peer in peers)


def filters_pings(peers: list[PeerProbe]) -> bool:
    return any(peer.passes_tcp for peer in peers) and not any(peer.full.ok or peer.largest for peer in peers)


def _filtered(peers: list[PeerProbe]) -> Iterator[str]:
    if any(peer.answers for peer in peers) and not tries_tcp(peers):
        yield "TCP to other nodes"
    if filters_pings(peers):
        yield "full-size packets to other nodes"


def _judge(snapshot: Snapshot, fact: Tunnels, family: int, peers: list[PeerProbe]) -> Iterator[Observation]:
    answering = [peer for peer in peers if peer.answers]
    up = [peer for peer in peers if is_up(peer)]
    if len(up) > 1 and not answering:
        yield _cut_off(family, up, peers)
        return
    ours = []
    dropping = [peer for peer in answering if peer.drops_tcp]
    if dropping and not any(peer.passes_tcp for peer in peers):
        ours.append(_drops_tcp(snapshot, fact, family, dropping))
    if answering and all(peer.largest for peer in answering):
        ours.append(_narrow(snapshot, family, answering))
    # A peer that takes no connection cannot show that a share of them is lost.
    by_tcp = any(peer.loses_connections for peer in answering)
    comparable = [peer for peer in answering if peer.passes_tcp or peer.loss or not by_tcp]
    # One lossy peer, with the others silent, may as well be losing them itself: it is asked first.
    is_compared = len(comparable) > 1 or len(peers) == 1 or Reason.PacketLoss in snapshot.memory.standing
    if comparable and is_compared and all(peer.loss for peer in comparable):
        ours.append(_lossy(snapshot, family, comparable))
    yield from ours
    troubled = [peer for peer in peers if trouble(peer) and not (ours and peer.answers)]
    yield from towards_some(snapshot, family, troubled, peers)


def _ends(snapshot: Snapshot, peers: list[PeerProbe]) -> str:
    """With one peer to go by, nothing says which end is at fault."""
    return f"between {snapshot.node_name} and {peers[0].peer}" if len(peers) == 1 else "to every node that was asked"


def _cut_off(family: int, up: list[PeerProbe], asked: list[PeerProbe]) -> Observation:
    evidence = evidence_of(family, up) | {"peer": up[0].peer}
    if beneath := [peer.underlay.target for peer in up if peer.underlay and peer.answers_beneath]:
        sign = f"the machine network carries other packets, so something drops Geneve ({_GENEVE})"
        evidence["underlay"] = f"answers at {listed(beneath)}"
    else:
        sign = f"the API has them Ready. Pings on the machine network are lost too, not only Geneve ({_GENEVE})"
        evidence["underlay"] = "does not answer either"
    summary = f"No packet gets through the tunnels to any node that was asked, though {sign}."
    return Observation(Reason.TunnelsUnreachable, "critical", summary, evidence, about=about_peers(family, asked))


def _drops_tcp(snapshot: Snapshot, fact: Tunnels, family: int, peers: list[PeerProbe]) -> Observation:
    evidence = evidence_of(family, peers)
    summary = (
        f"TCP connections vanish in the tunnels {_ends(snapshot, peers)}, "
        "though pings pass there and TCP passes on the machine network."
    )
    if fact.nics:
        evidence |= {"nic": fact.nics[0].name, "driver": fact.nics[0].driver or "unknown"}
        cards = listed(f"{nic.name} (driver {nic.driver or 'unknown'})" for nic in fact.nics)
        summary += f" Suspect the offloads of {cards}."
    severity: Severity = "critical" if len(peers) > 1 else "warning"
    return Observation(Reason.TunnelsDropTCP, severity, summary, evidence, about=about_peers(family, peers))


def _narrow(snapshot: Snapshot, family: int, peers: list[PeerProbe]) -> Observation:
    largest, size = max(peer.largest or 0 for peer in peers), peers[0].size
    evidence: Evidence = {**evidence_of(family, peers), "expected": size, "largest_passing": largest}
    evidence["ping_size"] = size - PING_HEADERS[family]
    severity: Severity = "critical" if len(peers) > 1 else "warning"
    summary = (
        f"Packets over {largest} bytes vanish in the tunnels {_ends(snapshot, peers)}, and pods send up to {size}. "
        f"The network beneath is {size - largest} bytes too narrow."
    )
    about = replace(about_peers(family, peers), packets=frozenset())
    return Observation(Reason.PathMTUBlackhole, severity, summary, evidence, about=about)


def _lossy(snapshot: Snapshot, family: int, peers: list[PeerProbe]) -> Observation:
    losses = [peer.loss for peer in peers if peer.loss]
    evidence = evidence_of(family, peers) | {"sent": sum(n.sent for n in losses), "lost": sum(n.lost for n in losses)}
    if all(peer.loses_connections for peer in peers):
        summary = (
            f"{percent(*losses)} of new TCP connections are lost in the tunnels {_ends(snapshot, peers)}. "
            "The loss goes by flow, as when one path of a bond or an ECMP group is dead."
        )
    else:
        summary = f"{percent(*losses)} of probes are lost in the tunnels {_ends(snapshot, peers)}."
    return Observation(Reason.PacketLoss, "warning", summary, evidence, about=about_families(family))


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
