"""Keeps a connection to one daemon, and tells whether it answers, is frozen or is dead."""

import asyncio
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from nodeagent.model.facts import Daemon
from nodeagent.own_troubles import Stopwatch
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board, Slot
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.rpc import Closed, Connection, Nonsense, Refused

PATIENCE = 1.5  # probe timeouts
FIRST_RETRY = 0.1
FROZEN_PERIOD = 1.0
# A dying daemon can still accept a connection, so one that closes at once proves nothing yet.
CONNECTION_ATTEMPTS = 3
FORBIDDEN_HINT = "Run as root with CAP_DAC_OVERRIDE, or in the group that owns the socket."


class _Dead(Exception):
    pass


class _Absent(Exception):
    pass


class DaemonSource(PollingSource):
    name: ClassVar[str]
    place: ClassVar[sockets.Place]
    rest = 0.05

    def __init__(self, settings: Settings, board: Board, liveness: Slot[Any], *contents: Slot[Any]) -> None:
        """`contents` are what the daemon tells of other things. They are out of date when it does not answer."""
        super().__init__(settings, board, liveness, *contents)
        self.beat = settings.interval  # the period while all is well
        self._liveness = liveness
        self.connection: Connection | None = None
        self._conversation: asyncio.Task[None] | None = None
        self._silence: Stopwatch | None = None  # since the oldest question that has no answer
        self._seen = False
        self._retry = FIRST_RETRY

    @abstractmethod
    async def converse(self, connection: Connection) -> None:
        """Ask at least one thing, and post the answers. It may wait for as long as the daemon is frozen."""

    def describe(self, trouble: Daemon) -> Daemon:
        """As the type that the liveness slot holds."""
        return trouble

    @property
    def valid_for(self) -> float:
        return 2 * self.beat + self.deadline

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._hang_up()

    async def look(self) -> None:
        self.period = self.beat
        try:
            silent_for = await self._ask()
        except _Absent as why:
            for slot in self.slots:
                slot.mark_absent(str(why), f"If it is elsewhere, give {self.place.option}.")
        except _Dead as why:
            self._post_trouble(Daemon("dead", str(why)), f"{self.name} is not running")
            self.period = min(self._retry, self.beat)
            self._retry = 2 * self.period
        except PermissionError as error:
            self._fail(f"no permission to reach {self.name} at {error.filename}", FORBIDDEN_HINT)
        except OSError as error:
            self._fail(f"cannot reach {self.name} at {error.filename}: {error.strerror or error.args[0]}")
        except Closed:
            self._fail(f"{self.name} closes each connection")
        except Nonsense as error:
            self._fail(f"{self.name} sent what cannot be read: {error}")
        except Refused as error:
            self._fail(f"{self.name} answered with an error: {error}")
        else:
            self._retry = FIRST_RETRY
            if silent_for is not None:
                self._post_trouble(Daemon("frozen", silent_for=round(silent_for, 1)), f"{self.name} does not answer")
                self.period = min(FROZEN_PERIOD, self.beat)
            return
        self._hang_up()

    async def _ask(self) -> float | None:
        """None if it answered, else for how long it has been silent."""
        for _ in range(CONNECTION_ATTEMPTS - 1):
            try:
                return await self._ask_once()
            except Closed:
                self._hang_up()
                await asyncio.sleep(self.rest)
        return await self._ask_once()

    async def _ask_once(self) -> float | None:
        if self._conversation and self._conversation.done():
            self._conclude(self._conversation)
        patience = PATIENCE * self.settings.probe_timeout
        silence = self._silence = self._silence or Stopwatch(patience)
        try:
            self.connection = self.connection or self._connect()
        except BlockingIOError:  # it has stopped accepting, and earlier callers fill its queue
            return silence.attentive
        # The conversation outlives this look, so that a late answer counts at once and nothing is asked twice.
        if self._conversation is None:
            self._conversation = asyncio.create_task(self.converse(self.connection), name=self.name)
        while not (await asyncio.wait([self._conversation], timeout=max(patience - silence.attentive, self.rest)))[0]:
            if silence.has_expired:
                silence.require_fair()
                return silence.attentive
        self._conclude(self._conversation)
        return None

    def _conclude(self, conversation: asyncio.Task[None]) -> None:
        self._forget_the_question()
        conversation.result()
        if self.connection and self.connection.ended:
            self.wake()

    def _notice_the_end(self) -> None:
        """A conversation that is under way meets it by itself."""
        if self._conversation is None or self._conversation.done():
            self.wake()

    def _forget_the_question(self) -> None:
        if self._silence:
            self._silence.stop()
        self._conversation = self._silence = None

    def _connect(self) -> Connection:
        folders = self.place.folders(self.settings)
        obstacle: OSError | None = None
        abandoned: Path | None = None
        for folder in folders:
            path = folder
            try:
                for path in sockets.find(folder, self.place.name):
                    self._seen = True
                    try:
                        return Connection(path, self._notice_the_end)
                    except (ConnectionRefusedError, FileNotFoundError):
                        abandoned = abandoned or path
            except OSError as error:
                error.filename = path
                obstacle = obstacle or error
        if obstacle:
            raise obstacle
        if abandoned:
            raise _Dead(f"nothing listens on {abandoned}")
        if self._seen:
            raise _Dead("its socket is gone")
        for folder in folders:
            if sockets.find(folder, self.place.siblings):
                raise _Dead(f"it has no socket in {folder}")
        raise _Absent(
            f"{self.name} has no socket in {folders[0]}" + (" or the other usual places" * (len(folders) > 1))
        )

    def _hang_up(self) -> None:
        if self._conversation and not self._conversation.cancel() and not self._conversation.cancelled():
            self._conversation.exception()  # of no interest now, but asyncio logs one that nobody took
        if self.connection:
            self.connection.close()
        self.connection = None
        self._forget_the_question()

    def _post_trouble(self, daemon: Daemon, problem: str) -> None:
        self._liveness.set(self.describe(daemon), valid_for=self.valid_for)
        for slot in self.slots[1:]:
            slot.fail(problem)

    def _fail(self, problem: str, hint: str | None = None) -> None:
        for slot in self.slots:
            slot.fail(problem, hint)
