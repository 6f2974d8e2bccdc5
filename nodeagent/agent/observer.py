"""Runs the sources, and turns what they have posted into an assessment."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from msgspec.structs import astuple, replace

from nodeagent.agent.clock import Clock
from nodeagent.agent.identity import may_send
from nodeagent.agent.sources import all_sources, keep_running
from nodeagent.agent.state import State
from nodeagent.diagnosis.assess import assess
from nodeagent.model.facts import Facts
from nodeagent.model.snapshot import Assessment, Memory, Snapshot, Thresholds
from nodeagent.own_troubles import NO_DESCRIPTORS, NO_DESCRIPTORS_HINT, Stopwatch, lacks_descriptors
from nodeagent.settings import Settings
from nodeagent.sources.base import Source, until
from nodeagent.sources.board import Board

_GRACE_FOR_SLOW_SOURCES = 0.15  # they are quick while all is well


class Observer:
    def __init__(self, settings: Settings, stored: State | None) -> None:
        """Raises InputError for an option that a source cannot use."""
        self.settings = settings
        self.board = Board()
        self.memory = stored.resumed_memory(settings.log_window) if stored else Memory()
        if stored and stored.node.value:
            self.board.node.recall(stored.node.value, stored.node.age + stored.age)
        if stored and stored.api_service.value:
            self.board.api_service.recall(stored.api_service.value, stored.api_service.age + stored.age)
        if stored and stored.canary_pod.value:
            self.board.canary_pod.recall(stored.canary_pod.value, stored.canary_pod.age + stored.age)
        self.sources = all_sources(settings, self.board)
        self.in_cluster = may_send(settings)
        # A dark address takes a probe and its retry.
        self.patience = 2 * settings.probe_timeout + 0.8
        self._clock = Clock()
        self._lacked_descriptors = False
        self._rereading_until = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task], timeout=1)

    async def _run(self) -> None:
        while not self.in_cluster:
            await asyncio.sleep(self.settings.interval)
            self.in_cluster = may_send(self.settings)
        async with asyncio.TaskGroup() as tasks:
            for source in self.sources:
                tasks.create_task(keep_running(source), name=type(source).__name__)

    async def settle(self, timeout: float) -> None:
        """Wait until the sources have had their say, or for as long as a report can wait."""
        awaited = [source for source in self.sources if source.holds_up_reports or self.settings.one_shot]
        if not self.in_cluster:
            return
        stopwatch = Stopwatch(timeout)  # the probes make up for the agent's own lateness, so this wait must too
        try:
            await until(lambda: all(map(_is_done, awaited)) or stopwatch.has_expired, 2 * timeout)
        finally:
            stopwatch.stop()
        if all(map(_is_done, awaited)):
            await until(lambda: all(map(_is_done, self.sources)), _GRACE_FOR_SLOW_SOURCES)

    async def read_again(self, facts: Collection[str]) -> None:
        slots = {self.board.slots[name] for name in facts}
        sources = [source for source in self.sources if slots.intersection(source.slots)]
        for source in sources:
            source.wake(afresh=True)
        await until(lambda: all(map(_is_done, sources)), self.patience)

    def assess(self) -> Assessment:
        settings, now = self.settings, self._clock.read()
        snapshot = Snapshot(
            node_name=settings.node_name,
            time=now,
            facts=self._facts(),
            thresholds=Thresholds(settings.log_window, settings.pod_grace),
            memory=self.memory,
            name_origin=settings.name_origin,
            cluster_clock_offset=round(self.board.cluster_time() - now, 3),
            in_cluster=self.in_cluster,
            booted_at=round(now - time.clock_gettime(time.CLOCK_BOOTTIME)),
            clock_steps=tuple(self._clock.steps),
            watched_for=self._clock.watched_for,
            kernel_release=os.uname().release,
        )
        assessment = assess(snapshot)
        self.memory = assessment.memory
        return assessment

    def _facts(self) -> Facts:
        """Without descriptors a file or socket can seem to be gone, so no fact counts until it has been read again."""
        facts, now = self.board.facts(), time.monotonic()
        lacked, self._lacked_descriptors = self._lacked_descriptors, lacks_descriptors()
        if lacked and not self._lacked_descriptors:
            self._rereading_until = now + self.patience
            for source in self.sources:
                source.wake(afresh=True)
        if self._lacked_descriptors or (now < self._rereading_until and not all(map(_is_done, self.sources))):
            unread = (
                replace(f, problem=NO_DESCRIPTORS, hint=NO_DESCRIPTORS_HINT, absent=False) for f in astuple(facts)
            )
            return Facts(*unread)
        self._rereading_until = 0.0
        return facts


def _is_done(source: Source) -> bool:
    return not source.busy and all(slot.settled for slot in source.slots)
