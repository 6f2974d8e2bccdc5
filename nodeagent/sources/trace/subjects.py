"""Which packets to trace, going by the facts on the board."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

from nodeagent.model import topology
from nodeagent.model.addresses import Address, address, literal_address, split_host_port
from nodeagent.model.facts import INTEGRATION_BRIDGE, Pods, Probe, Switch, TracedProbe
from nodeagent.sources.board import Board, Slot
from nodeagent.trace.request import HOST, PodName, Protocol, Request, pod_name

MAX_OF_A_PROBE = 3
MAX_STAND_INS = 3

T = TypeVar("T")


class Wanted(NamedTuple):
    probe: TracedProbe
    request: Request


def failed_packets(board: Board) -> list[Wanted]:
    wanted: list[Wanted] = []
    if paths := _current(board.api_paths):
        wanted += _failed("service_vip", HOST, paths.vips)
        servers = [probe for probe in (paths.direct, *paths.backends) if probe]
        if not any(probe.ok for probe in servers):
            wanted += _failed("api_server", HOST, servers)[:1]
    reach = list(_current(board.local_pod) or ())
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
    canary, paths = _current(board.canary), board.api_paths.value
    kernel, switch = board.kernel.value, _current(board.switch)
    if (
        not board.canary.settled
        or (canary and canary.vip and not canary_is_blocked)
        or not (paths and kernel and switch)
    ):
        return []
    ranges = topology.service_ranges(kernel)
    vips = [vip for probe in paths.vips if (vip := _endpoint(probe)) and any(vip[0] in each for each in ranges)]
    blocked = canary.pod.key if canary and canary_is_blocked else None
    return [Request(pod, *vips[0]) for pod in _stand_ins(switch, board.pods.value, blocked)] if vips else []


@lru_cache(maxsize=1)  # so that an idle node's cost does not grow with its pods
def _stand_ins(switch: Switch, known: Pods | None, but: str | None) -> list[PodName]:
    """Each of another namespace, since a policy often covers a whole one."""
    bound = (port.iface_id for port in switch.interfaces if port.installed and port.bridge == INTEGRATION_BRIDGE)
    pods = sorted(filter(None, (pod_name(name.replace("_", "/", 1)) for name in bound if name)))
    if known:
        # The port of a pod that is gone can stay behind. OpenShift's own test pod has no policy.
        is_target = {pod.key: pod.check_target for pod in known.networked}
        pods = sorted((pod for pod in pods if str(pod) in is_target), key=lambda pod: not is_target[str(pod)])
    by_namespace: dict[str, PodName] = {}
    for pod in pods:
        if str(pod) != but:
            by_namespace.setdefault(pod.namespace, pod)
    return list(by_namespace.values())[:MAX_STAND_INS]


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
