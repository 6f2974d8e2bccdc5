"""Telling lasting loss from a lone lost packet, and from the moment at which an outage begins or ends."""

from collections import deque

from nodeagent.model.facts import Loss

# An outage of any length spoils only the two runs at its ends.
RUNS_TO_LAST = 3
LEAST_LOST_IN_A_RUN = 2
SILENT_RUNS_TO_END = 4  # a throttled link passes nothing for a while, whenever its queue is full


class LossMeter:
    """Of one path."""

    def __init__(self) -> None:
        self._runs: deque[Loss] = deque(maxlen=RUNS_TO_LAST)
        self._silent_runs = 0

    def note(self, sent: int, lost: int) -> None:
        self._silent_runs = self._silent_runs + 1 if lost == sent else 0
        # Loss that has lasted holds more easily than it began, so that its finding is steady.
        holds = self.loss and lost and self._silent_runs <= SILENT_RUNS_TO_END
        if holds or LEAST_LOST_IN_A_RUN <= lost < sent:
            self._runs.append(Loss(sent, lost))
        else:
            self._runs.clear()

    @property
    def is_undecided(self) -> bool:
        return 0 < len(self._runs) < RUNS_TO_LAST

    @property
    def loss(self) -> Loss | None:
        if len(self._runs) < RUNS_TO_LAST:
            return None
        return Loss(sum(run.sent for run in self._runs), sum(run.lost for run in self._runs))
