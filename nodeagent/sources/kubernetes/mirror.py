"""Keeps a copy of some API objects current: list, then watch."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from nodeagent.kube.client import Client
from nodeagent.kube.errors import ApiError, Forbidden, Gone, Refusal, Unreachable
from nodeagent.kube.objects import ObjectT, Query
from nodeagent.sources.kubernetes.pacing import Backoff, about, pause

WATCH_SECONDS = 240.0
VALID_FOR = WATCH_SECONDS + 40
POLL_SECONDS = 60.0  # for credentials that may not watch
FIRST_BACKOFF = 5.0  # an API server that restarts drops the watches of thousands of nodes at once
MAX_BACKOFF = 60.0
MAX_FORBIDDEN_BACKOFF = 600.0
MAX_OBJECTS = 20_000
_STEADY_WATCH = 10.0  # one that ends sooner counts as a failure, so that it is not reopened in a tight loop

T = TypeVar("T")


class Mirror(Generic[ObjectT, T]):
    """Calls `on_update` when its objects change, are confirmed, or can no longer be confirmed."""

    def __init__(
        self,
        client: Client,
        query: Query[ObjectT],
        digest: Callable[[ObjectT], T | None],
        on_update: Callable[[], None],
        on_revision: Callable[[str], None],
    ) -> None:
        self.query = query
        self.items: dict[str, T] = {}
        self.error: ApiError | None = None
        self.awaited = True  # a read is due whose result someone waits for
        self.has_read = False
        self._client = client
        self._digest = digest
        self._on_update = on_update
        self._on_revision = on_revision
        self._revision = ""
        self._may_watch = True
        self._may_list_at = 0.0  # a list that is forbidden is still a request
        self._list_was_refused = False
        self._resting = False
        self._held_until = 0.0
        self._backoff = Backoff(FIRST_BACKOFF)
        self._woken = asyncio.Event()

    @property
    def only(self) -> T | None:
        """The object of a query by name."""
        return next(iter(self.items.values()), None)

    def retry_now(self) -> None:
        if self._resting and time.monotonic() >= self._held_until:
            self.awaited = True
            self._woken.set()

    async def read_once(self) -> None:
        try:
            await self._read()
        except ApiError as error:
            self._update(error)

    async def follow(self) -> None:
        while True:
            try:
                await self._read()
                await self._keep_current()
            except ApiError as error:
                await self._recover(error)

    async def _read(self) -> None:
        items: dict[str, T] = {}
        if time.monotonic() >= self._may_list_at:
            try:
                self._revision = await self._list(lambda item: self._store(items, item))
                self._may_watch, self._list_was_refused = True, False
            except Forbidden:
                if not self.query.name:
                    raise
                # One refusal may come from an API server that is starting, and has not read its roles yet.
                if self._list_was_refused:
                    self._may_list_at = time.monotonic() + MAX_FORBIDDEN_BACKOFF
                self._revision, self._may_watch, self._list_was_refused = "", False, True
        if self._list_was_refused and (item := await self._client.get(self.query)):
            self._store(items, item)
        self.items, self.has_read = items, True
        self._update(None)

    async def _list(self, take: Callable[[ObjectT], None]) -> str:
        revision = await self._client.list(self.query, take)
        self._on_revision(revision)
        return revision

    async def _keep_current(self) -> None:
        """Returns when it is time to read again."""
        while await self._watch(WATCH_SECONDS):
            self._update(None)

    async def _watch(self, longest: float) -> bool:
        """Returns whether the watch ran its full time, which confirms the copy and lets the next one go on from it."""
        seconds = math.ceil(about(longest))
        started = time.monotonic()
        if self._may_watch:
            try:
                await self._client.watch(self.query, self._revision, seconds, self._take_event)
            except Forbidden:
                self._may_watch = False
            except (Gone, Unreachable):
                pass  # routine, as when an API server restarts; if it is worse, the next read will fail
        if not self._may_watch:
            self._backoff.reset()
            await asyncio.sleep(about(POLL_SECONDS))
            return False
        lasted = time.monotonic() - started
        if lasted >= min(_STEADY_WATCH, seconds):
            self._backoff.reset()
        if lasted >= seconds:
            return True
        if self._backoff.failures > 2:
            raise ApiError(f"the watch of {self.query} keeps ending early")
        await self._rest(self._backoff.next(MAX_BACKOFF))
        return False

    def _take_event(self, kind: str, item: ObjectT | None, revision: str) -> None:
        self._revision = revision or self._revision
        self._on_revision(revision)
        if item is None:
            self._update(None)
            return
        before = self.items.get(_key(item))
        if kind == "DELETED":
            self.items.pop(_key(item), None)
        else:
            self._store(self.items, item)
        if self.items.get(_key(item)) != before:
            self._update(None)

    def _store(self, items: dict[str, T], item: ObjectT) -> None:
        if (digest := self._digest(item)) is None:
            items.pop(_key(item), None)
        elif len(items) < MAX_OBJECTS:
            items[_key(item)] = digest
        else:
            raise ApiError(f"there are more than {MAX_OBJECTS} {self.query}")

    async def _recover(self, error: ApiError) -> None:
        held = error.retry_after if isinstance(error, Refusal) else 0
        self._held_until, self._may_list_at = time.monotonic() + held, 0.0
        self._update(error)
        ceiling = MAX_FORBIDDEN_BACKOFF if isinstance(error, Forbidden) else MAX_BACKOFF
        await self._rest(held + self._backoff.next(ceiling))

    async def _rest(self, seconds: float) -> None:
        self._resting = True
        await pause(seconds, self._woken)
        self._resting = False

    def _update(self, error: ApiError | None) -> None:
        # The traceback would keep the frames of the failed read, and its buffers, alive.
        self.error, self.awaited = error and error.with_traceback(None), False
        self._on_update()


class PolledMirror(Mirror[ObjectT, T]):
    """For what all but never changes, and is not worth a connection of its own."""

    async def _keep_current(self) -> None:
        self._backoff.reset()
        await asyncio.sleep(about(WATCH_SECONDS))


def _key(item: ObjectT) -> str:
    return f"{item.metadata.namespace}/{item.metadata.name}"
