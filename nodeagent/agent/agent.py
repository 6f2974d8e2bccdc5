"""The daemon's core: keeps an assessment current, and stores what must outlast a restart."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from nodeagent.agent.incidents import IncidentKeeper
from nodeagent.agent.observer import Observer
from nodeagent.agent.state import FORMAT, SAVE_AT_LEAST_EVERY, State, StateFile
from nodeagent.kube.client import Client
from nodeagent.kube.errors import Unreachable
from nodeagent.model.report import HistoryEntry
from nodeagent.model.snapshot import Assessment
from nodeagent.render.text import describe_change
from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.beat import next_beat
from nodeagent.sources.kubernetes.source import ApiSource
from nodeagent.sources.ovs.scanner import Scanner
from nodeagent.sources.trace.automatic import TraceSource
from nodeagent.trace.dead_tunnels import dead_tunnels

FRESH_AT_MOST_EVERY = 1.0
SAVE_AT_MOST_EVERY = 1.0
# In a storm of changes, assessing takes at most a fifth of the time.
_REST_FACTOR, _LEAST_REST = 4, 0.01
# A healthy node on which no fact has changed for this many beats is assessed only at each third, or at the next change.
# The sources keep their beat. Only what time alone brings about, such as a pod's grace ending, is two beats late.
QUIET_AFTER, BEATS_WHILE_QUIET = 6, 3
LONGEST_QUIET = 30.0  # seconds. To the alerts and to `fleet`, an agent with an older assessment soon looks stuck

log = logging.getLogger(__name__)


class Agent:
    def __init__(self, settings: Settings, on_assessment: Callable[[Assessment], None] = lambda _: None) -> None:
        self.settings = settings
        self.latest: Assessment | None = None
        self._on_assessment = on_assessment
        self._state_file = StateFile(settings)
        self.incidents = IncidentKeeper(settings)
        self.scanner = Scanner(settings)
        self._observer = Observer(settings, self._state_file.peek())
        (self.tracer,) = (source.tracer for source in self._observer.sources if isinstance(source, TraceSource))
        (self._api,) = (source for source in self._observer.sources if isinstance(source, ApiSource))
        self.cluster_time = self._observer.board.cluster_time
        self._changed = asyncio.Event()
        self._unsaved = asyncio.Event()
        self._worth_saving: object = None
        self._assessed_at = time.monotonic()
        self._fresh: asyncio.Task[Assessment] | None = None
        self._fresh_began = 0.0
        self._quiet_beats = 0
        board = self._observer.board
        for slot in board.slots.values():
            slot.on_change(self._changed.set)
            # Heartbeats change these twice a minute: the API's bookmarks, and ovnkube's own.
            if slot not in (board.api_revision, board.northbound_database, board.southbound_database):
                slot.on_change(self._end_quiet)

    async def run(self) -> None:
        """Until cancelled."""
        async with self._observer.running(), asyncio.TaskGroup() as tasks:
            await self.fresh()
            tasks.create_task(self._keep_saved())
            await self._keep_assessed()

    def is_working(self) -> bool:
        """Whether assessments are still being made, whatever they say."""
        return time.monotonic() - self._assessed_at < 3 * self.settings.interval + 2 * self._observer.patience

    async def fresh(self) -> Assessment:
        """Look now. Callers share one look, and within a second of its start get the latest assessment."""
        if self._fresh is None or self._fresh.done():
            if self.latest and time.monotonic() - self._fresh_began < FRESH_AT_MOST_EVERY:
                return self.latest
            self._fresh_began = time.monotonic()
            self._fresh = asyncio.create_task(self._look_now())
        return await asyncio.shield(self._fresh)

    async def api_client(self) -> Client:
        """Raises ApiError. A connection that was lost is tried again now, and not when its turn comes."""
        if not self._api.client and self._observer.in_cluster:
            self._api.wake()
            await until(lambda: bool(self._api.client) or not self._api.busy, self._observer.patience)
        if not self._api.client:
            raise Unreachable("there is no connection to the API")
        return self._api.client

    async def _look_now(self) -> Assessment:
        if self.latest:
            for source in self._observer.sources:
                source.wake(afresh=True)
        await self._observer.settle(self._observer.patience)
        return self._assess()

    async def _keep_assessed(self) -> None:
        interval, left_out = self.settings.interval, 0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(next_beat(self._assessed_at, interval, interval)):
                    await self._changed.wait()
            self._quiet_beats += 1
            is_quiet = self._quiet_beats > QUIET_AFTER and BEATS_WHILE_QUIET * interval <= LONGEST_QUIET
            if is_quiet and not self._changed.is_set() and left_out < BEATS_WHILE_QUIET - 1:
                left_out += 1
                self._assessed_at = time.monotonic()  # the last assessment stands
                continue
            left_out = 0
            began, standing = time.thread_time(), self._observer.memory.standing
            has_changed = self._assess().memory.standing.keys() != standing.keys()
            must_look = has_changed and self._fresh and self._fresh.done()
            await asyncio.sleep(max(_LEAST_REST, _REST_FACTOR * (time.thread_time() - began)))
            if must_look:
                for source in self._observer.sources:
                    if source.woken_by_findings:
                        source.wake()

    def _end_quiet(self) -> None:
        self._quiet_beats = 0

    def _assess(self) -> Assessment:
        self._changed.clear()
        history = self._observer.memory.history
        assessment = self.latest = self._observer.assess()
        self._assessed_at = time.monotonic()
        if assessment.report.findings or assessment.report.status != "ok":
            self._end_quiet()
        if assessment.memory.history is not history:
            known = set(map(id, history))
            for entry in assessment.memory.history:
                if id(entry) not in known and entry.time == assessment.report.time:
                    _log_change(entry)
        facts = assessment.snapshot.facts
        # The counters move all the time, and are saved on the slow beat.
        memory = replace(assessment.memory, revision=None, lost_upcalls=None)
        kept = memory, facts.node.value, facts.api_service.value, facts.canary_pod.value, dead_tunnels(facts.tunnels)
        before, self._worth_saving = self._worth_saving, kept
        if self.incidents.note(assessment) or self._worth_saving != before:
            self._unsaved.set()
        self._on_assessment(assessment)
        return assessment

    async def _keep_saved(self) -> None:
        saving: asyncio.Future[None] | None = None
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(SAVE_AT_LEAST_EVERY):
                        await self._unsaved.wait()
                self._unsaved.clear()
                saving = asyncio.ensure_future(asyncio.to_thread(self._saving()))
                await asyncio.shield(saving)
                await asyncio.sleep(SAVE_AT_MOST_EVERY)
        finally:
            if saving:
                await saving  # two writers must not share the one partial file
            self._saving()()

    def _saving(self) -> Callable[[], None]:
        """A job for a thread. The state comes first, as the disk may have room for only one."""
        state, save_incidents = self._state(), self.incidents.saving()
        return lambda: save_incidents(self._state_file.save_if_ours(state))

    def _state(self) -> State:
        board, memory = self._observer.board, self._observer.memory
        last_known = board.node.fact(), board.api_service.fact(), board.canary_pod.fact()
        return State(
            FORMAT, self.settings.node_name, time.time(), memory, *last_known, dead_tunnels(board.tunnels.fact())
        )


def _log_change(entry: HistoryEntry) -> None:
    level = logging.WARNING if entry.change == "appeared" and entry.severity != "info" else logging.INFO
    log.log(level, "%s", describe_change(entry))
