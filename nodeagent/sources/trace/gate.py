"""How much of each daemon's main thread traces may take. All traces of a process pass through one gate.

A daemon does not stop work on a request when its caller gives up, so nothing here relies on a timeout.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

Party = Literal["probes", "callers"]


class Allowance(NamedTuple):
    burst: float  # seconds
    share: float  # of the time that passes


# Each party has its own, so that neither can starve the other. Together they allow 1.4 s in any minute, which leaves
# room below 3% for the request that overdraws, and for the agent's other sources.
ALLOWANCES: dict[Party, Allowance] = {"probes": Allowance(0.3, 0.009), "callers": Allowance(0.2, 0.006)}
# After a request that took longer, the daemon gets no other until it has had this share of the time, or less.
SLOW, SHARE_AFTER_A_SLOW_ONE = 0.25, 0.005


class TooManyTraces(Exception):
    def __init__(self, wait: float) -> None:
        self.wait = wait  # seconds


class Account:
    """One daemon's."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.request: asyncio.Task[object] | None = None  # the last, which may have outlived its caller
        self._clock = clock
        self._repaid_at = dict.fromkeys(ALLOWANCES, clock())
        self._rests_until = clock()

    @property
    def is_awaited(self) -> bool:
        return self.request is not None and not self.request.done()

    @property
    def rest(self) -> float:
        """Seconds left of the rest after a slow request."""
        return max(0.0, self._rests_until - self._clock())

    def wait(self, party: Party, *, keeping: float = 0.0) -> float:
        """Seconds until the party may ask, and still keep this part of its burst."""
        burst, share = ALLOWANCES[party]
        return max(self.rest, self._repaid_at[party] - (1 - keeping) * burst / share - self._clock())

    def charge(self, party: Party, seconds: float) -> None:
        now = self._clock()
        self._repaid_at[party] = max(now, self._repaid_at[party]) + seconds / ALLOWANCES[party].share
        if seconds > SLOW:
            self._rests_until = now + seconds / SHARE_AFTER_A_SLOW_ONE


class Gate:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.one_at_a_time = asyncio.Lock()
        self._clock = clock
        self._accounts: dict[str, Account] = {}

    def account(self, daemon: str) -> Account:
        return self._accounts.setdefault(daemon, Account(self._clock))

    def admit(self, party: Party, daemons: Iterable[str], *, keeping: float = 0.0) -> None:
        """Raises TooManyTraces."""
        if wait := max(self.account(daemon).wait(party, keeping=keeping) for daemon in daemons):
            raise TooManyTraces(wait)
