"""Whether the node has a default route, whether its gateway answers, and whether the node's address is its alone."""

import asyncio
import errno
import time
from functools import partial

from msgspec.structs import replace

from nodeagent.model import annotations, topology
from nodeagent.model.addresses import address, interface_address, network
from nodeagent.model.facts import AddressClaim, Kernel, Link, NextHop, Probe, WayOut
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes.https import RouteLookup
from nodeagent.sources.probes.neighbours import Asking
from nodeagent.sources.probes.pacing import Rests
from nodeagent.sources.probes.ping import SMALL, Volley, volley
from nodeagent.sources.probes.prober import CannotProbe, NotYet, Prober, confirm, together

MAX_NEXT_HOPS = 4
TRIES_TO_CONFIRM = 10  # so that heavy loss is not taken for silence
# The question is a broadcast, and a control plane that is down has every node ask it.
BEATS_BETWEEN_FRUITLESS_ASKS = 6
# Only looked up in the kernel's table. They are reserved, so that only a default route is likely to cover them.
_FAR_AWAY = {4: "198.19.255.254", 6: "3fff:fff::1"}
_FORBIDDEN = (errno.EPERM, errno.EACCES, errno.EAFNOSUPPORT)
_BY_PING = "answered a ping"


class WayOutSource(Prober[WayOut]):
    reads = ("api_wire", "node")
    restartable = False

    def __init__(self, settings: Settings, board: Board, route: RouteLookup) -> None:
        super().__init__(settings, board, board.way_out)
        self._route = route
        self._macs: dict[str, str] = {}  # of the next hops, as last answered
        self._probed: object = None
        self._was_failing = False
        self._rests = Rests(settings.interval)
        board.kernel.on_change(self._kernel_changed)
        board.api_round.on_change(self._traffic_changed)
        board.tunnels.on_change(self._traffic_changed)

    def _kernel_changed(self) -> None:
        kernel = self.board.kernel.value
        before, self._probed = self._probed, kernel and (topology.gateway_link(kernel), _gateways(kernel))
        if self._probed != before or not self.board.way_out.settled:
            self.wake()

    def _traffic_changed(self) -> None:
        if self._traffic_fails() != self._was_failing:
            self.wake()

    def _traffic_fails(self) -> bool:
        """Towards all of the API's own addresses, or towards all peers."""
        api_round, tunnels = self.board.api_round.value, self.board.tunnels.value
        to_api = [probe for probe in (api_round.beside_ovn if api_round else ()) if probe.interface != "lo"]
        to_peers = [peer.full if peer.full.ok else peer.small for peer in tunnels.peers] if tunnels else []
        return any(group and not any(probe.ok or probe.rejected for probe in group) for group in (to_api, to_peers))

    def _may_be_contested(self) -> bool:
        """Two machines win an address in turn, so traffic passes now and then, which looks like loss."""
        before, wire = self.board.way_out.value, self.board.api_wire.value
        return bool((before and before.claims) or (wire and wire.loss))

    async def measure(self) -> WayOut:
        kernel = self.board.kernel.value
        if kernel is None:
            raise CannotProbe("the node's routes are not known") if self.board.kernel.settled else NotYet
        self._was_failing = self._traffic_fails()
        gateways, link = _gateways(kernel), topology.gateway_link(kernel)
        served = {address(gateway).version for gateway in gateways}
        unrouted = tuple([family for family in _FAR_AWAY if family not in served and await self._is_unrouted(family)])
        if link is None or not link.up:
            return WayOut(unrouted_families=unrouted)
        self._macs = {gateway: self._macs[gateway] for gateway in gateways if gateway in self._macs}
        next_hops = await together(self._ask_gateway(link, gateway, tries=1) for gateway in gateways)
        if not (self._was_failing or self._may_be_contested()) and all(hop.probe.ok for hop in next_hops):
            self._rests.end("claims")
            return WayOut(tuple(next_hops), unrouted)
        confirming = (confirm(hop, lambda hop: not hop.probe.ok, partial(self._ask_again, link)) for hop in next_hops)
        next_hops, claims = await asyncio.gather(asyncio.gather(*confirming), self._claims(link))
        # Whatever answers with a gateway's MAC is that gateway, doing proxy ARP.
        return WayOut(tuple(next_hops), unrouted, tuple(c for c in claims if c.mac not in self._macs.values()))

    async def _is_unrouted(self, family: int) -> bool:
        """The default route may be on another link, or come from a routing daemon."""
        try:
            await self._route(_FAR_AWAY[family])
        except OSError as error:
            return error.errno == errno.ENETUNREACH
        return False

    async def _ask_gateway(self, link: Link, gateway: str, tries: int) -> NextHop:
        asking = Asking(link.name, link.mac, self.settings.probe_timeout, tries)
        known = self._macs.get(gateway) if tries == 1 else None
        try:
            mac = await asking.resolve(gateway, self._own_address(link) or "0.0.0.0", known)
        except OSError as error:
            if (await self._ping(link, gateway)).is_silent:  # which proves nothing, as gateways may ignore pings
                hint = "grant CAP_NET_RAW, and allow AF_PACKET" if error.errno in _FORBIDDEN else None
                raise CannotProbe(f"cannot ask for {gateway} on {link.name}: {error.strerror}", hint) from None
            return NextHop(Probe(gateway, None, _BY_PING, link.name))
        self.count("next_hop", 1, int(mac is None))
        if mac is None:
            protocol = "neighbour discovery" if ":" in gateway else "ARP"
            return NextHop(Probe(gateway, "echo", f"no answer to {protocol} or to a ping", link.name))
        if mac:
            self._macs[gateway] = mac
        return NextHop(Probe(gateway, None, f"is at {mac}" if mac else "answered", link.name), mac or None)

    async def _ask_again(self, link: Link, first: NextHop) -> NextHop:
        """A gateway with a static neighbour entry need not answer ARP, so it is pinged too."""
        gateway = first.probe.target
        again, pings = await asyncio.gather(
            self._ask_gateway(link, gateway, TRIES_TO_CONFIRM), self._ping(link, gateway)
        )
        if again.probe.ok or pings.is_silent:
            return replace(again, retried=True)
        return NextHop(Probe(gateway, None, _BY_PING, link.name), retried=bool(pings.lost))

    async def _ping(self, link: Link, gateway: str) -> Volley:
        scoped = f"{gateway}%{link.name}" if gateway.startswith("fe80:") else gateway
        return await volley(scoped, lambda mtu: (SMALL,) * 3, self.settings.probe_timeout, overlay=False)

    async def _claims(self, link: Link) -> list[AddressClaim]:
        own = self._own_address(link)
        if own is None or not self._rests.is_over("claims", time.monotonic()):
            return []
        try:
            macs = set(await Asking(link.name, link.mac, self.settings.probe_timeout / 2, 2).claimants(own))
        except OSError:
            return []
        macs -= {link.mac, *self._macs.values()}
        if macs:  # Linux answers for its addresses on every link, so a second NIC on this network does too
            macs -= await asyncio.to_thread(_local_macs)
        if not macs:
            self._rests.begin("claims", time.monotonic(), BEATS_BETWEEN_FRUITLESS_ASKS)
        return [AddressClaim(own, mac, link.name) for mac in sorted(macs)]

    def _own_address(self, link: Link) -> str | None:
        """The node's IPv4 address, and not a virtual or egress address, which may move to another machine."""
        lookup = self.board.node.value
        configured = annotations.gateway(lookup.node) if lookup and lookup.node else None
        held = [ip for ip in map(interface_address, link.addresses) if ip.version == 4 and not ip.is_link_local]
        named = (configured.ip_addresses if configured else None) or ()
        best = min(held, key=lambda ip: (str(ip) not in named, ip.network.prefixlen == 32), default=None)
        return str(best.ip) if best else None


def _gateways(kernel: Kernel) -> list[str]:
    """Of the default routes through the node's own link, in the cluster's families."""
    link, port = topology.gateway_link(kernel), kernel.management_port
    families = {interface_address(text).version for text in port.addresses} if port and port.addresses else {4, 6}
    routes = topology.main_routes(kernel, link.name) if link else []
    defaults = (route.gateway for route in routes if route.gateway and not network(route.destination).prefixlen)
    real = (gateway for gateway in defaults if not topology.is_dummy_next_hop(address(gateway)))
    return list(dict.fromkeys(gateway for gateway in real if address(gateway).version in families))[:MAX_NEXT_HOPS]


def _local_macs() -> set[str]:
    import psutil  # most nodes never need it, and it takes 1 MiB

    entries = (entry for entries in psutil.net_if_addrs().values() for entry in entries)
    return {entry.address for entry in entries if entry.family == psutil.AF_LINK}
