"""The VIPs and flows that ovnkube writes for one Service on one node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from nodeagent.model.addresses import host_of, join_host_port, literal_address
from nodeagent.ovn.audits.rows import family
from nodeagent.ovn.comparison.layout import HOST_MASQUERADE, LOCAL_MASQUERADE, Layout
from nodeagent.ovn.scan import Flow, Place, Vip
from nodeagent.ovn.services import Backends, Endpoint, EndpointSlice, Service, ServicePort, backends, right_choices


class Wanted(NamedTuple):
    vip: Vip  # with the likeliest backends
    others: tuple[str, ...] = ()  # that another release or distribution would write
    is_required: bool = True
    is_certain: bool = True  # not if it rests on a guess of the masquerade range


class _Everywhere(NamedTuple):
    backends: Backends
    text: str
    by_host: dict[str, list[str]]


class Plan:
    def __init__(self, service: Service, slices: Sequence[EndpointSlice]) -> None:
        self.service, self.slices = service, slices
        self._everywhere: dict[tuple[ServicePort, int], _Everywhere] = {}

    @property
    def endpoints(self) -> Iterator[Endpoint]:
        return (endpoint for each in self.slices for endpoint in each.endpoints or ())

    @cached_property
    def _cluster_ips(self) -> list[str]:
        return _spelt(self.service.spec.cluster_ips)

    @cached_property
    def _external_ips(self) -> list[str]:
        return [ip for ip in _spelt(self.service.external_addresses) if ip not in self._cluster_ips]

    def vips(self, node: Layout) -> Iterator[Wanted]:
        spec = self.service.spec
        places: tuple[Place, ...] = ("switch", "router") if node.mode else ("switch",)
        for port in spec.ports:
            for place in places:
                for ip in self._cluster_ips:
                    yield self._wanted(node, port, place, ip, port.port, is_external=False)
                for ip in self._external_ips:
                    yield self._wanted(node, port, place, ip, port.port, is_external=True)
                for ip in node.addresses if port.node_port and node.has_node_ports else ():
                    wanted = self._wanted(node, port, place, ip, port.node_port, is_external=True)
                    yield wanted._replace(is_required=bool(wanted.vip.backends))
            if port.node_port and node.has_node_ports and spec.external_traffic_policy == "Local":
                yield from (self._from_host(node, port, version) for version in set(map(family, node.addresses)))

    def _from_host(self, node: Layout, port: ServicePort, version: int) -> Wanted:
        """The host sends a node port's packets to this VIP of the switch, which chooses as the router would."""
        choices = self._choices(node, port, version, on_router=True, is_external=True)
        first, *others = (self._text(port, version, choice) for choice in choices)
        address = node.masquerade_address(version, LOCAL_MASQUERADE)
        vip = Vip("switch", port.protocol.lower(), address, str(port.node_port), first)
        return Wanted(vip, tuple(others), bool(first and node.masquerade))

    def _wanted(
        self, node: Layout, port: ServicePort, place: Place, address: str, number: int | None, *, is_external: bool
    ) -> Wanted:
        version = family(address)
        choices = self._choices(node, port, version, on_router=place == "router", is_external=is_external)
        by_host = self._all(port, version).by_host
        own = dict.fromkeys((node.gateway_addresses, node.addresses))
        is_hairpin = place == "router" and any(ip in by_host for addresses in own for ip in addresses)
        if is_hairpin:  # the gateway's addresses are rewritten, or on a DPU all of the host's
            mask = node.masquerade_address(version, HOST_MASQUERADE)
            texts = [_masked(choice, by_host, addresses, mask) for choice in choices for addresses in own]
        else:
            texts = [self._text(port, version, choice) for choice in choices]
        vip = Vip(place, port.protocol.lower(), address, str(number), texts[0])
        return Wanted(vip, tuple(texts[1:]), is_certain=not is_hairpin or bool(node.masquerade))

    def _choices(
        self, node: Layout, port: ServicePort, version: int, *, on_router: bool, is_external: bool
    ) -> list[Backends]:
        """The likeliest first."""
        everywhere = self._all(port, version).backends
        if not self.service.minds_the_node:
            return [everywhere]
        local = backends(self.service, port, self.slices, version, node.name) if node.name else {}
        choices = list(right_choices(self.service, everywhere, local, on_router=on_router, is_external=is_external))
        if is_external:
            choices.reverse()  # a Service that asks to fall back is most likely on OpenShift
        if any(choice is local for choice in choices) and not local.keys() <= everywhere.keys():
            # Older releases choose in the whole cluster first, and so leave out local ones that are terminating.
            local = {target: endpoint for target, endpoint in local.items() if target in everywhere}
            choices += right_choices(self.service, everywhere, local, on_router=on_router, is_external=is_external)
        return choices

    def _all(self, port: ServicePort, version: int) -> _Everywhere:
        if (port, version) not in self._everywhere:
            found, by_host = backends(self.service, port, self.slices, version), dict[str, list[str]]()
            for target in found:
                by_host.setdefault(host_of(target), []).append(target)
            self._everywhere[port, version] = _Everywhere(found, ",".join(sorted(found)), by_host)
        return self._everywhere[port, version]

    def _text(self, port: ServicePort, version: int, choice: Backends) -> str:
        everywhere = self._all(port, version)
        return everywhere.text if choice is everywhere.backends else ",".join(sorted(choice))

    def flows(self, node: Layout) -> dict[Flow, bool]:
        """In shared gateway mode. Each with whether it is required."""
        spec, found = self.service.spec, {}
        # With a backend on the host itself, other flows lead straight there.
        goes_to_host = spec.external_traffic_policy == "Local" and any(
            ip in node.addresses for endpoint in self.endpoints for ip in endpoint.addresses
        )
        # ovnkube files an external address's flows by port alone, so of two protocols only one gets them.
        uses = Counter(port.port for port in spec.ports)
        for port in spec.ports:
            ends = [(family(ip), ip, port.port, uses[port.port] == 1) for ip in self._external_ips]
            ends += [(version, "", port.node_port, True) for version in node.families if port.node_port]
            for version, address, number, is_required in ends:
                protocol = port.protocol.lower() + "6" * (version == 6)
                for is_reply in (False, True):
                    found[Flow(protocol, address, str(number), is_reply)] = is_required and not goes_to_host
        return found


def _spelt(addresses: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(str(ip) for ip in map(literal_address, addresses) if ip))


def _masked(choice: Backends, by_host: dict[str, list[str]], own: Sequence[str], mask: str) -> str:
    mine = {target for address in own for target in by_host.get(address, ()) if target in choice}
    masked = {join_host_port(mask, int(target.rpartition(":")[2])) for target in mine}
    return ",".join(sorted((choice.keys() - mine) | masked))
