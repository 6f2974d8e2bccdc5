"""Telling lasting loss from a lone lost packet, and from the moment at which an outage begins or ends."""

from collections import deque
from collections.abc import Collection

from nodeagent.model.facts import Loss

# An outage of any length spoils only the two runs at its ends.
RUNS_TO_LAST = 3
LEAST_LOST = 5  # in those runs together
# Loss that has lasted holds more easily than it began, so that its finding is steady.
CLEAN_RUNS_TO_END = 3
SILENT_RUNS_TO_END = 5  # a throttled link passes nothing for a while, whenever its queue is full


class LossMeter:
    """Of one path."""

    def __init__(self) -> None:
        self._runs: deque[Loss] = deque(maxlen=RUNS_TO_LAST)  # that lost something
        self._clean_runs = self._silent_runs = 0
        self._lasts = False

    def note(self, sent: int, lost: int) -> None:
        self._clean_runs = 0 if lost else self._clean_runs + 1
        self._silent_runs = self._silent_runs + 1 if lost == sent else 0
        self._lasts &= self._clean_runs < CLEAN_RUNS_TO_END and self._silent_runs < SILENT_RUNS_TO_END
        if not self._lasts and not 0 < lost < sent:
            self._runs.clear()
        elif lost:
            self._runs.append(Loss(sent, lost))
            self._lasts |= len(self._runs) == RUNS_TO_LAST and total(self._runs).lost >= LEAST_LOST

    @property
    def is_undecided(self) -> bool:
        """A run or two more will tell whether loss has begun, or has ended."""
        return self._clean_runs > 0 if self._lasts else 0 < len(self._runs) < RUNS_TO_LAST

    @property
    def is_followed(self) -> bool:
        return self._lasts or self.is_undecided

    @property
    def loss(self) -> Loss | None:
        return total(self._runs) if self._lasts else None


def total(runs: Collection[Loss]) -> Loss:
    return Loss(sum(run.sent for run in runs), sum(run.lost for run in runs))
