"""What must hold. Deadlines are generous: on a busy machine the agent may be late, and that is no hang."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from threading import Event
from typing import Any, Self

from lab.errors import LabError
from lab.soak.subject import Subject, Vitals
from lab.waiting import wait_until

DEADLINE = 150.0  # to name a trouble, and to recover: well past the agent's longest wait between two tries
# Idle connections to the API come and go, and the pool of worker threads fills up slowly.
SPARE_DESCRIPTORS, SPARE_TASKS, SPARE_THREADS = 4, 2, 4
# The allocator keeps what the first meeting with each disturbance took. After that there is no excuse.
# At the peak it also holds the 8 MB of the largest Pod, while it decodes that.
GROWTH_MIB, LATER_GROWTH_MIB, PEAK_MIB = 10.0, 2.0, 24.0
_SIGNS_OF_A_BUG = ("Traceback", "never retrieved", "never awaited", "Task was destroyed")


class Watchdog:
    """Checks twice a second, whatever the round is doing, that each agent lives, answers and keeps its state."""

    def __init__(self, subjects: tuple[Subject, ...]) -> None:
        self.checks = 0
        self.slowest_answer = 0.0
        self._subjects = subjects
        self._last_stored: dict[Subject, list[Any]] = {subject: [] for subject in subjects}
        self._ended = Event()
        self._thread = ThreadPoolExecutor(max_workers=1)

    def __enter__(self) -> Self:
        self._watching = self._thread.submit(self._watch)
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.shutdown()
        self._watching.result()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        def holds() -> object:
            if self._watching.done():
                self._watching.result()
            return condition()

        wait_until(holds, what, DEADLINE, interval=0.2)

    def _watch(self) -> None:
        while not self._ended.wait(0.5):
            for subject in self._subjects:
                if subject.lock.acquire(blocking=False):
                    try:
                        self._check(subject)
                    finally:
                        subject.lock.release()

    def _check(self, subject: Subject) -> None:
        _check_no_crash(subject)
        asked = time.monotonic()
        try:
            wait_until(lambda: subject.agent.get("/healthz").status == 200, "/healthz to answer 200", interval=0.5)
        except (OSError, HTTPException, LabError) as error:
            _check_no_crash(subject)
            raise LabError(f"The {subject.name} agent hangs: {error}") from None
        self.slowest_answer = max(self.slowest_answer, time.monotonic() - asked)
        stored = subject.stored_history()
        if not all(is_kept(entry, stored) for entry in self._last_stored[subject]):
            raise LabError(f"The {subject.name} agent's stored history went back.")
        self._last_stored[subject] = stored[-1:]
        self.checks += 1


def is_kept(entry: Any, history: list[Any]) -> bool:
    """As it is, or folded into a repeat."""
    kind = entry["reason"], entry["change"]
    repeats = (other.get("count", 1) for other in history if (other["reason"], other["change"]) == kind)
    return entry in history or max(repeats, default=0) > entry.get("count", 1)


def _check_no_crash(subject: Subject) -> None:
    if (status := subject.agent.process.poll()) is not None:
        raise LabError(f"The {subject.name} agent ended with status {status}.")
    if any(sign in subject.agent.output for sign in _SIGNS_OF_A_BUG):
        raise LabError(f"The {subject.name} agent logged an internal error.")


def is_all_clear(subject: Subject) -> bool:
    verdict = subject.verdict()
    return verdict.status == "ok" and not verdict.unknown_checks


def is_saved(subject: Subject) -> bool:
    return subject.stored_history()[-1:] == subject.history()[-1:]


class Flatness:
    def __init__(self, subject: Subject, watchdog: Watchdog) -> None:
        self._subject = subject
        self._watchdog = watchdog
        samples = [self._sample_later() for _ in range(10)]
        self.first = self.latest = Vitals(*map(min, zip(*samples, strict=True)))
        self.warm: Vitals | None = None  # once every disturbance has had a turn

    def check(self) -> None:
        """Call it at rest. A look in progress holds more than an idle agent, so the figures may take time to fall."""
        try:
            self._watchdog.wait_until(self._is_back, "memory, descriptors, tasks and threads to fall")
        except LabError as error:
            raise LabError(f"{error} At first: {self.first}. When warm: {self.warm}. Now: {self.latest}.") from None
        before, peak = self.first.resident_mib, self.latest.peak_mib
        if peak > before + PEAK_MIB:
            raise LabError(f"Memory rose from {before:.1f} to a peak of {peak:.1f} MiB, by over {PEAK_MIB:g}.")

    def _sample_later(self) -> Vitals:
        time.sleep(0.2)
        return self._subject.vitals()

    def _is_back(self) -> bool:
        first, now = self.first, self._subject.vitals()
        self.latest = now
        return (
            now.resident_mib <= first.resident_mib + GROWTH_MIB
            and (self.warm is None or now.resident_mib <= self.warm.resident_mib + LATER_GROWTH_MIB)
            and now.descriptors <= first.descriptors + SPARE_DESCRIPTORS
            and now.tasks <= first.tasks + SPARE_TASKS
            and now.threads <= first.threads + SPARE_THREADS
        )
