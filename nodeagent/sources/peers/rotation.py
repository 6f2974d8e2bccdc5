"""Which peers to ask, so that all are asked in time and the number of packets never grows with the cluster."""

import random
from collections.abc import Sequence

from nodeagent.model.facts import PeerProbe
from nodeagent.sources.probes.loss import LossMeter

IN_A_ROUND = 2
MAX_SUSPECTS = 3
WITNESSES = 2
WHEN_ONE_FAILS = 9
# In a large cluster, a node that is off would otherwise end up being pinged by every other.
ROUNDS_OF_SUSPICION = 60


class Suspect:
    """A peer that did not answer every ping when it was last asked."""

    def __init__(self) -> None:
        self.meter = LossMeter()
        self.last: PeerProbe | None = None
        self.rounds_left = ROUNDS_OF_SUSPICION


class Rotation:
    """Of one address family."""

    def __init__(self) -> None:
        self.suspects: dict[str, Suspect] = {}
        self.pinned: list[str] = []  # all lost packets, and only the same peers can show that it lasts
        self._witnesses: list[str] = []  # the last that were sound
        self._position = random.randrange(1 << 30)  # so that the nodes do not all ask the same peer

    def next_round(self, names: Sequence[str]) -> list[str]:
        """The suspects, and the peers whose turn it is."""
        if pinned := [name for name in self.pinned if name in names]:
            return pinned
        self._position += IN_A_ROUND
        due = [names[(self._position + step) % len(names)] for step in range(min(IN_A_ROUND, len(names)))]
        for name, suspect in list(self.suspects.items()):
            suspect.rounds_left = ROUNDS_OF_SUSPICION if name in due else suspect.rounds_left - 1
            if suspect.rounds_left <= 0 or name not in names:
                del self.suspects[name]
        if len(names) > WHEN_ONE_FAILS:
            self.suspects = dict(list(self.suspects.items())[:MAX_SUSPECTS])
        return list(dict.fromkeys((*self.suspects, *due)))

    def widened(self, asked: Sequence[str], names: Sequence[str]) -> list[str]:
        """With others to compare with: those last found sound, and some at random, as like names fail together."""
        witnesses = (name for name in self._witnesses if name in names)
        drawn = random.sample(names, min(len(names), WHEN_ONE_FAILS))
        return list(dict.fromkeys((*asked, *witnesses, *drawn)))[:WHEN_ONE_FAILS]

    def acquit(self, name: str) -> None:
        self.suspects.pop(name, None)
        self.pinned = []
        self._witnesses = list(dict.fromkeys((name, *self._witnesses)))[:WITNESSES]

    def forget(self) -> None:
        self.suspects, self.pinned = {}, []
