"""Pings of a few other nodes through the overlay, small and at full size."""

import asyncio
import ipaddress
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.model import topology
from nodeagent.model.addresses import literal_address, router_of
from nodeagent.model.facts import MANAGEMENT_PORT, PeerProbe, Probe, Tunnels
from nodeagent.ovn.switch import has_central_databases
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.peers.nodes import PeerNodes
from nodeagent.sources.peers.rotation import MAX_SUSPECTS, Rotation
from nodeagent.sources.probes.ping import SMALL, Volley, volley
from nodeagent.sources.probes.prober import CannotProbe, NoTarget, NotYet, Prober, confirm

SIZES_IN_A_SEARCH = 24
_SPREAD = 0.4  # of the timeout: a long volley spaces its packets, so that one full queue cannot take them all
_ROUTER, _MANAGEMENT_PORT = 1, 2  # places in a subnet


def _short(mtu: int) -> Sequence[int]:
    return (SMALL, mtu) * 3


def _long(mtu: int) -> Sequence[int]:
    return (SMALL, SMALL, mtu) * 10


def _only_small(mtu: int) -> Sequence[int]:
    return (SMALL,) * 10


class _Directory(NamedTuple):
    subnets: dict[int, dict[str, str]]  # by family, then by node
    names: dict[int, list[str]]
    place: int

    def address(self, family: int, name: str) -> str:
        return str(ipaddress.ip_network(self.subnets[family][name], strict=False)[self.place])


class TunnelSource(Prober[Tunnels]):
    rest = 0.1

    def __init__(self, settings: Settings, board: Board, nodes: PeerNodes) -> None:
        super().__init__(settings, board, board.tunnels)
        self.deadline += 2 * settings.probe_timeout
        self._nodes = nodes
        self._rotations: dict[int, Rotation] = defaultdict(Rotation)
        self._indexed: object = None
        self._directory = _Directory({}, {}, _ROUTER)
        self._underlay: dict[str, str] = {}
        for slot in (board.kernel, board.switch, board.peer_subnets, board.peer_addresses, board.api_session):
            slot.on_change(self._wake_if_idle)
        board.routers.on_change(self._routers_changed)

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
        rounds = await asyncio.gather(*(self._round(family, routers[family]) for family in families))
        if any(self._rotations[family].is_undecided for family in families):
            self.wake()
        return Tunnels(
            peers=tuple(probe for probes in rounds for probe in probes or ()),
            known=max(map(len, self._directory.names.values()), default=0),
            other_nodes=len(self._underlay),
            untried_families=tuple(family for family, probes in zip(families, rounds, strict=True) if probes is None),
        )

    def _own_routers(self) -> dict[int, str]:
        kernel = self.board.kernel.value
        if kernel is None:
            unknown = CannotProbe(f"the addresses of {MANAGEMENT_PORT} are not known")
            raise unknown if self.board.kernel.settled else NotYet
        own = topology.own_addresses(kernel.management_port) if kernel.management_port else []
        if not own:
            raise NoTarget(f"{MANAGEMENT_PORT} has no address to send from")
        return {ip.version: str(router_of(ip.network)) for ip in own}

    async def _find_peers(self) -> None:
        board, switch = self.board, self.board.switch.value
        if not (board.switch.settled and board.peer_subnets.settled and board.peer_addresses.settled):
            raise NotYet
        if has_central_databases(switch):
            listing = await self._nodes.listing(2 * self.settings.probe_timeout)
            if listing is None:
                unknown = CannotProbe(f"without interconnect only the API lists the other nodes: {self._nodes.problem}")
                raise unknown if board.api_session.settled else NotYet
            # Every node's router is answered for by the local OVN there, so only the far mp0 proves a tunnel.
            subnets, self._underlay, place = listing.subnets, listing.addresses, _MANAGEMENT_PORT
        elif board.peer_subnets.value is None:
            fact = board.peer_subnets.fact()
            raise CannotProbe(f"the other nodes are not known: {fact.problem}", fact.hint)
        else:
            subnets, self._underlay, place = board.peer_subnets.value, board.peer_addresses.value or {}, _ROUTER
        if subnets is not self._indexed:
            self._indexed, self._directory = subnets, _indexed(subnets, place)

    async def _round(self, family: int, router: str) -> list[PeerProbe] | None:
        """None if this node's own router does not answer, as then no ping says anything of a tunnel."""
        rotation, names = self._rotations[family], self._directory.names[family]
        if any(probe.target == router and not probe.ok for probe in self.board.routers.value or ()):
            rotation.forget()
            return None
        asked = rotation.next_round(names)
        first = None if rotation.follows_loss else await self._glance(family, asked)
        return await confirm(first, lambda probes: probes is None, lambda _: self._examine(family, router, asked))

    async def _glance(self, family: int, names: list[str]) -> list[PeerProbe] | None:
        """None if a short volley to each shows something new."""
        volleys = await asyncio.gather(*(self._send(family, name) for name in names))
        sent_to = zip(names, volleys, strict=True)
        probes = [self._rotations[family].as_before(_peer_probe(name, sent), sent) for name, sent in sent_to]
        # With no sound peer in view the fault may be this node's, which is worth a closer look every time.
        return list(filter(None, probes)) if all(probes) and any(not sent.lost for sent in volleys) else None

    async def _send(self, family: int, name: str, *, long: bool = False) -> Volley:
        timeout, address = self.settings.probe_timeout, self._directory.address(family, name)
        if long:
            sent = await volley(address, _long, timeout, spread=_SPREAD * timeout)
        else:
            # Whatever a sound peer leaves unanswered is asked again, with the whole timeout.
            is_sound = name not in self._rotations[family].suspects
            sent = await volley(address, _short, timeout, hurry=timeout / 4 if is_sound else 0)
        for kind, size in (("tunnel", SMALL), ("tunnel_mtu", sent.mtu)):
            self.count(kind, len(sent.of_size(size)), sent.of_size(size).count(False))
        return sent

    async def _examine(self, family: int, router: str, asked: list[str]) -> list[PeerProbe] | None:
        timeout, rotation = self.settings.probe_timeout, self._rotations[family]
        names = rotation.widened(asked, self._directory.names[family])
        control, volleys, beneath = await asyncio.gather(
            volley(router, _only_small, timeout, spread=_SPREAD * timeout),
            asyncio.gather(*(self._send(family, name, long=True) for name in names)),
            asyncio.gather(*map(self._ping_underlay, names)),
        )
        if control.lost > 1:
            rotation.forget()
            return None
        is_cut_off = all(sent.is_silent for sent in volleys)
        # The first are the same from round to round, which keeps the API from being asked about ever more Nodes.
        to_look_up = names[:MAX_SUSPECTS] if is_cut_off else []
        probes = await asyncio.gather(
            *(self._follow_up(rotation, *each, to_look_up) for each in zip(names, volleys, beneath, strict=True))
        )
        rotation.pinned = [] if is_cut_off else names  # until one of them is sound
        return [rotation.note(probe, sent) for probe, sent in zip(probes, volleys, strict=True)]

    async def _ping_underlay(self, name: str) -> Probe | None:
        if literal_address(address := self._underlay.get(name, "")) is None:
            return None
        sent = await volley(address, lambda mtu: (SMALL,) * 3, self.settings.probe_timeout, overlay=False)
        return _probe(sent, SMALL, None)

    async def _follow_up(
        self, rotation: Rotation, name: str, sent: Volley, underlay: Probe | None, to_look_up: list[str]
    ) -> PeerProbe:
        probe = _peer_probe(name, sent)
        if sent.is_silent:
            must_ask = name in to_look_up and not (underlay and underlay.ok)
            ready = await self._nodes.is_ready(name, self.settings.probe_timeout) if must_ask else None
            return replace(probe, underlay=underlay, ready=ready)
        before = rotation.last(name)
        small = sent.of_size(SMALL)
        # Under heavy loss all full-size packets can go by chance, but then many small ones do too.
        if probe.full.ok or (sum(small) < 0.8 * len(small) and not (before and before.largest)):
            return probe
        return replace(probe, largest=await self._largest(sent, before.largest if before else None))

    async def _largest(self, failed: Volley, last_found: int | None) -> int | None:
        """Narrows the range between a size that passes and one that does not. None if the full size passes now."""
        passes, fails = SMALL, failed.mtu
        guesses = [last_found, last_found + 1] if last_found and last_found < fails else []
        for _ in range(4):
            step = -((passes - fails) // SIZES_IN_A_SEARCH)
            sizes = [*(guesses or range(passes + step, fails, step)), failed.mtu] * 2
            sent = await volley(failed.address, lambda mtu: sizes, self.settings.probe_timeout / 4)  # noqa: B023
            passes = max([passes, *(size for size, answered in sent.echoes if answered)])
            if passes == failed.mtu:
                return None
            fails, guesses = min(size for size in (fails, *sizes) if size > passes), []
            if fails - passes == 1:
                break
        return passes


def _indexed(routes: list[tuple[str, str]], place: int) -> _Directory:
    subnets: dict[int, dict[str, str]] = defaultdict(dict)
    for name, text in routes:
        try:
            subnet = ipaddress.ip_network(text, strict=False)
        except ValueError:
            continue
        if subnet.num_addresses >= 4:
            subnets[subnet.version][name] = text
    return _Directory(subnets, {family: list(by_name) for family, by_name in subnets.items()}, place)


def _probe(sent: Volley, size: int, interface: str | None) -> Probe:
    answers = sent.of_size(size)
    detail = f"{sum(answers)} of {len(answers)} pings answered" if sent.mtu else "there is no route"
    return Probe(sent.address, None if any(answers) else "echo" if sent.mtu else "route", detail, interface)


def _peer_probe(name: str, sent: Volley) -> PeerProbe:
    return PeerProbe(name, _probe(sent, SMALL, MANAGEMENT_PORT), _probe(sent, sent.mtu, MANAGEMENT_PORT), sent.mtu)
