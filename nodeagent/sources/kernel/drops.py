"""The kernel's counts of dropped packets, and the bonds' members."""

import asyncio
import time

from nodeagent.checks.kernel_tables import is_nearly_full
from nodeagent.model.facts import Count, Drops
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.neighbour_tables import overflow_totals
from nodeagent.sources.kernel.proc_net import bonds_under, drop_totals, read_live

INTERVALS_IN_A_BEAT = 6  # while nothing is amiss. A probe that fails wakes it


class Spell:
    """How far one counter has risen since it last stood still for `pause` seconds."""

    def __init__(self, total: int, pause: float) -> None:
        self._pause = pause
        self._last = total
        self._risen = 0
        self._rose_at = 0.0

    def count(self, total: int, now: float) -> Count:
        if now - self._rose_at > self._pause:
            self._risen = 0
        if total > self._last:
            self._risen, self._rose_at = self._risen + total - self._last, now
        self._last = total
        return Count(max(total, 0), self._risen)


class DropSource(PollingSource):
    holds_up_reports = False
    reads = ("sysctls",)

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.drops)
        self._spells: dict[str, Spell] = {}
        # It outlasts two rounds of probes, whose packets may be the only ones to be dropped.
        self._pause = 2 * settings.interval + 4 * settings.probe_timeout
        self._overflows: asyncio.Future[dict[str, int]] | None = None
        for slot in (board.api_paths, board.routers, board.local_pod, board.tunnels):
            slot.on_change(self.wake)

    async def look(self) -> None:
        # A read that is stuck behind the kernel's lock must not be joined by one more thread at every look.
        if self._overflows is None or self._overflows.done():
            self._overflows = asyncio.ensure_future(asyncio.to_thread(overflow_totals))
        try:
            totals = await asyncio.shield(self._overflows) | drop_totals(read_live)
        except (OSError, ValueError) as error:
            self.board.drops.fail(f"the kernel's counters could not be read: {error}")
            return
        now = time.monotonic()
        counts = {
            name: self._spells.setdefault(name, Spell(total, self._pause)).count(total, now)
            for name, total in totals.items()
        }
        is_calm = not any(count.recent for count in counts.values()) and not self._is_amiss()
        self.period = self.settings.interval * (INTERVALS_IN_A_BEAT if is_calm else 1)
        self.board.drops.set(Drops(**counts), valid_for=self.valid_for)

    def _is_amiss(self) -> bool:
        board = self.board
        paths, tunnels, sysctls = board.api_paths.value, board.tunnels.value, board.sysctls.value
        probes = (*(paths.all if paths else ()), *(board.routers.value or ()), *(board.local_pod.value or ()))
        has_silent_peer = tunnels is not None and not all(peer.answers for peer in tunnels.peers)
        return has_silent_peer or not all(probe.ok for probe in probes) or bool(sysctls and is_nearly_full(sysctls))


class BondSource(PollingSource):
    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.bonds)
        self.period = INTERVALS_IN_A_BEAT * settings.interval
        board.kernel.on_change(self.wake)

    async def look(self) -> None:
        kernel = self.board.kernel
        if kernel.value is None:
            if kernel.settled:
                self.board.bonds.fail(f"the uplinks are not known: {kernel.problem}")
            return
        try:
            self.board.bonds.set(bonds_under(kernel.value, read_live), valid_for=self.valid_for)
        except OSError as error:
            self.board.bonds.fail(f"cannot read {error.filename}: {error.strerror}")
