"""Pings and TCP connections to a few other nodes, through the overlay."""

import asyncio
import ipaddress
import time
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.checks.peers import is_down
from nodeagent.model import topology
from nodeagent.model.addresses import literal_address, literal_network, router_of
from nodeagent.model.facts import MANAGEMENT_PORT, PeerProbe, PeerWord, Tunnels
from nodeagent.ovn.audits.peers import peer_routes
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.ovn.switch import has_central_databases
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.nics import nics_under
from nodeagent.sources.peers.nodes import PeerNodes
from nodeagent.sources.peers.rotation import MAX_SUSPECTS, Rotation, Suspect
from nodeagent.sources.peers.sending import Peer, Sender, Sent
from nodeagent.sources.peers.word import Inquiry, ask_agent
from nodeagent.sources.probes.ping import SMALL
from nodeagent.sources.probes.prober import CannotProbe, NoTarget, NotYet, Prober, confirm, together
from nodeagent.sources.probes.router import own_addresses

_ROUTER, _MANAGEMENT_PORT = 1, 2  # places in a subnet


class _Directory(NamedTuple):
    subnets: dict[int, dict[str, str]]  # by family, then by node
    names: dict[int, list[str]]
    place: int


class TunnelSource(Prober[Tunnels]):
    rest = 0.1

    def __init__(self, settings: Settings, board: Board, nodes: PeerNodes) -> None:
        super().__init__(settings, board, board.tunnels)
        self.deadline += 4 * settings.probe_timeout
        self._sender = Sender(settings, self.count)
        self._nodes = nodes
        self._rotations: dict[int, Rotation] = defaultdict(Rotation)
        self._indexed: object = None
        self._directory = _Directory({}, {}, _ROUTER)
        self._underlay: dict[str, str] = {}
        self._misrouted: list[str] = []
        self._from_nodes: list[tuple[str, str]] = []  # their subnets
        for slot in (board.kernel, board.switch, board.peer_subnets, board.peer_addresses, board.api_session):
            slot.on_change(self._wake_if_idle)
        board.routers.on_change(self._routers_changed)
        board.audits.on_change(self._audits_changed)

    def _audits_changed(self) -> None:
        """Peers with a wrong record are asked in every round, so that the record can explain what it breaks."""
        audited, known = (self.board.audits.value or {}).get(peer_routes.name), self.board.peer_addresses.value or {}
        differences = (each for each in (audited.differences if audited else ()) if each.network == DEFAULT_NETWORK)
        misrouted = sorted({peer for each in differences for peer in each.peers if peer in known})[:MAX_SUSPECTS]
        if misrouted != self._misrouted:
            self._misrouted = misrouted
            self.wake()

    def _wake_if_idle(self) -> None:
        """With peers to ask, the next round is soon enough."""
        tunnels = self.board.tunnels
        if tunnels.problem or not (tunnels.value and tunnels.value.peers):
            self.wake()

    def _routers_changed(self) -> None:
        tunnels = self.board.tunnels.value
        if tunnels and (tunnels.untried_families or not all(probe.ok for probe in self.board.routers.value or ())):
            self.wake()

    async def measure(self) -> Tunnels:
        routers = self._own_routers()
        await self._find_peers()
        families = [family for family in routers if family in self._directory.names]
        rounds = await together(self._round(family, routers[family]) for family in families)
        if any(self._rotations[family].is_undecided for family in families):
            self.wake()
        peers, kernel = tuple(probe for probes in rounds for probe in probes or ()), self.board.kernel.value
        return Tunnels(
            peers=peers,
            known=max(map(len, self._directory.names.values()), default=0),
            other_nodes=len(self._underlay),
            untried_families=tuple(family for family, probes in zip(families, rounds, strict=True) if probes is None),
            nics=nics_under(kernel) if kernel and any(peer.drops_tcp for peer in peers) else (),
        )

    def _own_routers(self) -> dict[int, str]:
        own = own_addresses(self.board)
        if not own:
            raise NoTarget(f"{MANAGEMENT_PORT} has no address to send from")
        return {ip.version: str(router_of(ip.network)) for ip in own}

    async def _find_peers(self) -> None:
        board, switch = self.board, self.board.switch.value
        if not (board.switch.settled and board.peer_subnets.settled and board.peer_addresses.settled):
            raise NotYet
        if has_central_databases(switch) or self._has_tunnels_but_no_sockets():
            listing = await self._nodes.listing(2 * self.settings.probe_timeout)
            if listing is None:
                unknown = CannotProbe(f"only the API can list the other nodes here: {self._nodes.problem}")
                raise unknown if board.api_session.settled else NotYet
            # Without interconnect the local OVN answers for every node's router, so only the far mp0 proves a tunnel.
            subnets, self._underlay, place = listing.subnets, listing.addresses, _MANAGEMENT_PORT
        elif board.peer_subnets.value is None:
            fact = board.peer_subnets.fact()
            raise CannotProbe(f"the other nodes are not known: {fact.problem}", fact.hint)
        else:
            subnets, self._underlay, place = board.peer_subnets.value, board.peer_addresses.value or {}, _ROUTER
        # OVN has a peer's subnet only in its route, which may have been lost before the agent started.
        from_nodes = await self._nodes.subnets_of(self._misrouted, self.settings.probe_timeout)
        if subnets is not self._indexed or from_nodes != self._from_nodes:
            self._indexed, self._from_nodes = subnets, from_nodes
            self._directory = _indexed([*from_nodes, *subnets], place)

    def _has_tunnels_but_no_sockets(self) -> bool:
        """As in the minimal install, and on a DPU's host."""
        board, kernel = self.board, self.board.kernel.value
        if not (kernel and board.switch.fact().absent and board.peer_subnets.fact().absent):
            return False
        return topology.has_overlay(kernel, None) and topology.leaves_room_for_geneve(kernel)

    def _peer(self, family: int, name: str) -> Peer:
        first = ipaddress.ip_network(self._directory.subnets[family][name], strict=False).network_address
        pinged, host = str(first + self._directory.place), str(first + _MANAGEMENT_PORT)
        return Peer(name, pinged, host, self._underlay.get(name, ""))

    async def _round(self, family: int, router: str) -> list[PeerProbe] | None:
        """None if this node's own router does not answer, as then no silence says anything of a tunnel."""
        rotation, names = self._rotations[family], self._directory.names[family]
        silent = [probe for probe in self.board.routers.value or () if probe.target == router and not probe.ok]
        probes = None
        if all(probe.filtered for probe in silent):
            misrouted = (name for name in self._misrouted if name in self._directory.subnets[family])
            asked = list(dict.fromkeys((*misrouted, *rotation.next_round(names))))
            first = None if rotation.follows_loss else await self._glance(family, asked)
            control = None if silent else router
            probes = await confirm(first, lambda found: found is None, lambda _: self._examine(family, control, asked))
        if probes is None:
            rotation.forget()
        return await self._with_words(rotation, probes) if probes and rotation.suspects else probes

    async def _glance(self, family: int, names: list[str]) -> list[PeerProbe] | None:
        """None if a short volley to each shows something new."""
        rotation = self._rotations[family]
        volleys = await asyncio.gather(
            *(self._sender.short(self._peer(family, name), is_suspect=name in rotation.suspects) for name in names)
        )
        probes = [rotation.as_before(sent) for sent in volleys]
        # With no sound peer in view the fault may be this node's, which is worth a closer look every time.
        needs_tcp = any(sent.probe.drops_tcp for sent in volleys)
        has_sound = any(sent.is_sound and (sent.probe.passes_tcp or not needs_tcp) for sent in volleys)
        return list(filter(None, probes)) if all(probes) and has_sound else None

    async def _examine(self, family: int, router: str | None, asked: list[str]) -> list[PeerProbe] | None:
        """With no `router`, the host filters pings, and only a connection that passes shows that the way is open."""
        rotation = self._rotations[family]
        names = rotation.widened(asked, self._directory.names[family])
        sending = asyncio.gather(*(self._sender.long(self._peer(family, name)) for name in names))
        if router:
            is_open, volleys = await asyncio.gather(self._sender.answers_steadily(router), sending)
        else:
            volleys = await sending
            is_open = any(sent.probe.passes_tcp for sent in volleys)
        if not is_open:
            return None
        is_cut_off = not any(sent.probe.answers for sent in volleys)
        # The first are the same from round to round, which keeps the API from being asked about ever more Nodes.
        to_look_up = names[:MAX_SUSPECTS] if is_cut_off else []
        probes = await asyncio.gather(*(self._follow_up(rotation, sent, to_look_up) for sent in volleys))
        rotation.pinned = [] if is_cut_off else names  # until one of them is sound
        return [rotation.note(sent._replace(probe=probe)) for probe, sent in zip(probes, volleys, strict=True)]

    async def _follow_up(self, rotation: Rotation, sent: Sent, to_look_up: list[str]) -> PeerProbe:
        probe = sent.probe
        if probe.peer in to_look_up and not probe.answers_beneath:
            return replace(probe, ready=await self._nodes.is_ready(probe.peer, self.settings.probe_timeout))
        before = rotation.last(probe.peer)
        largest, small = before.largest if before else None, sent.pings.of_size(SMALL)
        # Under heavy loss all full-size packets can go by chance, but then many small ones do too.
        if probe.full.ok or sent.pings.is_silent or (sum(small) < 0.8 * len(small) and not largest):
            return probe
        return replace(probe, largest=await self._sender.largest(sent.pings, largest))

    async def _with_words(self, rotation: Rotation, probes: list[PeerProbe]) -> list[PeerProbe]:
        # What fails towards all of several peers is this node's, whatever they say.
        is_alone = sum(map(is_down, probes)) == 1 or sum(probe.answers for probe in probes) == 1
        may_be_theirs = is_alone or any(probe.answers and not is_down(probe) for probe in probes)

        async def with_word(probe: PeerProbe, suspect: Suspect | None) -> PeerProbe:
            if suspect is None:
                return probe
            inquiry = suspect.inquiry = suspect.inquiry or Inquiry(self.settings)
            if inquiry.is_due(time.monotonic(), is_down=may_be_theirs and is_down(probe)):
                inquiry.note(time.monotonic(), await self._ask_about(probe.peer))
            suspect.last = replace(probe, word=inquiry.word)
            return suspect.last

        return await asyncio.gather(*(with_word(probe, rotation.suspects.get(probe.peer)) for probe in probes))

    async def _ask_about(self, name: str) -> PeerWord:
        # A one-shot has used most of its time on the probes.
        timeout = self.settings.probe_timeout * (0.6 if self.settings.one_shot else 2)
        if literal_address(address := self._underlay.get(name, "")) is None:
            return PeerWord()
        word, ready = await asyncio.gather(
            ask_agent(name, address, self.settings.peer_port, timeout), self._nodes.is_ready(name, timeout)
        )
        return replace(word, ready=ready)


def _indexed(routes: list[tuple[str, str]], place: int) -> _Directory:
    subnets: dict[int, dict[str, str]] = defaultdict(dict)
    for name, text in routes:
        if (subnet := literal_network(text)) and subnet.num_addresses >= 4:
            subnets[subnet.version][name] = text
    return _Directory(subnets, {family: list(by_name) for family, by_name in subnets.items()}, place)
