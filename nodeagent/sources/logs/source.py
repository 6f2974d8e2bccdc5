"""Keeps one program's log on the board."""

import asyncio
import logging
import time
from contextlib import suppress

from nodeagent.logs.writers import OVN_DATABASE, OVNKUBE
from nodeagent.model.facts import VSWITCHD, Log
from nodeagent.settings import Settings, free_bytes
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board, Slot
from nodeagent.sources.logs import journal
from nodeagent.sources.logs.claims import last_claim
from nodeagent.sources.logs.digests import Digest
from nodeagent.sources.logs.files import ROTATION_GRACE, LogFiles
from nodeagent.sources.logs.places import places
from nodeagent.sources.logs.watcher import Watcher

# For what inotify cannot tell:
WATCHED_PERIOD = 30.0  # that lines have expired, or that the disk is full
BETWEEN_SEARCHES = 60.0  # that a new mount has brought another file
JOURNAL_RETRY = 60.0
FULL_DISK = 1 << 20  # bytes free
TURN = 0.002  # the longest that reading keeps the event loop
LONGEST_LOOK = 0.25  # in a flood, what has been found so far is posted this often

_HOW_TO_READ = "run as root; a container needs the DAC_OVERRIDE capability, and under SELinux the type spc_t"

log = logging.getLogger(__name__)


class LogSource(PollingSource):
    rest = 0.005

    def __init__(
        self, settings: Settings, board: Board, slot: Slot[Log], digest: Digest, *, prompt: bool = True, name: str = ""
    ) -> None:
        """Unless `prompt`, new lines wait for the next interval. `name` tells apart programs that are one writer."""
        super().__init__(settings, board, slot)
        self._slot = slot
        self._digest = digest
        self._prompt = prompt
        self._files = LogFiles(places(name or digest.writer, settings), digest)
        self._error: OSError | None = None
        self._watcher: Watcher | None = None
        self._locate_at = 0.0
        self._journal: asyncio.Task[None] | None = None
        self._try_journal_at = 0.0

    async def run(self) -> None:
        self._locate_at = self._try_journal_at = 0.0
        with suppress(OSError):
            self._watcher = None if self.settings.one_shot else Watcher(self.wake, lambda: self.wake(afresh=True))
        try:
            await super().run()
        finally:
            self._files.close()
            await self._stop_journal()
            await self._stop_watching()

    def wake(self, *, afresh: bool = False) -> None:
        if afresh:
            self._locate_at = 0.0
        super().wake()

    async def look(self) -> None:
        if time.monotonic() >= self._locate_at:
            await self._locate()
        if self._files.tails:
            await self._stop_journal()
            await self._read_files()
        elif not self._follows_journal and time.monotonic() >= self._try_journal_at:
            await self._start_journal()
        self._post()

    async def _locate(self) -> None:
        # Folders first, so that a file cannot appear unheard between the search and the watch.
        has_moved, tails = await self._watch(), list(self._files.tails)
        try:
            self._files.locate()
            self._error = None
        except OSError as error:
            self._error = error
        if has_moved or self._files.tails != tails:
            await self._watch()
        settled = self._watcher and not self._error and (self._files.missing_since is None or self._files.is_gone)
        self.period = WATCHED_PERIOD if settled and self._prompt else min(self.settings.interval, ROTATION_GRACE)
        if settled:
            self._locate_at = time.monotonic() + BETWEEN_SEARCHES

    async def _watch(self) -> bool:
        """Returns whether the watches changed."""
        if self._watcher is None:
            return False
        folders = []
        for place in self._files.places:
            with suppress(OSError):
                folders += place.folders()
        try:
            return self._watcher.watch(folders, [tail.descriptor for tail in self._files.tails if self._prompt])
        except OSError as error:
            log.warning("cannot watch %s's log, so it is read every interval: %s", self._digest.writer, error)
            await self._stop_watching()
            return True

    async def _stop_watching(self) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher:
            await watcher.close()

    async def _read_files(self) -> None:
        started = resumed = time.monotonic()
        for _ in self._files.read():
            now = time.monotonic()
            # The first look reads all of its bounded look-back, since half of it could be taken for health.
            if now - started > LONGEST_LOOK and self._slot.value:
                self.wake()
                return
            if now - resumed > TURN:
                await asyncio.sleep(0)
                resumed = time.monotonic()

    @property
    def _follows_journal(self) -> bool:
        return self._journal is not None and not self._journal.done()

    async def _start_journal(self) -> None:
        self._try_journal_at = time.monotonic() + JOURNAL_RETRY
        writer = self._digest.writer
        entries = journal.Journal(writer, self.settings)
        is_named = writer == VSWITCHD and self.settings.ovs_log is not None
        if is_named or writer in (OVNKUBE, OVN_DATABASE) or not await entries.has_warnings():
            return
        self._digest.clear()
        since = await entries.read(time.time() - self._digest.window, self._digest.read)
        self._journal = asyncio.create_task(entries.follow(since, self._take_from_journal), name=f"{writer} journal")
        self._journal.add_done_callback(lambda _: self.wake())

    def _take_from_journal(self, lines: str) -> None:
        self._digest.read(lines)
        self.wake()

    async def _stop_journal(self) -> None:
        task, self._journal = self._journal, None
        if task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def _post(self) -> None:
        tail = self._files.tails[-1] if self._files.tails else None
        origin = str(tail.path) if tail else journal.ORIGIN
        value = Log(
            origin,
            self._digest.events(),
            self._digest.claim,
            tail.read_since if tail else None,
            self._digest.short_runs(),
            is_disk_full=tail is not None and free_bytes(tail.descriptor) < FULL_DISK,
        )
        if self._follows_journal or (tail and not self._error and not self._files.is_gone):
            self._slot.set(value, valid_for=self.valid_for)
            return
        if tail:
            self._slot.recall(value, 0)
        if error := self._error:
            hint = _HOW_TO_READ if isinstance(error, PermissionError) else None
            self._slot.fail(f"cannot read {error.filename}: {error.strerror}", hint)
        elif tail:
            self._slot.fail(f"{origin} was deleted", f"have {self._digest.writer} reopen its log, or restart it")
        elif self._journal:
            self._slot.fail("journalctl ended", f"it is started again within {JOURNAL_RETRY:.0f} s")
        else:
            option = ", or give --ovs-log" if self._digest.writer == VSWITCHD else ""
            self._slot.mark_absent(
                f"found no log at {self._files.places[0]}",
                f"in a container, mount the host's folder under --host-root{option}",
            )


class ControllerLogSource(LogSource):
    """Also searches the past, once, for the address that OVN gave mp0."""

    reads = ("southbound",)
    _search: asyncio.Task[None] | None = None

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            if search := self._search:
                self._search = None
                search.cancel()

    async def look(self) -> None:
        await super().look()
        if self._search is None and self._files.tails:
            self._search = asyncio.create_task(self._find_claim(), name="search for mp0's claim")
        # The southbound database is the better source, so a one-shot that has it does not wait for this one.
        while self.settings.one_shot and self._search and not self._search.done() and not self.board.southbound.value:
            await asyncio.wait([self._search], timeout=0.02)

    async def _find_claim(self) -> None:
        if self._digest.claim is None:
            found = await last_claim(self._files.tails[-1].path, self._digest.management_port)
            self._digest.claim = self._digest.claim or found
            self._post()
