"""Which packets to trace, going by the facts on the board."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

from nodeagent.checks.layout import management_addresses
from nodeagent.model import topology
from nodeagent.model.addresses import Address, address, literal_address, split_host_port
from nodeagent.model.facts import OvnNetwork, Pods, Probe, Switch, TracedProbe
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.sources.board import Board, Slot
from nodeagent.trace.request import HOST, PodName, Protocol, Request, pod_name
from nodeagent.trace.wiring import is_management_link

MAX_OF_A_PROBE = 3
MAX_STAND_INS = 3
# Set aside for documentation, so no cluster has a rule for them. Nothing is sent.
_OUTSIDE = {4: address("203.0.113.1"), 6: address("2001:db8:ffff::1")}
_ANYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
_service_ranges = lru_cache(maxsize=1)(topology.service_ranges)  # asked at every beat

T = TypeVar("T")


class Wanted(NamedTuple):
    probe: TracedProbe
    request: Request


class Way(NamedTuple):
    network: str
    family: int


def failed_packets(board: Board) -> list[Wanted]:
    wanted: list[Wanted] = []
    if paths := _current(board.api_paths):
        wanted += _failed("service_vip", HOST, topology.without_wrong_guesses(paths).vips)
        if not any(probe.ok for probe in paths.servers):
            wanted += _failed("api_server", HOST, paths.servers)[:1]
    reach = [probe for probe in _current(board.local_pod) or () if not probe.may_be_gone]
    if (canary := _current(board.canary)) and (pod := pod_name(canary.pod.key)):
        reach += canary.reach
        wanted += _failed("pod_service_vip", pod, filter(None, [canary.vip]))
        wanted += _failed("pod_dns", pod, canary.dns if canary.dns_fails else (), "udp")
        wanted += _failed("pod_outside", pod, canary.outside if canary.outside_fails else ())
    wanted += _failed("local_pod", HOST, reach)
    return [*wanted, *_to_peers(board)]


def _to_peers(board: Board) -> Iterator[Wanted]:
    """In each family in which no peer answers, one of those that are known to be up."""
    tunnels = _current(board.tunnels)
    peers = [(address(peer.small.target), peer) for peer in (tunnels.peers if tunnels else ())]
    for version in (4, 6):
        family = {ip: peer for ip, peer in peers if ip.version == version}
        up = [ip for ip, peer in family.items() if peer.ready or (peer.underlay and peer.underlay.ok)]
        if up and not any(peer.small.ok for peer in family.values()):
            yield Wanted("tunnel", Request(HOST, min(up, key=int), protocol="icmp"))


def stand_in_packets(board: Board, *, canary_is_blocked: bool) -> list[Request]:
    """To the API's VIP from a few pods, unless a canary sends real packets that no policy stops."""
    canary, switch, vip = _current(board.canary), _current(board.switch), _api_vip(board)
    if not board.canary.settled or (canary and canary.vip and not canary_is_blocked) or not (switch and vip):
        return []
    blocked = canary.pod.key if canary and canary_is_blocked else None
    pods = _stand_ins(switch, board.pods.value, board.networks.value).get(DEFAULT_NETWORK, ())
    return [Request(pod, *vip, network=DEFAULT_NETWORK) for pod in pods if str(pod) != blocked][:MAX_STAND_INS]


def unprobed_ways(board: Board) -> dict[Way, list[Request]]:
    """The default network's way to the outside in each family, and each other primary one's to the API's VIP.

    The API and cluster DNS have a VIP in one family only, so in the other no probe takes a pod's way out.
    """
    canary, switch, kernel = _current(board.canary), _current(board.switch), board.kernel.value
    if not (board.canary.settled and switch and kernel and (vip := _api_vip(board))):
        return {}
    stand_ins = _stand_ins(switch, board.pods.value, board.networks.value)
    ways = {
        Way(name, vip[0].version): [Request(pod, *vip, network=name) for pod in pods[:MAX_STAND_INS]]
        for name, pods in stand_ins.items()
        if name != DEFAULT_NETWORK
    }
    link, pods = topology.gateway_link(kernel), stand_ins.get(DEFAULT_NETWORK, ())
    routed = {route.destination for route in (topology.main_routes(kernel, link.name) if link else []) if route.gateway}
    probed = {each[0].version for probe in (canary.outside if canary else ()) if (each := _endpoint(probe))}
    families = {vip[0].version, *(ip.version for ip in management_addresses(kernel))}
    for family in sorted(families - probed):
        if pods and _ANYWHERE[family] in routed:
            requests = [Request(pod, _OUTSIDE[family], 443, network=DEFAULT_NETWORK) for pod in pods[:MAX_STAND_INS]]
            ways[Way(DEFAULT_NETWORK, family)] = requests
    return ways


def _api_vip(board: Board) -> tuple[Address, int] | None:
    paths, kernel = board.api_paths.value, board.kernel.value
    if not (paths and kernel):
        return None
    ranges = _service_ranges(kernel)
    vips = map(_endpoint, topology.without_wrong_guesses(paths).vips)
    return next((vip for vip in vips if vip and any(vip[0] in each for each in ranges)), None)


@lru_cache(maxsize=1)  # so that an idle node's cost does not grow with its pods
def _stand_ins(switch: Switch, known: Pods | None, networks: tuple[OvnNetwork, ...] | None) -> dict[str, list[PodName]]:
    """By their primary network. Each of another namespace, since a policy often covers a whole one."""
    primary = {network.name for network in networks or () if network.role == "primary"}
    primary |= {port.network for port in switch.interfaces if port.network and is_management_link(port.name)}
    homes: dict[PodName, str] = {}
    for port in switch.interfaces:
        if port.installed and (pod := pod_name(topology.pod_of_port(port) or "")):
            if port.network and port.network in primary:
                homes[pod] = port.network
            elif port.network in (None, DEFAULT_NETWORK):
                homes.setdefault(pod, DEFAULT_NETWORK)
    pods = sorted(homes)
    if known:
        # The port of a pod that is gone can stay behind. OpenShift's own test pod has no policy.
        is_target = {pod.key: pod.check_target for pod in known.networked}
        pods = sorted((pod for pod in pods if str(pod) in is_target), key=lambda pod: not is_target[str(pod)])
    by_namespace: dict[str, dict[str, PodName]] = {}
    for pod in pods:
        by_namespace.setdefault(homes[pod], {}).setdefault(pod.namespace, pod)
    # One more than is traced, which may be a canary that a policy blocks.
    return {name: list(each.values())[: MAX_STAND_INS + 1] for name, each in by_namespace.items()}


def _failed(
    name: TracedProbe, source: Literal["host"] | PodName, probes: Iterable[Probe], protocol: Protocol = "tcp"
) -> list[Wanted]:
    """A packet that the sender could not even route never came to OVS."""
    endpoints = (_endpoint(probe) for probe in probes if probe.failed_phase not in (None, "dns", "route"))
    return [Wanted(name, Request(source, *each, protocol)) for each in endpoints if each][:MAX_OF_A_PROBE]


def _endpoint(probe: Probe) -> tuple[Address, int] | None:
    with suppress(ValueError):
        host, port = split_host_port(probe.target)
        if "%" not in host and (ip := literal_address(host)):
            return ip, port
    return None


def _current(slot: Slot[T]) -> T | None:
    return slot.value if slot.problem is None else None
