"""Stays connected to the API by whichever address and credentials work."""

import asyncio
import random
import time
from typing import Any, NoReturn

from nodeagent.kube.client import Client
from nodeagent.kube.errors import ApiError, BadCredentials, Forbidden, Throttled, Unauthorized, Unreachable
from nodeagent.kube.transport import new_session
from nodeagent.settings import Settings
from nodeagent.sources.base import Source
from nodeagent.sources.board import Board
from nodeagent.sources.kubernetes.addresses import Addresses
from nodeagent.sources.kubernetes.connector import Connection, Connector, NoCredentials
from nodeagent.sources.kubernetes.mirror import MAX_BACKOFF, Mirror
from nodeagent.sources.kubernetes.pacing import Backoff, about, pause
from nodeagent.sources.kubernetes.revision import Revision
from nodeagent.sources.kubernetes.view import View

RETRY_BEST_SECONDS = 600.0  # how soon a fallback address or credentials are given up for better ones
# While the probes show that the API is down, they also show when it is back, at no cost to it.
RETRY_WHILE_DOWN = 300.0
_TRIES_DESPITE_THE_PROBES = 1  # they are less patient than a request, and can be wrong
MIN_RETURN_SPREAD, MAX_RETURN_SPREAD = 6, 12  # in intervals
_LONG_PATIENCE = 8.0  # outlasts one dead name server
_REST = 1.0


class _NoServerServes(ApiError):
    """Several answer but cannot list the Node, as when etcd is down. Going round them would only add to their load."""


class ApiSource(Source):
    reads = ("southbound",)

    def __init__(self, settings: Settings, board: Board) -> None:
        self._answers = (board.api_revision, board.node, board.api_service, board.tracked_objects, board.pods)
        super().__init__(settings, board, board.api_address, board.api_session, *self._answers)
        self.busy = True
        self.client: Client | None = None
        self._patience = 2 * settings.probe_timeout
        self._addresses = Addresses(settings, board)
        self._revision = Revision(board.api_revision)
        self._view: View | None = None
        self._check = asyncio.Event()  # the choice of address and credentials is due to be made again
        self._again = asyncio.Event()  # a one-shot is to read once more
        self._checking = True
        self._lost_at = time.monotonic()
        self._answering: set[str] = set()
        self._etcd_is_down = False
        self._return: asyncio.TimerHandle | None = None
        self._busy_limit: asyncio.TimerHandle | None = None
        self._addresses.read_configuration()
        board.api_paths.on_change(self._paths_changed)
        board.readiness.on_change(self._readiness_changed)
        board.api_service.on_change(self._service_changed)

    async def run(self) -> None:
        async with new_session() as http:
            connector = Connector(self.settings, self.board, self._addresses, http)
            if self.settings.one_shot:
                await self._look_once(connector)
                await asyncio.Event().wait()
            await self._stay_connected(connector)

    def wake(self, *, afresh: bool = False) -> None:
        if self.settings.one_shot:
            if afresh and self._view:
                self.busy = True
                self._again.set()
            return
        if self._view:
            self._view.retry_failed()
        else:
            self._checking = True
            self._check.set()
        self._update_busy()

    async def _look_once(self, connector: Connector) -> None:
        try:
            view = self._open_view(await connector.connect(self._patience))
        except ApiError as error:
            self._lose(error)
            return
        while True:
            await view.run()
            self.busy = self._again.is_set()
            await self._again.wait()
            self._again.clear()

    async def _stay_connected(self, connector: Connector) -> None:
        backoff = Backoff()
        hurried = True
        while True:
            try:
                await self._use(connector, await self._connect(connector, hurried), backoff)
            except ApiError as error:
                self._lose(error)
                wait = self._wait_after(error, backoff)
            hurried = await pause(wait, self._check)

    def _wait_after(self, error: ApiError, backoff: Backoff) -> float:
        if isinstance(error, NoCredentials):
            return self.settings.interval  # looking for files costs the cluster nothing
        if isinstance(error, _NoServerServes):
            return about(RETRY_WHILE_DOWN) if self._etcd_is_down else random.uniform(0, MAX_BACKOFF)
        probed = self._addresses.probed()
        if probed and not any(probed.values()) and backoff.failures >= _TRIES_DESPITE_THE_PROBES:
            return about(RETRY_WHILE_DOWN)
        return backoff.next(MAX_BACKOFF)

    async def _connect(self, connector: Connector, hurried: bool) -> Connection:
        return await connector.connect(self._patience if hurried else max(self._patience, _LONG_PATIENCE))

    async def _use(self, connector: Connector, connection: Connection, backoff: Backoff) -> NoReturn:
        """Fill the board from one connection after another. Raises ApiError when there is none to be had."""
        switches = Backoff()  # when all are unsteady, every address looks worse than the others
        keep_for = 0.0
        while True:
            started = time.monotonic()
            self._check.clear()
            view = self._open_view(connection)
            following = asyncio.create_task(view.run())
            following.add_done_callback(self._view_ended)
            try:
                await asyncio.sleep(keep_for)
                connection = await self._next_connection(connector, connection, view, following)
            finally:
                self._view = self.client = None
                self._lost_at = time.monotonic()
                following.cancel()
                await asyncio.wait([following])
                if self._lost_at - started > 2 * MAX_BACKOFF:
                    backoff.reset()
                    switches.reset()
            keep_for = switches.next(MAX_BACKOFF)

    async def _next_connection(
        self, connector: Connector, current: Connection, view: View, following: asyncio.Task[None]
    ) -> Connection:
        """Waits until there is a reason to start afresh."""
        while True:
            was_woken = await pause(about(RETRY_BEST_SECONDS), self._check)
            if following.done():
                following.result()
            error = view.node.error
            if error and _blames_server(error) and not view.node.has_read and self._addresses.several_ail:
                raise _NoServerServes(str(error), error.hint)
            if not was_woken:
                self._addresses.forgive()
            if was_woken or not current.best:
                chosen = await self._connect(connector, hurried=was_woken)
                if chosen != current or view.node.rolled_back:
                    return chosen
                await asyncio.sleep(_REST)

    def _view_ended(self, following: asyncio.Task[None]) -> None:
        if not following.cancelled():
            self._check.set()

    def _open_view(self, connection: Connection) -> View:
        self.client = connection.client
        self._view = View(self.settings, self.board, connection.client, self._revision, self._mirror_updated)
        self._checking = False
        self._update_busy()
        self.board.api_session.set(connection.session, valid_for=None)
        return self._view

    def _lose(self, error: ApiError) -> None:
        self._checking = False
        self._update_busy()
        for slot in (self.board.api_session, *self._answers):
            slot.fail(str(error), error.hint)

    def _mirror_updated(self, mirror: Mirror[Any, Any]) -> None:
        if self._view and self.client:
            error, is_node = mirror.error, mirror is self._view.node
            if isinstance(error, Unreachable | Unauthorized | BadCredentials) or self._view.node.rolled_back:
                self._check.set()
            elif is_node and error and not isinstance(error, Throttled):
                if _blames_server(error):
                    self._addresses.avoid(self.client.server)
                self._check.set()
        self._update_busy()

    def _service_changed(self) -> None:
        self._addresses.post()

    def _paths_changed(self) -> None:
        self._addresses.post()
        probed = self._addresses.probed()
        answering = {address for address, ok in probed.items() if ok}
        came_back, self._answering = answering - self._answering, answering
        if self.settings.one_shot:
            return
        if self.client:
            if not probed.get(self.client.server.address, all(probed.values())):
                self._check.set()
        elif came_back:
            self._plan_return()

    def _readiness_changed(self) -> None:
        if (readiness := self.board.readiness.fact()).value and not readiness.problem:
            before, self._etcd_is_down = (
                self._etcd_is_down,
                any(n.startswith("etcd") for n in readiness.value.failed_checks),
            )
            if before and not self._etcd_is_down and not self.settings.one_shot:
                self._plan_return()

    def _plan_return(self) -> None:
        """Every node sees the API return at about the same time. The longer it was away, the less the hurry."""
        if self._return is None:
            least, most = (bound * self.settings.interval for bound in (MIN_RETURN_SPREAD, MAX_RETURN_SPREAD))
            spread = min(most, max(least, time.monotonic() - self._lost_at))
            self._return = asyncio.get_running_loop().call_later(random.uniform(0, spread), self._check_if_lost)

    def _check_if_lost(self) -> None:
        self._return = None
        if not self.client:
            self._check.set()

    def _update_busy(self) -> None:
        """A slow API may hold up the daemon's report only as long as a dark one would."""
        self.busy = self._checking or (self._view is not None and self._view.awaited)
        if self._busy_limit:
            self._busy_limit.cancel()
        if self.busy and not self.settings.one_shot:
            self._busy_limit = asyncio.get_running_loop().call_later(self._patience, setattr, self, "busy", False)


def _blames_server(error: ApiError) -> bool:
    return not isinstance(error, Unreachable | Unauthorized | BadCredentials | Forbidden | Throttled)
