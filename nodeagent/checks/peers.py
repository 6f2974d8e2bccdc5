"""A fault towards some peers only: theirs, or that of the way between."""

from collections.abc import Iterator

from nodeagent.model.facts import Loss, PeerProbe
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed


def is_up(peer: PeerProbe) -> bool:
    return bool(peer.ready) or peer.answers_beneath


def is_down(peer: PeerProbe) -> bool:
    """The peer is there, and the tunnel to it fails."""
    return (not peer.answers and peer.answers_beneath) or peer.drops_tcp or bool(peer.answers and peer.loss)


def is_between(peer: PeerProbe) -> bool:
    """The tunnel has been down for the whole wait, and nothing puts that on the peer."""
    word = peer.word
    if word is None or word.is_excuse or not is_down(peer):
        return False
    if peer.drops_tcp:
        return not word.has_sound_tcp  # then only its firewall keeps connections from its management port
    return word.answered or not peer.answers  # loss of its own may be what kept its answer away


def unheard_suspect(asked: list[PeerProbe]) -> PeerProbe | None:
    """The one peer whose tunnel fails while another's works, if its agent cannot be read. That agent will tell."""
    between = [peer for peer in asked if is_between(peer)]
    is_hidden = len(between) == 1 and between[0].word is not None and between[0].word.is_hidden
    return between[0] if is_hidden and not all(map(trouble, asked)) else None


def trouble(peer: PeerProbe) -> str | None:
    if not peer.answers:
        return "does not answer"
    if peer.drops_tcp:
        return "answers pings but no TCP"
    if peer.largest:
        return f"gets no packet over {peer.largest} bytes"
    lost = "connections" if peer.loses_connections else "packets"
    return f"loses {percent(peer.loss)} of {lost}" if peer.loss else None


def percent(*losses: Loss) -> str:
    return f"{sum(loss.lost for loss in losses) / max(sum(loss.sent for loss in losses), 1):.0%}"


def evidence_of(family: int, peers: list[PeerProbe]) -> Evidence:
    first = peers[0]
    evidence: Evidence = {"family": f"IPv{family}", "peers": listed(p.peer for p in peers)}
    evidence["address"] = first.small.target
    return evidence | {"target": first.tcp.target} if first.tcp and (first.drops_tcp or first.loss) else evidence


def about_peers(family: int, peers: list[PeerProbe]) -> Subject:
    names, targets = frozenset(peer.peer for peer in peers), frozenset(peer.small.target for peer in peers)
    return Subject(peers=names, families=frozenset({family}), packets=targets)


def towards_some(
    snapshot: Snapshot, family: int, troubled: list[PeerProbe], asked: list[PeerProbe]
) -> Iterator[Observation]:
    between = [peer for peer in troubled if is_between(peer) and peer is not unheard_suspect(asked)]
    standing = snapshot.memory.standing.get(Reason.PeerTunnelDown)
    if standing and not standing.lapsed and not between:
        # A restart of the agent begins the wait anew, and that has mended nothing.
        between = [peer for peer in troubled if is_down(peer) and peer.word is None]
    if between:
        yield _tunnel_down(snapshot, family, between)
    if others := [peer for peer in troubled if peer not in between]:
        yield _note(family, others, asked)


def _tunnel_down(snapshot: Snapshot, family: int, peers: list[PeerProbe]) -> Observation:
    first, names = peers[0], listed(peer.peer for peer in peers)
    evidence = _details(family, peers)
    if first.word:
        evidence["peer_says"] = "no critical cause of its own" if first.word.answered else "its agent does not answer"
    troubles = listed(f"{peer.peer} {trouble(peer)}" for peer in peers)
    summary = (
        f"The tunnel fails between {snapshot.node_name} and {names}: through it, {troubles}. "
        "Both ends are up, and neither is known to be at fault."
    )
    return Observation(Reason.PeerTunnelDown, "warning", summary, evidence, about=about_peers(family, peers))


def _note(family: int, peers: list[PeerProbe], asked: list[PeerProbe]) -> Observation:
    is_alone = not any(peer.answers for peer in asked)
    # With no word of them from the API either, this node may as well be the one that is cut off.
    may_be_ours = is_alone and sum(peer.ready is None for peer in asked) > 1
    if may_be_ours:
        side = "Either they are all off, or this node is cut off"
    elif any(is_down(peer) and peer.word is None for peer in peers):
        side = "That is normal while a node boots, and counts only if it lasts"
    else:
        side = "Nothing points at this node"
    summary = f"Through the tunnels, {listed(f'{peer.peer} {trouble(peer)}{_says(peer)}' for peer in peers)}. {side}."
    evidence, about = _details(family, peers) | {"asked": len(asked)}, about_peers(family, peers)
    return Observation(Reason.PeerUnreachable, "info", summary, evidence, about=about, may_be_ours=may_be_ours)


def _says(peer: PeerProbe) -> str:
    if peer.word and peer.word.cause:
        return f" (it reports {peer.word.cause})"
    if peer.word and peer.word.ready is False:
        return " (it is not Ready)"
    if peer.word and peer.word.is_hidden:
        return " (its agent cannot be read from here, so see its own report)"
    return " (its own TCP passes, so this is its firewall)" if peer.word and peer.drops_tcp else ""


def _details(family: int, peers: list[PeerProbe]) -> Evidence:
    evidence = evidence_of(family, peers) | {"peer": peers[0].peer}
    if beneath := peers[0].underlay or peers[0].underlay_tcp:
        evidence["underlay"] = f"{beneath.target}: {beneath.detail}"
    if narrow := [peer.largest for peer in peers if peer.largest]:
        evidence["largest_passing"] = min(narrow)
    if losses := [peer.loss for peer in peers if peer.loss]:
        evidence["loss"] = percent(*losses)
    return evidence
