"""What the agent's pings show of the tunnels, which a trace cannot see into."""

from nodeagent.model.addresses import address
from nodeagent.model.facts import Fact, Tunnels, Value
from nodeagent.model.facts.fact import current


class DeadTunnel(Value, frozen=True):
    family: int  # of the packets inside
    far_end: tuple[str, ...] = ()  # the peer's name and tunnel address. Empty if no peer at all answers

    def leads_to(self, family: int, *far_end: str) -> bool:
        return family == self.family and (not self.far_end or not set(self.far_end).isdisjoint(far_end))


def dead_tunnels(fact: Fact[Tunnels]) -> tuple[DeadTunnel, ...]:
    """Only a few peers are asked at a time."""
    if (tunnels := current(fact)) is None:
        return ()
    dead = []
    for family in sorted({4, 6} - set(tunnels.untried_families)):
        asked = [peer for peer in tunnels.peers if address(peer.small.target).version == family]
        silent = [peer for peer in asked if not peer.answers]
        if silent == asked and any(peer.ready or peer.answers_beneath for peer in silent):
            dead.append(DeadTunnel(family))
        else:
            dead += (DeadTunnel(family, (p.peer, *([p.underlay.target] if p.underlay else []))) for p in silent)
    return tuple(sorted(dead, key=lambda tunnel: (tunnel.family, tunnel.far_end)))
