"""Why pods are stuck, from their Events. The API has no cache for Events, so they are asked for sparingly."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, islice

from nodeagent.kube.client import Client
from nodeagent.kube.errors import ApiError, Forbidden, Refusal
from nodeagent.kube.events import EventObject
from nodeagent.kube.objects import Query
from nodeagent.model.facts import Pod, PodEvent
from nodeagent.model.facts.kubernetes import SANDBOX_FAILED
from nodeagent.model.tenants import REFUSED_BY_OVNKUBE
from nodeagent.model.text import counted
from nodeagent.settings import Settings
from nodeagent.sources.base import Source
from nodeagent.sources.board import Board
from nodeagent.sources.kubernetes.pacing import about, pause

MAX_LISTS = 8  # in one round; the next takes those that were left
MAX_PAGES = 3
SHORTEST_PERIOD = 5.0
LONGEST_PERIOD = 300.0
_FORBIDDEN_HINT = (
    "A kubelet's credentials may not read Events. Use the DaemonSet's service account, or a --kubeconfig "
    "that may list events."
)


class PodEventSource(Source):
    def __init__(self, settings: Settings, board: Board, current_client: Callable[[], Client | None]) -> None:
        super().__init__(settings, board, board.pod_events)
        self._current_client = current_client
        self._events: dict[str, tuple[PodEvent, ...]] = {}  # of each stuck pod that has been asked about
        self._asked_at: dict[str, float] = {}  # by pod
        self._crowded: set[str] = set()  # namespaces with too many Events for one list
        self._error: ApiError | None = None
        self._period = SHORTEST_PERIOD
        self._earliest = 0.0
        self._due = 0.0
        self._woken = asyncio.Event()
        board.pods.on_change(self.wake)

    async def run(self) -> None:
        while True:
            self._woken.clear()
            if self.board.pods.settled:
                await self._look()
            self.busy = self._woken.is_set()
            await pause(self._time_to_next_look(), self._woken)

    def wake(self, *, afresh: bool = False) -> None:
        if afresh:
            self._due = 0.0
        self.busy = True
        self._woken.set()

    async def _look(self) -> None:
        slot, pods = self.board.pod_events, self.board.pods.fact()
        stuck = [pod for pod in self._waiting() if self._grace_left(pod) <= 0]
        self._events = {pod.uid: self._events[pod.uid] for pod in stuck if pod.uid in self._events}
        client = self._current_client()
        if pods.problem or (stuck and not client):
            slot.fail(pods.problem or "not connected to the API", pods.hint)
            return
        if not stuck:
            self._error, self._period = None, SHORTEST_PERIOD
        elif self._unread(stuck) and not self._error:
            self._due, self._period = 0.0, SHORTEST_PERIOD
        if stuck and client and time.monotonic() >= max(self._due, self._earliest):
            await self._fetch_round(client, stuck)
        # A single run has no later round to wait for.
        while self.settings.one_shot and client and not self._error and self._unread(stuck):
            await self._fetch_round(client, stuck)
        events, unread = tuple(chain.from_iterable(self._events.values())), self._unread(stuck)
        if not (self._error or unread):
            slot.set(events, valid_for=None)
            return
        slot.recall(events, 0)
        if self._error:
            slot.fail(str(self._error), _FORBIDDEN_HINT if isinstance(self._error, Forbidden) else self._error.hint)
        else:
            slot.fail(f"the Events of {counted(len(unread), 'pod')} have yet to be read")

    def _unread(self, stuck: list[Pod]) -> list[Pod]:
        return [pod for pod in stuck if pod.uid not in self._events]

    async def _fetch_round(self, client: Client, stuck: list[Pod]) -> None:
        self._asked_at = {pod.uid: self._asked_at.get(pod.uid, 0.0) for pod in stuck}
        self._crowded &= {pod.namespace for pod in stuck}
        # Any selector makes etcd read all of the namespace's Events, so one list serves all of its pods if it can.
        groups: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in sorted(stuck, key=lambda pod: (self._asked_at[pod.uid], pod.scheduled_at)):
            groups[pod.namespace, pod.uid if pod.namespace in self._crowded else ""].append(pod)
        self.busy = True
        limit = asyncio.get_running_loop().call_later(2 * self.settings.probe_timeout, self._stop_holding_up)
        errors = await asyncio.gather(*(self._fetch(client, pods) for pods in islice(groups.values(), MAX_LISTS)))
        limit.cancel()
        self._error = next(filter(None, errors), None)
        held = self._error.retry_after if isinstance(self._error, Refusal) else 0
        self._earliest = time.monotonic() + max(held, SHORTEST_PERIOD)
        left_over = not self._error and self._unread(stuck)
        self._due = 0.0 if left_over else time.monotonic() + about(self._period)
        self._period = min(3 * self._period, LONGEST_PERIOD)

    def _stop_holding_up(self) -> None:
        self.busy = False

    async def _fetch(self, client: Client, pods: list[Pod]) -> ApiError | None:
        """The pods share a namespace."""
        namespace, uids = pods[0].namespace, {pod.uid for pod in pods}
        self._asked_at |= dict.fromkeys(uids, time.monotonic())
        subject = f"involvedObject.uid={pods[0].uid}" if len(pods) == 1 else "involvedObject.kind=Pod"
        latest: dict[tuple[str, bool], EventObject] = {}

        def take(event: EventObject) -> None:
            is_wanted = event.involved_object.uid in uids and event.tells_why
            if is_wanted and event.time >= latest.get(event.topic, event).time:
                latest[event.topic] = event

        try:
            is_whole = await _list(client, namespace, f"{subject},type=Warning", take)
            if not is_whole and len(pods) > 1:
                self._crowded.add(namespace)
                self._asked_at |= dict.fromkeys(uids, 0.0)
                return None
            if not is_whole:  # Events of other kinds must not hide the one that matters
                await _list(client, namespace, f"{subject},reason={SANDBOX_FAILED}", take)
        except ApiError as error:
            return error.with_traceback(None)
        for uid in sorted(uids):
            found = [event.digest() for topic in ((uid, False), (uid, True)) if (event := latest.get(topic))]
            if (uid, True) not in latest:  # ovnkube gives up after 15 tries, and its Event expires while the pod waits
                found += (event for event in self._events.get(uid, ()) if event.reason == REFUSED_BY_OVNKUBE)
            self._events[uid] = tuple(found)
        return None

    def _waiting(self) -> tuple[Pod, ...]:
        return self.board.pods.value.waiting if self.board.pods.value else ()

    def _grace_left(self, pod: Pod) -> float:
        return pod.waiting_since + self.settings.pod_grace - self.board.cluster_time()

    def _time_to_next_look(self) -> float:
        next_round = max(self._due, self._earliest) - time.monotonic()
        if next_round <= 0:  # it was due and could not be made
            next_round = SHORTEST_PERIOD
        waits = (left if (left := self._grace_left(pod)) > 0 else next_round for pod in self._waiting())
        return min(min(waits, default=math.inf), LONGEST_PERIOD)


async def _list(client: Client, namespace: str, fields: str, take: Callable[[EventObject], None]) -> bool:
    """Returns whether it came to the end."""
    query, page = Query("events", EventObject, namespace, fields=fields), None
    for _ in range(MAX_PAGES):
        page = await client.page(query, take, page)
        if not page.next_page:
            return True
    return False
