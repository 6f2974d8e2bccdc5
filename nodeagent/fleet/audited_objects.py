"""The API's side of an audit."""

import asyncio
import time
from collections.abc import Collection, Coroutine, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nodeagent.kube.client import Client
from nodeagent.kube.errors import Forbidden, NotFound
from nodeagent.kube.objects import Query
from nodeagent.model.readers import ACCOUNT
from nodeagent.ovn.comparison.catalogue import PRIMARY_NETWORK_LABEL, Catalogue
from nodeagent.ovn.comparison.egress import EgressIP, EgressObjects, Pod
from nodeagent.ovn.comparison.layout import Layout
from nodeagent.ovn.objects import Namespace
from nodeagent.ovn.services import EndpointSlice, Service

_WATCH_SECONDS = 300
_MOST_NAMESPACES = 20  # for more, one list of all is cheaper than one of each
_LISTS_AT_ONCE = 8


@dataclass(frozen=True)
class _GroupQuery(Query[Any]):
    group: str = ""

    @property
    def path(self) -> str:
        return super().path.replace("/api/v1", f"/apis/{self.group}/v1", 1)


_BALANCED: tuple[Query[Any], ...] = (
    Query[Any]("services", Service),
    _GroupQuery("endpointslices", EndpointSlice, group="discovery.k8s.io"),
)
_EGRESS_IPS = _GroupQuery("egressips", EgressIP, group="k8s.ovn.org")
_NAMESPACES = Query[Any]("namespaces", Namespace, metadata_only=True)


async def _all(api: Client, query: Query[Any]) -> list[Any]:
    found: list[Any] = []
    await api.list(query, found.append)
    return found


async def list_namespaces(api: Client) -> list[Namespace]:
    try:
        return await _all(api, _NAMESPACES)
    except Forbidden as error:
        raise Forbidden(str(error), f"An audit takes this release's roles {ACCOUNT}.") from None


class FollowedServices:
    """Listed once and then watched. In a busy cluster, a list is out of date before the last node has answered."""

    def __init__(self, api: Client, nodes: Iterable[Layout], namespaces: Iterable[Namespace]) -> None:
        elsewhere = (each.metadata.name for each in namespaces if PRIMARY_NETWORK_LABEL in each.metadata.labels)
        self._api = api
        self._catalogue = Catalogue(nodes, elsewhere)
        self._revisions: dict[Query[Any], str] = {}
        self.changed_at: dict[str, float] = {}  # of each Service that has changed since the list

    @property
    def now(self) -> Catalogue:
        self._catalogue.settle()
        return self._catalogue

    async def list(self) -> None:
        for query in _BALANCED:
            self._revisions[query] = await self._api.list(query, self._put_listed)

    def watches(self) -> Iterable[Coroutine[None, None, None]]:
        """Each runs until it is cancelled, or raises ApiError."""
        return map(self._follow, _BALANCED)

    async def _follow(self, query: Query[Any]) -> None:
        def take(kind: str, item: Service | EndpointSlice | None, revision: str) -> None:
            self._revisions[query] = revision
            if item:
                self._put(item, is_gone=kind == "DELETED")

        while True:
            await self._api.watch(query, self._revisions[query], _WATCH_SECONDS, take)
            await asyncio.sleep(1)

    async def read_again(self, namespaces: Collection[str] | None) -> None:
        """A watch can lag without a sign, and every node would then seem stale. None: all of them."""
        scopes = [None] if namespaces is None or len(namespaces) > _MOST_NAMESPACES else sorted(namespaces)
        for query in _BALANCED:
            kept = (each for each in self._catalogue.objects() if isinstance(each, query.decode_as))
            unseen = {each.metadata.key: each for each in kept if None in scopes or each.metadata.namespace in scopes}
            for scope in scopes:
                await self._api.list(replace(query, namespace=scope), partial(self._put_again, unseen))
            for item in unseen.values():
                self._put(item, is_gone=True)

    def _put_listed(self, item: Service | EndpointSlice) -> None:
        self._catalogue.put(item)

    def _put_again(self, unseen: dict[str, Any], item: Service | EndpointSlice) -> None:
        unseen.pop(item.metadata.key, None)
        self._put(item)

    def _put(self, item: Service | EndpointSlice, *, is_gone: bool = False) -> None:
        self.changed_at |= dict.fromkeys(self._catalogue.put(item, is_gone=is_gone), time.monotonic())


async def read_egress(api: Client) -> EgressObjects:
    """Pods are listed only in the namespaces that an EgressIP selects."""
    try:
        found = EgressObjects({each.metadata.name: each for each in await _all(api, _EGRESS_IPS)})
    except NotFound:  # the cluster has no such kind
        return EgressObjects()
    turns = asyncio.Semaphore(_LISTS_AT_ONCE)

    async def add_pods(namespace: Namespace) -> None:
        if objects := found.selecting(namespace):
            async with turns:
                query = Query[Any]("pods", Pod, namespace.metadata.name)
                await api.list(query, lambda pod: found.add_pod(pod, objects))

    await asyncio.gather(*map(add_pods, await list_namespaces(api) if found.objects else ()))
    return found
