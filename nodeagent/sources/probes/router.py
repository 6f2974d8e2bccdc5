"""An ICMP echo to OVN's router, through mp0."""

import errno
import os
from contextlib import ExitStack, closing, suppress

from msgspec.structs import replace

from nodeagent.model import topology
from nodeagent.model.addresses import InterfaceAddress, address, router_of
from nodeagent.model.facts import MANAGEMENT_PORT, Probe
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.tap import tap_echo_replies
from nodeagent.sources.probes.ping import ping
from nodeagent.sources.probes.prober import CannotProbe, NoTarget, NotYet, ProbeKind, Prober

MAX_ROUTERS = 4


class RouterSource(Prober[tuple[Probe, ...]]):
    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.routers)
        self._probed: object = None
        self._silent: set[str] = set()
        board.kernel.on_change(self._kernel_changed)

    def _kernel_changed(self) -> None:
        kernel = self.board.kernel.value
        before, self._probed = self._probed, kernel and (kernel.management_port, kernel.routes)
        if self._probed != before or not self.board.routers.settled:
            self.wake(afresh=True)

    async def measure(self) -> tuple[Probe, ...]:
        own = own_addresses(self.board)
        if not own:
            raise NoTarget(f"{MANAGEMENT_PORT} has no address that implies a router")
        routers = [str(router_of(ip.network)) for ip in own[:MAX_ROUTERS]]
        self._silent.intersection_update(routers)
        kind = ProbeKind("management_port", "host", self._ping)
        return await self.each(kind, routers)

    async def _ping(self, router: str, timeout: float) -> Probe:
        """After a failure it also watches mp0, where an answer shows before the host's firewall can drop it."""
        with ExitStack() as stack:
            tap = None
            if router in self._silent:
                with suppress(OSError):
                    tap = stack.enter_context(closing(tap_echo_replies(MANAGEMENT_PORT, address(router))))
            probe = await ping(router, timeout)
            if probe.ok:
                self._silent.discard(router)
                return probe
            self._silent.add(router)
            was_forbidden = probe.failed_phase == "echo" and os.strerror(errno.EPERM).lower() in probe.detail.lower()
            return replace(probe, filtered=was_forbidden or bool(tap and tap.count()))


def own_addresses(board: Board) -> list[InterfaceAddress]:
    """By the kernel, not by the Node's subnet: a mismatch is a check's to find. Raises NotYet or CannotProbe."""
    kernel = board.kernel.value
    if kernel is None:
        raise CannotProbe(f"the addresses of {MANAGEMENT_PORT} are not known") if board.kernel.settled else NotYet
    return topology.own_addresses(kernel.management_port) if kernel.management_port else []
