"""Telling lasting loss from a lone lost packet, and from the moment at which an outage begins or ends."""

from collections import deque

from nodeagent.model.facts import Loss

# An outage of any length spoils only the two runs at its ends.
RUNS_TO_LAST = 3
LEAST_LOST_IN_A_RUN = 2


class LossMeter:
    """Of one path."""

    def __init__(self) -> None:
        self._runs: deque[Loss] = deque(maxlen=RUNS_TO_LAST)

    def note(self, sent: int, lost: int) -> None:
        # Once it has lasted, only a run that loses nothing or everything ends it, so that the finding holds steady.
        if (1 if self.loss else LEAST_LOST_IN_A_RUN) <= lost < sent:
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
