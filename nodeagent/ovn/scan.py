"""What a node holds for Services and EgressIPs on the default network, in the form that is compared with the API."""

import re
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain
from typing import Literal

import msgspec
from msgspec import Struct

from nodeagent.model.addresses import Network, host_of, literal_address, literal_network
from nodeagent.ovn import names
from nodeagent.ovn.audits.frame import THE_DEFAULT_NETWORK, Reading, Untried, held, holder, select
from nodeagent.ovn.audits.rows import NamedRouterPort
from nodeagent.ovn.egress_ips import EgressNat, Reroute
from nodeagent.ovn.names import Names
from nodeagent.ovn.rows import Row, key
from nodeagent.ovn.tables import Holder, LoadBalancer, LogicalSwitch, Router, SwitchPort
from nodeagent.ovn.views import Query, has_pair, named

BUCKETS = 1024  # a Service's name decides its bucket, and each bucket has one digest
DIGEST_BITS = 0xFFFF_FFFF
MOST_BUCKETS_AT_ONCE = 64
MAX_BALANCERS = 20_000
_PAGE = 100  # rows that are in memory at once
_MOST_STRAYS = 100

Place = Literal["switch", "router"]


class _Line(Struct, frozen=True, array_like=True, gc=False):
    pass


class Vip(_Line, frozen=True):
    place: Place
    protocol: str  # in lower case
    address: str
    port: str
    backends: str  # in order, between commas


class Balancer(_Line, frozen=True):
    service: str
    uuid: str
    vips: tuple[Vip, ...]


class Flow(_Line, frozen=True, order=True):
    """Of the gateway bridge."""

    protocol: str  # as OpenFlow has it: tcp6 is TCP over IPv6
    address: str  # empty for a node port
    port: str
    is_reply: bool


class Stray(_Line, frozen=True):
    """A backend in the node's own subnet whose address no port has."""

    service: str
    backend: str


class EgressRow(_Line, frozen=True):
    uuid: str
    egress_ip: str  # the object's name
    pod: str | None
    source: str
    targets: tuple[str, ...]  # a reroute's next hops, or the address that a NAT row translates to


class Summary(Struct, frozen=True):
    node: str
    digests: list[int]
    strays: tuple[Stray, ...] = ()
    reroutes: tuple[EgressRow, ...] = ()
    translations: tuple[EgressRow, ...] = ()
    flows_digest: int | None = None
    no_flows: str | None = None  # why they were not read
    excuse: str | None = None  # why a difference means nothing just now


class Details(Struct, frozen=True):
    balancers: tuple[Balancer, ...] = ()
    flows: tuple[Flow, ...] | None = None


@dataclass
class Scan:
    summary: Summary
    pages: list[bytes]  # packed, since thousands of rows would take megabytes
    flows: tuple[Flow, ...] | None = None

    def balancers(self, buckets: Container[int] = range(BUCKETS)) -> Iterator[Balancer]:
        rows = (row for page in self.pages for row in _decode_page(zlib.decompress(page)))
        return (row for row in rows if bucket_of(row.service) in buckets)


_decode_page = msgspec.json.Decoder(list[Balancer]).decode


def bucket_of(service: str) -> int:
    return zlib.crc32(service.encode()) % BUCKETS


def _number(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=4).digest())


def weight_of(address: str) -> int:
    return _number(address) | 1


def term_of(service: str, vip: Vip) -> int:
    """A bucket's digest is the sum of its VIPs' terms, each times the weight of its address.

    So the caller sums all node ports once, and needs one product for each address of a node.
    """
    return _number(f"{service} {vip.place} {vip.protocol} {vip.port} {vip.backends}")


def digest_of_flows(flows: Iterable[Flow]) -> int:
    return sum(_number(f"{flow.protocol} {flow.address} {flow.port} {flow.is_reply}") for flow in flows) & DIGEST_BITS


_FLOW = re.compile(r"priority=110,((?:tcp|udp|sctp)6?),(\S*?)tp_(dst|src)=(\d+)[, ]")
_FLOW_ADDRESS = re.compile(r"(?:nw|ipv6)_(?:dst|src)=([0-9a-f.:]+),")


def service_flows(dump: str) -> tuple[Flow, ...]:
    """Those that lead a node port or an external address in from the uplink, and its replies out."""
    flows = set()
    for found in _FLOW.finditer(dump):
        protocol, match, end, port = found.groups()
        if "in_port=" in match and "in_port=LOCAL" not in match:
            address = _FLOW_ADDRESS.search(match)
            flows.add(Flow(protocol, address[1] if address else "", port, end == "src"))
    return tuple(sorted(flows))


class _Balancing(Holder, frozen=True):
    load_balancer: tuple[str, ...] = ()
    load_balancer_group: tuple[str, ...] = ()


class _Switch(_Balancing, frozen=True):
    table = LogicalSwitch.table
    ports: tuple[str, ...] = ()


class _Gateway(_Balancing, frozen=True):
    table = Router.table
    nat: tuple[str, ...] = ()
    chassis: str | None = key("options", "chassis")


class _ClusterRouter(Holder, frozen=True):
    table = Router.table
    policies: tuple[str, ...] = ()


class _Group(Row, frozen=True):
    table = "Load_Balancer_Group"
    load_balancer: tuple[str, ...] = ()


class _Balancer(Row, frozen=True):
    table = LoadBalancer.table
    protocol: str = "tcp"
    vips: dict[str, str] = {}  # noqa: RUF012
    kind: str | None = key("external_ids", names.KIND)
    owner: str | None = key("external_ids", names.OWNER)


class _Variables(Row, frozen=True):
    table = "Chassis_Template_Var"
    chassis: str = ""
    variables: dict[str, str] = {}  # noqa: RUF012


class _Port(Row, frozen=True):
    table = SwitchPort.table
    addresses: tuple[str, ...] = ()


class _MachineRoute(Row, frozen=True):
    table = "Logical_Router_Static_Route"
    ip_prefix: str = ""
    zone: str | None = key("external_ids", names.ZONE)


ROWS: tuple[type[Row], ...] = (
    *(_Switch, _Gateway, _ClusterRouter, _Group, _Balancer, _Variables),
    *(_Port, NamedRouterPort, _MachineRoute, Reroute, EgressNat),
)


@dataclass
class _Tally:
    subnets: list[Network]
    taken: set[str]  # the addresses of the switch's ports
    digests: list[int] = field(default_factory=lambda: [0] * BUCKETS)
    pages: list[bytes] = field(default_factory=list)
    strays: dict[Stray, None] = field(default_factory=dict)

    def add(self, page: list[Balancer]) -> None:
        self.pages.append(zlib.compress(msgspec.json.encode(page), 1))
        for row in page:
            total = sum(weight_of(vip.address) * term_of(row.service, vip) for vip in row.vips)
            self.digests[bucket_of(row.service)] = (self.digests[bucket_of(row.service)] + total) & DIGEST_BITS
            for backend in {one for vip in row.vips if vip.place == "switch" for one in vip.backends.split(",")}:
                if len(self.strays) < _MOST_STRAYS and self._is_stray(host_of(backend)):
                    self.strays[Stray(row.service, backend)] = None

    def _is_stray(self, host: str) -> bool:
        ip = None if host in self.taken else literal_address(host)
        return ip is not None and any(ip in subnet for subnet in self.subnets)


def scan(node: str) -> Reading[Scan]:
    """Raises Untried. A load balancer that neither the switch nor the gateway router holds is as good as none."""
    own = Names(node)
    switch = yield from holder(_Switch, own.switch, THE_DEFAULT_NETWORK)
    if switch is None:
        raise Untried("the northbound database has no switch for this node")
    gateway = (yield from holder(_Gateway, own.gateway_router, THE_DEFAULT_NETWORK)) or _Gateway()
    tally = yield from _empty_tally(own, switch)
    yield from _add_balancers(tally, switch, gateway)
    if tally.strays:  # a virtual machine takes its address along to another node
        away = yield from select(_MachineRoute, has_pair("external_ids", names.ZONE, "remote"))
        tally.taken |= {route.ip_prefix.partition("/")[0] for route in away.values()}
    router = (yield from holder(_ClusterRouter, own.cluster_router, THE_DEFAULT_NETWORK)) or _ClusterRouter()
    summary = Summary(
        node,
        tally.digests,
        tuple(stray for stray in tally.strays if host_of(stray.backend) not in tally.taken),
        (yield from _egress_rows(Reroute, router.policies)),
        (yield from _egress_rows(EgressNat, gateway.nat)),
    )
    return Scan(summary, tally.pages)


def _empty_tally(own: Names, switch: _Switch) -> Reading[_Tally]:
    inner = yield from select(NamedRouterPort, *named([own.router_port]))
    networks = [text for port in inner.values() for text in port.networks]
    ports = yield from held(_Port, switch.ports)
    taken = {word for port in ports.values() for entry in port.addresses for word in entry.split()[1:]}
    taken = {text.partition("/")[0] for text in (*taken, *networks)}
    return _Tally(list(filter(None, map(literal_network, networks))), taken)


def _add_balancers(tally: _Tally, switch: _Switch, gateway: _Gateway) -> Reading[None]:
    groups = yield from held(_Group, {*switch.load_balancer_group, *gateway.load_balancer_group})
    places: dict[str, tuple[Place, ...]] = {}
    holders: tuple[tuple[Place, _Balancing], ...] = ("switch", switch), ("router", gateway)
    both: tuple[Place, ...] = "switch", "router"
    for place, row in holders:
        alone, grouped = (place,), (groups[uuid].load_balancer for uuid in row.load_balancer_group if uuid in groups)
        for uuid in chain(row.load_balancer, *grouped):
            places[uuid] = alone if places.get(uuid, alone) == alone else both
    if len(places) > MAX_BALANCERS:
        raise Untried(f"it has over {MAX_BALANCERS} load balancers")
    variables: dict[str, str] | None = None
    for page in _pages(list(places)):
        rows: dict[str, _Balancer] = yield Query(_Balancer, uuids=page)
        if variables is None and any("^" in vip for row in rows.values() for vip in row.vips):
            found = yield from select(_Variables, ("chassis", "==", gateway.chassis or ""))
            variables = {f"^{name}": value for each in found.values() for name, value in each.variables.items()}
        tally.add(
            [
                Balancer(row.owner, uuid, tuple(_vips(row, places[uuid], variables or {})))
                for uuid, row in rows.items()
                if row.kind == "Service" and row.owner
            ]
        )


def _vips(row: _Balancer, places: Sequence[Place], variables: dict[str, str]) -> Iterator[Vip]:
    """A template names variables of the chassis. OVN leaves out what has no value."""
    for vip, listed in row.vips.items():
        host = variables.get(host_of(vip), host_of(vip)).strip("[]")
        targets = {one for each in listed.split(",") for one in variables.get(each, each).split(",")}
        backends = ",".join(sorted(one for one in targets if one and not one.startswith("^")))
        if host and not host.startswith("^"):
            yield from (Vip(place, row.protocol, host, vip.rpartition(":")[2], backends) for place in places)


def _egress_rows(kind: type[Reroute | EgressNat], uuids: Sequence[str]) -> Reading[tuple[EgressRow, ...]]:
    if len(uuids) > MAX_BALANCERS:
        raise Untried(f"it has over {MAX_BALANCERS} rows of {kind.table}")
    found = []
    for page in _pages(uuids):
        for uuid, row in (yield Query(kind, uuids=page)).items():
            if source := row.source:
                targets = row.nexthops if kind is Reroute else (row.external_ip,)
                found.append(EgressRow(uuid, row.egress_ip, row.pod, str(source), targets))
    return tuple(found)


def _pages(uuids: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return (tuple(uuids[first : first + _PAGE]) for first in range(0, len(uuids), _PAGE))
