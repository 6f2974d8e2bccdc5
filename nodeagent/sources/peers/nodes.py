"""What the API says of a few other Nodes. It is asked seldom, as whole Nodes are large."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from nodeagent.kube.client import Client
from nodeagent.kube.errors import ApiError
from nodeagent.kube.objects import NodeObject, Query, Wire
from nodeagent.model import annotations
from nodeagent.sources.kubernetes.pacing import about

MAX_LISTED = 24
LIST_EVERY = 900.0
RETRY_LIST_AFTER = 60.0
READY_VALID_FOR = 30.0


class _Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""


class _NodeAddress(Wire, frozen=True):
    type: str = ""
    address: str = ""


class _Status(Wire, frozen=True):
    conditions: tuple[_Condition, ...] = ()
    addresses: tuple[_NodeAddress, ...] = ()


class _PeerObject(NodeObject, frozen=True):
    status: _Status = _Status()


class Listing(NamedTuple):
    subnets: list[tuple[str, str]]  # a node's name, and one of its subnets
    addresses: dict[str, str]


class PeerNodes:
    def __init__(self, own_name: str, current_client: Callable[[], Client | None]) -> None:
        self._own_name = own_name
        self._current_client = current_client
        self._listing: Listing | None = None
        self._list_due = 0.0
        self._ready: dict[str, tuple[float, bool | None]] = {}
        self._subnets: dict[str, tuple[float, list[str]]] = {}  # each with when to ask again
        self.problem = "not connected to the API"

    async def listing(self, timeout: float) -> Listing | None:
        """The first few Nodes, for a cluster without interconnect. It is kept while the API is away."""
        client = self._current_client()
        if client and time.monotonic() >= self._list_due:
            try:
                async with asyncio.timeout(timeout):
                    self._listing = await self._list(client)
                self._list_due = time.monotonic() + about(LIST_EVERY)
            except (ApiError, TimeoutError) as error:
                self.problem = str(error) or "the API did not list them in time"
                self._list_due = time.monotonic() + about(RETRY_LIST_AFTER)
        return self._listing

    async def _list(self, client: Client) -> Listing:
        listing = Listing([], {})

        def take(node: _PeerObject) -> None:
            name = node.metadata.name
            if name != self._own_name and len(listing.addresses) < MAX_LISTED:
                listing.subnets.extend((name, str(subnet)) for subnet in annotations.usable_subnets(node.digest()))
                internal = (entry.address for entry in node.status.addresses if entry.type == "InternalIP")
                listing.addresses[name] = next(internal, "")

        await client.page(Query("nodes", _PeerObject, page_size=MAX_LISTED), take)
        return listing

    async def subnets_of(self, names: Sequence[str], timeout: float) -> list[tuple[str, str]]:
        """Each name with each of its subnets. They are kept while the API is away."""
        self._subnets = {name: self._subnets.get(name, (0.0, [])) for name in names}
        now, client = time.monotonic(), self._current_client()

        async def ask(client: Client, name: str) -> None:
            self._subnets[name] = now + about(RETRY_LIST_AFTER), self._subnets[name][1]
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(timeout):
                    node = await client.get(Query("nodes", NodeObject, name=name))
                subnets = annotations.usable_subnets(node.digest()) if node else ()
                self._subnets[name] = now + about(LIST_EVERY), list(map(str, subnets))

        if client and (due := [name for name in names if now >= self._subnets[name][0]]):
            await asyncio.gather(*(ask(client, name) for name in due))
        return [(name, subnet) for name in names for subnet in self._subnets[name][1]]

    async def is_ready(self, name: str, timeout: float) -> bool | None:
        """None where the API does not say."""
        now, client = time.monotonic(), self._current_client()
        self._ready = {node: known for node, known in self._ready.items() if now - known[0] < READY_VALID_FOR}
        if name not in self._ready and client:
            ready = None
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(timeout):
                    node = await client.get(Query("nodes", _PeerObject, name=name))
                ready = node is not None and _Condition("Ready", "True") in node.status.conditions
            self._ready[name] = now, ready
        return self._ready.get(name, (now, None))[1]
