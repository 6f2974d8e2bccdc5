"""The packets that one peer gets, and the record of what became of them."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.model.addresses import literal_address
from nodeagent.model.facts import MANAGEMENT_PORT, PeerProbe, Probe
from nodeagent.settings import Settings
from nodeagent.sources.peers.handshakes import HandshakeCount, Handshakes
from nodeagent.sources.probes.ping import SMALL, Volley, volley

SIZES_IN_A_SEARCH = 24
FEW_CONNECTIONS = 2
# A dead path of two, in both directions, lets one connection in four through. All of these miss once in 1,000 runs.
MANY_CONNECTIONS = 24
_SPREAD = 0.4  # of the timeout: a long volley spaces its packets, so that one full queue cannot take them all


class Peer(NamedTuple):
    name: str
    pinged: str
    host: str  # its management port
    underlay: str  # its tunnel address, if that is known


class Sent(NamedTuple):
    probe: PeerProbe
    pings: Volley
    connections: HandshakeCount

    @property
    def is_sound(self) -> bool:
        """One kind of packet may be missing altogether, as behind a firewall, while the other loses none."""
        if self.connections.answered:
            return not self.connections.lost and (not self.pings.lost or self.pings.is_silent)
        return not self.pings.lost and not self.probe.drops_tcp


class _Controls(NamedTuple):
    """What tells a dead tunnel from a peer that is off, and lost connections from a firewall."""

    host_ping: Probe
    underlay_ping: Probe | None = None
    underlay_tcp: Probe | None = None


class Sender:
    def __init__(self, settings: Settings, count: Callable[[str, int, int], None]) -> None:
        self._timeout, self._port = settings.probe_timeout, settings.peer_port
        # A one-shot has no later round in which to meet a dead path.
        self._few = MANY_CONNECTIONS // 2 if settings.one_shot else FEW_CONNECTIONS
        self._count = count

    async def short(self, peer: Peer, *, is_suspect: bool) -> Sent:
        if is_suspect:
            return _with_controls(*await asyncio.gather(self._short(peer, hurry=0), self._controls(peer)))
        # Whatever a sound peer leaves unanswered is asked again, with the whole timeout.
        sent = await self._short(peer, hurry=self._timeout / 4)
        if sent.connections.answered or sent.pings.lost:
            return sent
        return _with_controls(sent, await self._controls(peer))

    async def _short(self, peer: Peer, hurry: float) -> Sent:
        with Handshakes(peer.host, self._port) as handshakes:
            await handshakes.send(self._few)
            pings = await volley(peer.pinged, lambda mtu: (SMALL, mtu) * 2, self._timeout, hurry=hurry)
            return self._sent(peer, pings, await handshakes.result(0 if pings.lost else self._timeout / 4))

    async def long(self, peer: Peer) -> Sent:
        pings, connections, controls = await asyncio.gather(
            self._spread_pings(peer.pinged, lambda mtu: (SMALL, SMALL, mtu) * 10),
            self._connect(peer.host, MANY_CONNECTIONS, _SPREAD * self._timeout),
            self._controls(peer),
        )
        return _with_controls(self._sent(peer, pings, connections), controls)

    async def answers_steadily(self, address: str) -> bool:
        return (await self._spread_pings(address, lambda mtu: (SMALL,) * 10)).lost <= 1

    async def _spread_pings(self, address: str, sizes: Callable[[int], Sequence[int]]) -> Volley:
        return await volley(address, sizes, self._timeout, spread=_SPREAD * self._timeout)

    async def _connect(self, address: str, count: int, spread: float = 0, *, overlay: bool = True) -> HandshakeCount:
        with Handshakes(address, self._port, overlay=overlay) as handshakes:
            await handshakes.send(count, spread)
            return await handshakes.result(self._timeout - spread)

    async def _controls(self, peer: Peer) -> _Controls:
        async def ping(address: str, interface: str | None) -> Probe:
            sent = await volley(address, lambda mtu: (SMALL,) * 3, self._timeout, overlay=bool(interface))
            return _of_pings(sent, SMALL, interface)

        if literal_address(peer.underlay) is None:
            return _Controls(await ping(peer.host, MANAGEMENT_PORT))
        host, beneath, connections = await asyncio.gather(
            ping(peer.host, MANAGEMENT_PORT), ping(peer.underlay, None), self._connect(peer.underlay, 3, overlay=False)
        )
        return _Controls(host, beneath, _of_connections(connections, None))

    def _sent(self, peer: Peer, pings: Volley, connections: HandshakeCount) -> Sent:
        for kind, size in (("tunnel", SMALL), ("tunnel_mtu", pings.mtu)):
            self._count(kind, len(pings.of_size(size)), pings.of_size(size).count(False))
        self._count("tunnel_tcp", connections.sent, connections.lost)
        small, full = (_of_pings(pings, size, MANAGEMENT_PORT) for size in (SMALL, pings.mtu))
        tcp = _of_connections(connections, MANAGEMENT_PORT)
        return Sent(PeerProbe(peer.name, small, full, pings.mtu, tcp=tcp), pings, connections)

    async def largest(self, failed: Volley, last_found: int | None) -> int | None:
        """Narrows the range between a size that passes and one that does not. None if the full size passes now."""
        passes, fails = SMALL, failed.mtu
        guesses = [last_found, last_found + 1] if last_found and last_found < fails else []
        for _ in range(4):
            step = -((passes - fails) // SIZES_IN_A_SEARCH)
            sizes = [*(guesses or range(passes + step, fails, step)), failed.mtu] * 2
            sent = await volley(failed.address, lambda mtu: sizes, self._timeout / 4)  # noqa: B023
            passes = max([passes, *(size for size, answered in sent.echoes if answered)])
            if passes == failed.mtu:
                return None
            fails, guesses = min(size for size in (fails, *sizes) if size > passes), []
            if fails - passes == 1:
                break
        return passes


def _with_controls(sent: Sent, controls: _Controls) -> Sent:
    if sent.connections.answered:
        return sent
    probe = replace(sent.probe, underlay_tcp=controls.underlay_tcp)
    if not probe.answers:
        probe = replace(probe, underlay=controls.underlay_ping)
    # Where an outage begins or ends in the middle of a volley, a few pings pass and no connection.
    elif 2 * sum(sent.pings.of_size(SMALL)) > len(sent.pings.of_size(SMALL)):
        probe = replace(probe, host_ping=controls.host_ping)
    return sent._replace(probe=probe)


def _of_pings(sent: Volley, size: int, interface: str | None) -> Probe:
    answers = sent.of_size(size)
    detail = f"{sum(answers)} of {len(answers)} pings answered" if sent.mtu else "there is no route"
    return Probe(sent.address, None if any(answers) else "echo" if sent.mtu else "route", detail, interface)


def _of_connections(sent: HandshakeCount, interface: str | None) -> Probe:
    detail = f"{sent.answered} of {sent.sent} connections answered"
    return Probe(sent.target, None if sent.answered else "connect", detail, interface)
