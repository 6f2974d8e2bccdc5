"""Follows the cluster's revision, to notice when it goes back."""

from nodeagent.sources.board import Slot
from nodeagent.sources.kubernetes.mirror import VALID_FOR
from nodeagent.sources.kubernetes.pacing import Coalescer

# A kind of object that is kept in an etcd of its own counts its revisions apart. One so far ahead may be such.
MAX_LEAD = 10_000


class Revision:
    """Only a consistent read can lower it: that is never behind anything which was seen before it was sent."""

    def __init__(self, slot: Slot[int]) -> None:
        self.highest = 0
        self._slot = slot
        self._ceiling = 0
        self._poster = Coalescer(self._post_rise, rest=1.0)

    def saw(self, text: str) -> None:
        """Take a revision from any answer, however late or stale."""
        if self.highest < _number(text) <= self._ceiling:
            self.highest = _number(text)
            self._poster.ask()

    def confirm(self, text: str, highest_when_asked: int) -> bool:
        """Take the revision of a consistent read. Returns whether the cluster went back."""
        if not (revision := _number(text)):
            self._slot.fail("the API gave no revision that can be compared", "Let the agent list its own Node.")
            return False
        fell = revision < highest_when_asked
        self.highest = revision if fell else max(revision, self.highest)
        # After a fall, the watches that are still open speak of the lost future.
        self._ceiling = 0 if fell else revision + MAX_LEAD
        self._slot.set(self.highest, valid_for=VALID_FOR)
        return fell

    def _post_rise(self) -> None:
        if self._slot.problem is None:
            self._slot.set(self.highest, valid_for=VALID_FOR)


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else 0
