"""mp0, the gateway bridge and their routes, read again whenever the kernel says that they changed."""

import asyncio
from contextlib import suppress
from functools import partial

from nodeagent.model.facts import Kernel
from nodeagent.own_troubles import is_lack_of_descriptors
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.events import Doorbell
from nodeagent.sources.kernel.notified import NotifiedSource
from nodeagent.sources.kernel.queries import interface_toward, read_kernel
from nodeagent.sources.kernel.reading import Wanted, wanted_for

_MAX_CACHED_ROUTES = 64
_ROUTE_PATIENCE = 0.25


class NetlinkSource(NotifiedSource[Kernel]):
    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.kernel, Doorbell(self._notice))
        self._wanted = self._wanted_now()
        self._interfaces: dict[str, str | OSError] = {}
        for slot in (board.node, board.switch, board.api_paths):
            slot.on_change(self._reconsider)
        # Neighbour notices come for every pod, so they are not listened to.
        board.routers.on_change(self.wake)

    async def run(self) -> None:
        with self.doorbell.listening():
            await super().run()

    async def read(self) -> None:
        await self.post(partial(read_kernel, self._wanted), self._wanted.names, self._wanted.held)

    async def interface_toward(self, address: str) -> str | None:
        """The link that the kernel would choose, or None if it is too busy to say. Raises OSError for no route."""
        known = self._interfaces  # a change meanwhile replaces it, and so discards the answer
        if address not in known and self.board.kernel.problem is None:
            if len(known) >= _MAX_CACHED_ROUTES:
                known.clear()
            with suppress(TimeoutError):
                known[address] = await asyncio.wait_for(asyncio.to_thread(_try_route, address), _ROUTE_PATIENCE)
        answer = known.get(address)
        if isinstance(answer, OSError):
            raise OSError(*answer.args)
        return answer

    def _notice(self, concerns_us: bool) -> None:
        self._interfaces = {}
        if concerns_us:
            self.wake()

    def _reconsider(self) -> None:
        before, self._wanted = self._wanted, self._wanted_now()
        if self._wanted != before:
            self.wake()

    def _wanted_now(self) -> Wanted:
        lookup, switch, paths = self.board.node.value, self.board.switch.value, self.board.api_paths.value
        return wanted_for(lookup.node if lookup else None, switch, paths)


def _try_route(address: str) -> str | OSError:
    try:
        return interface_toward(address)
    except OSError as error:
        if is_lack_of_descriptors(error):  # no answer, and not one to keep
            raise
        return error
