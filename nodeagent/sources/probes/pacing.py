"""Rules of pacing that are too small for a file of their own. They read no clock."""

from nodeagent.canary.protocol import PROBE_AT_MOST_EVERY


class Rests:
    """For each kind of work, when it may be done again."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._ends: dict[str, float] = {}

    def begin(self, work: str, now: float, intervals: float) -> None:
        # Half an interval short, so that a beat which comes a little early is not missed.
        self._ends[work] = now + (intervals - 0.5) * self._interval

    def end(self, work: str) -> None:
        self._ends.pop(work, None)

    def is_over(self, work: str, now: float) -> bool:
        return now >= self._ends.get(work, now)

    def take_turn(self, work: str, now: float, intervals: float) -> bool:
        """Whether the work is due. If so, its next rest begins."""
        if is_due := self.is_over(work, now):
            self.begin(work, now, intervals)
        return is_due


class CanaryRounds:
    """The canary gives all callers within a second the same round, and a failure needs two rounds."""

    def __init__(self) -> None:
        self.next_at = 0.0  # when a call should get a new round
        self._last: int | None = None

    def is_new(self, number: int, asked_at: float, now: float) -> bool:
        is_new, self._last = number != self._last, number
        if is_new:
            self.next_at = asked_at + PROBE_AT_MOST_EVERY + 0.02
        elif now >= self.next_at:  # another caller began it, at a time that is not known
            self.next_at = now + PROBE_AT_MOST_EVERY / 2
        return is_new
