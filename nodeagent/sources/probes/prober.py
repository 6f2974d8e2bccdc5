"""What all probes share: the pacing, the retry, the counting and the posting."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from nodeagent.model.facts import Probe, ProbeCount, Vantage
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board, Slot

T = TypeVar("T")


class ProbeKind(NamedTuple):
    name: str  # the value of the metrics' `probe` label
    vantage: Vantage
    attempt: Callable[[str, float], Awaitable[Probe]]  # of a target, and the seconds that it may take


class NotYet(Exception):
    """Another source has yet to name the targets. Its slot wakes this one."""


class NoTarget(Exception):
    """This node has nothing of the kind to probe. The message says so."""


class CannotProbe(Exception):
    """The arguments are the problem, and optionally how to solve it."""


async def together(steps: Iterable[Awaitable[T]]) -> list[T]:
    """As `asyncio.gather`. On most nodes there is only one, and a task for it would cost as much as its probe."""
    listed = list(steps)
    return await asyncio.gather(*listed) if len(listed) > 1 else [await step for step in listed]


async def confirm(
    first: T, is_unconfirmed: Callable[[T], object], retry: Callable[[T], Awaitable[T]], retries: int = 1
) -> T:
    """The one way to confirm a failure: the result of the retry takes its place."""
    result = first
    for _ in range(retries):
        if not is_unconfirmed(result):
            break
        result = await retry(result)
    return result


class Prober(PollingSource, Generic[T]):
    """Calls `measure` on each beat and when woken, and posts what it returns."""

    restartable = True

    def __init__(self, settings: Settings, board: Board, slot: Slot[T]) -> None:
        super().__init__(settings, board, slot)
        self._slot = slot

    @abstractmethod
    async def measure(self) -> T:
        """Choose the targets and probe them. It may raise NotYet, NoTarget or CannotProbe."""

    async def look(self) -> None:
        try:
            result = await self.measure()
        except NotYet:
            pass
        except NoTarget as why:
            self._slot.mark_absent(str(why))
        except CannotProbe as why:
            self._slot.fail(*why.args)
        else:
            self._slot.set(result, valid_for=self.valid_for)

    async def once(self, kind: ProbeKind, target: str, timeout: float | None = None) -> Probe:
        probe = await kind.attempt(target, timeout or self.settings.probe_timeout)
        self.count(kind.name, 1, int(not probe.ok))
        return replace(probe, vantage=kind.vantage)

    async def each(self, kind: ProbeKind, targets: Iterable[str]) -> tuple[Probe, ...]:
        """All at once. A failure counts only if the retry fails too."""

        async def probe(target: str) -> Probe:
            return await confirm(await self.once(kind, target), lambda p: not p.ok, lambda _: self.once(kind, target))

        return tuple(await together(map(probe, targets)))

    def count(self, name: str, attempts: int, failures: int) -> None:
        """For attempts that `once` did not make, such as the canary's."""
        counts = self.board.probe_counts.value or {}
        before = counts.get(name, ProbeCount())
        after = ProbeCount(before.attempts + attempts, before.failures + failures)
        self.board.probe_counts.set({**counts, name: after}, valid_for=None)
