"""Which peers to ask, so that all are asked in time and the number of packets never grows with the cluster."""

import random
from collections.abc import Sequence

from msgspec.structs import replace

from nodeagent.model.facts import PeerProbe
from nodeagent.sources.probes.loss import LossMeter
from nodeagent.sources.probes.ping import SMALL, Volley

IN_A_ROUND = 2
MAX_SUSPECTS = 3
SOUND_TO_COMPARE = 2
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
        self._last_sound: list[str] = []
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
        sound = (name for name in self._last_sound if name in names)
        drawn = random.sample(names, min(len(names), WHEN_ONE_FAILS))
        return list(dict.fromkeys((*asked, *sound, *drawn)))[:WHEN_ONE_FAILS]

    @property
    def follows_loss(self) -> bool:
        return any(suspect.meter.is_followed for suspect in self.suspects.values())

    @property
    def is_undecided(self) -> bool:
        """The next round should follow at once."""
        return any(suspect.meter.is_undecided for suspect in self.suspects.values())

    def last(self, name: str) -> PeerProbe | None:
        return self.suspects[name].last if name in self.suspects else None

    def as_before(self, probe: PeerProbe, sent: Volley) -> PeerProbe | None:
        """The result of a short volley that shows nothing new: all is well, or a known fault is unchanged."""
        if not sent.lost:
            self._mark_sound(probe.peer)
            return probe
        before = self.last(probe.peer)
        is_still_silent = before and not before.answers and sent.is_silent
        is_still_narrow = before and before.largest and all(sent.of_size(SMALL)) and not any(sent.of_size(sent.mtu))
        return before if is_still_silent or is_still_narrow else None

    def note(self, probe: PeerProbe, sent: Volley) -> PeerProbe:
        """Takes a long volley, and returns its probe with any loss that has lasted."""
        suspect = self.suspects.setdefault(probe.peer, Suspect())
        # Packets that are too large for the path are not counted as lost.
        answers = sent.of_size(SMALL) if probe.largest else [answered for _, answered in sent.echoes]
        suspect.meter.note(len(answers), answers.count(False))
        suspect.last = replace(probe, loss=suspect.meter.loss)
        if not sent.lost and not suspect.meter.loss:
            self._mark_sound(probe.peer)
        return suspect.last

    def _mark_sound(self, name: str) -> None:
        self.suspects.pop(name, None)
        self.pinned = []
        self._last_sound = list(dict.fromkeys((name, *self._last_sound)))[:SOUND_TO_COMPARE]

    def forget(self) -> None:
        self.suspects, self.pinned = {}, []
