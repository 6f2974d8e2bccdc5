"""Which addresses of the API to probe."""

from typing import NamedTuple

from nodeagent.model import topology
from nodeagent.model.addresses import DEFAULT_VIP, join_host_port
from nodeagent.model.facts import MAX_BACKENDS, VipOrigin
from nodeagent.settings import Settings
from nodeagent.sources.board import Board

MAX_VIPS = 8


class Targets(NamedTuple):
    vips: tuple[str, ...]
    direct: str | None
    backends: tuple[str, ...]

    @property
    def all(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (*self.vips, self.direct, *self.backends))))


def find_targets(settings: Settings, board: Board) -> tuple[Targets, VipOrigin]:
    vips, origin = _vips(settings, board)
    address, service, southbound = board.api_address.value, board.api_service.value, board.southbound.value
    in_ovn = [target for group in southbound.load_balancers.values() for target in group] if southbound else []
    backends = sorted(set(service.backends if service else in_ovn))
    direct = join_host_port(address.host, address.port) if address else None
    return Targets(vips[:MAX_VIPS], direct, tuple(backends[:MAX_BACKENDS])), origin


def _vips(settings: Settings, board: Board) -> tuple[tuple[str, ...], VipOrigin]:
    service, kernel = board.api_service.value, board.kernel.value
    if settings.service_vips:
        return settings.service_vips, "option"
    if service and service.vips:
        return service.vips, "service"
    if kernel and (ranges := topology.service_ranges(kernel)):
        guesses = tuple(join_host_port(service_range[1], 443) for service_range in ranges)
        earlier = board.api_paths.value.vips if board.api_paths.value else ()
        return tuple(probe.target for probe in earlier if probe.ok and probe.target in guesses) or guesses, "routes"
    return (DEFAULT_VIP,), "default"
