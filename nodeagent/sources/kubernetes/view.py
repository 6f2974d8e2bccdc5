"""The mirrors of one connection, and how they fill the board."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal

from msgspec.structs import replace

from nodeagent.kube import pods, queries
from nodeagent.kube.client import Client
from nodeagent.kube.errors import ApiError, Forbidden
from nodeagent.kube.objects import ObjectT
from nodeagent.kube.queries import OwnNode
from nodeagent.model.facts import Node, NodeLookup, TrackedObject
from nodeagent.settings import Settings
from nodeagent.sources.board import Board, Slot
from nodeagent.sources.kubernetes.mirror import VALID_FOR, Mirror, PolledMirror
from nodeagent.sources.kubernetes.pacing import Coalescer
from nodeagent.sources.kubernetes.revision import Revision

HEARTBEAT_SECONDS = 55.0
NODE_VALID_FOR = 100.0
_CONTROL_PLANE_ROLES = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}


class NodeMirror(Mirror[OwnNode, Node]):
    """Lists again after each short watch, since a watch from a revision that a restore took away says nothing."""

    def __init__(self, client: Client, name: str, revision: Revision, on_update: Callable[[], None]) -> None:
        super().__init__(client, queries.node_query(name), OwnNode.digest, on_update, revision.saw)
        self.rolled_back = False
        self._cluster_revision = revision

    async def _list(self, take: Callable[[OwnNode], None]) -> str:
        highest = self._cluster_revision.highest
        try:
            revision = await self._client.list(self.query, take)
        except Forbidden:
            self._cluster_revision.confirm("", highest)
            raise
        self.rolled_back |= self._cluster_revision.confirm(revision, highest)
        return revision

    async def _keep_current(self) -> None:
        await self._watch(HEARTBEAT_SECONDS)


class View:
    """Calls `on_update` with a mirror after posting its news."""

    def __init__(
        self,
        settings: Settings,
        board: Board,
        client: Client,
        revision: Revision,
        on_update: Callable[[Mirror[Any, Any]], None],
    ) -> None:
        self._settings = settings
        self._board = board
        self._client = client
        self._revision = revision
        self._on_update = on_update
        self._tasks = asyncio.TaskGroup()
        self._pod_poster = Coalescer(self._post_pods, rest=0.2)
        self.node = NodeMirror(client, settings.node_name, revision, self._post_node)
        self._pods = Mirror(
            client, pods.pods_query(settings.node_name), pods.PodObject.digest, self._pod_poster.ask, revision.saw
        )
        self._service = PolledMirror(
            client, queries.API_SERVICE, queries.ServiceObject.digest, self._post_service, revision.saw
        )
        self._endpoints = Mirror(client, queries.API_ENDPOINTS, _whole, self._post_endpoints, revision.saw)
        self._tracked: list[Mirror[Any, Any]] = [self._endpoints]

    @property
    def awaited(self) -> bool:
        return self._pod_poster.pending or any(mirror.awaited for mirror in self._mirrors())

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._tasks:
                for mirror in self._mirrors():
                    mirror.awaited = True
                    self._start(mirror)
        finally:
            self._pod_poster.cancel()

    def retry_failed(self) -> None:
        for mirror in self._mirrors():
            # A kubelet's credentials never get to read the etcd objects, and no slot fails for that.
            if mirror not in self._tracked[1:] or not isinstance(mirror.error, Forbidden):
                mirror.retry_now()

    def _mirrors(self) -> list[Mirror[Any, Any]]:
        return [self.node, self._service, *self._tracked, self._pods]

    def _start(self, mirror: Mirror[Any, Any]) -> None:
        self._tasks.create_task(mirror.read_once() if self._settings.one_shot else mirror.follow())

    def _post_node(self) -> None:
        if self.node.error:
            _fail(self._board.node, self.node.error)
            _fail(self._board.api_revision, self.node.error)
        else:
            node = self.node.only
            self._board.node.set(NodeLookup(node), valid_for=NODE_VALID_FOR)
            if node and _CONTROL_PLANE_ROLES & node.labels.keys() and len(self._tracked) == 1:
                self._track_etcd_objects()
        self._on_update(self.node)

    def _track_etcd_objects(self) -> None:
        for query in queries.ETCD_OBJECTS:
            self._tracked.append(Mirror(self._client, query, _whole, self._post_tracked, self._revision.saw))
            self._start(self._tracked[-1])

    def _post_pods(self) -> None:
        if self._pods.error:
            _fail(self._board.pods, self._pods.error)
        else:
            slot, listed = self._board.pods, pods.gather(self._pods.items.values())
            slot.set(pods.with_departed(listed, slot.value, self._board.cluster_time()), valid_for=VALID_FOR)
        self._on_update(self._pods)

    def _post_service(self) -> None:
        self._fill_service_slot()
        self._on_update(self._service)

    def _post_endpoints(self) -> None:
        self._fill_service_slot()
        self._post_tracked()

    def _fill_service_slot(self) -> None:
        slot, service, endpoints = self._board.api_service, self._service.only, self._endpoints
        if self._service.error:
            _fail(slot, self._service.error)
        elif service is None:
            if self._service.has_read:
                slot.fail("the Service default/kubernetes does not exist")
        elif isinstance(endpoints.error, Forbidden):
            slot.set(service, valid_for=VALID_FOR)
        elif endpoints.error:
            _fail(slot, endpoints.error)
        elif endpoints.has_read:
            # The API servers put their Endpoints back within seconds, and have not moved meanwhile.
            last = slot.value.backends if slot.value and slot.value.uid == service.uid else ()
            backends = endpoints.only.backends() if endpoints.only else ()
            slot.set(replace(service, backends=backends or last), valid_for=VALID_FOR)

    def _post_tracked(self) -> None:
        allowed = [mirror for mirror in self._tracked if not isinstance(mirror.error, Forbidden)]
        errors = [mirror.error for mirror in allowed or self._tracked if mirror.error]
        if errors:
            _fail(self._board.tracked_objects, errors[0])
        elif read := [mirror for mirror in allowed if mirror.has_read]:
            self._board.tracked_objects.set(tuple(map(_tracked_object, read)), valid_for=VALID_FOR)
        self._on_update(self._endpoints)


def _whole(item: ObjectT) -> ObjectT:
    return item


def _tracked_object(mirror: Mirror[Any, Any]) -> TrackedObject:
    query = mirror.query
    kind: Literal["endpoints", "configmap"] = "endpoints" if query.resource == "endpoints" else "configmap"
    return TrackedObject(kind, query.namespace or "", query.name or "", mirror.only and mirror.only.metadata.uid)


def _fail(slot: Slot[Any], error: ApiError) -> None:
    slot.fail(str(error), error.hint)
