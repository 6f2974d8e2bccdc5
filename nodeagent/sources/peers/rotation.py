"""Which peers to ask, so that all are asked in time and the number of packets never grows with the cluster."""

import random
from collections.abc import Sequence

from msgspec.structs import replace

from nodeagent.checks.peers import is_between, is_down
from nodeagent.model.facts import PeerProbe
from nodeagent.sources.peers.sending import Sent
from nodeagent.sources.peers.word import Inquiry
from nodeagent.sources.probes.loss import LossMeter
from nodeagent.sources.probes.ping import SMALL

IN_A_ROUND = 2
MAX_SUSPECTS = 3
SOUND_TO_COMPARE = 2
WHEN_ONE_FAILS = 9
# In a large cluster, a node that is off would otherwise end up being pinged by every other.
ROUNDS_OF_SUSPICION = 60


class Suspect:
    """A peer that did not answer everything when it was last asked."""

    def __init__(self) -> None:
        self.pings, self.connections = LossMeter(), LossMeter()
        self.inquiry: Inquiry | None = None
        self.last: PeerProbe | None = None
        self.rounds_left = ROUNDS_OF_SUSPICION

    @property
    def may_mark_us(self) -> bool:
        """Such a one is kept, so that a split's finding neither comes and goes nor hides behind nodes that are off."""
        return self.last is not None and is_down(self.last) and (self.last.word is None or is_between(self.last))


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
            suspect.rounds_left = ROUNDS_OF_SUSPICION if name in due or suspect.may_mark_us else suspect.rounds_left - 1
            if suspect.rounds_left <= 0 or name not in names:
                del self.suspects[name]
        if len(names) > WHEN_ONE_FAILS:
            self.suspects = dict(sorted(self.suspects.items(), key=lambda each: not each[1].may_mark_us)[:MAX_SUSPECTS])
        return list(dict.fromkeys((*self.suspects, *due)))

    def widened(self, asked: Sequence[str], names: Sequence[str]) -> list[str]:
        """With others to compare with: those last found sound, and some at random, as like names fail together."""
        sound = (name for name in self._last_sound if name in names)
        drawn = random.sample(names, min(len(names), WHEN_ONE_FAILS))
        return list(dict.fromkeys((*asked, *sound, *drawn)))[:WHEN_ONE_FAILS]

    @property
    def follows_loss(self) -> bool:
        return any(each.pings.is_followed or each.connections.is_followed for each in self.suspects.values())

    @property
    def is_undecided(self) -> bool:
        """The next round should follow at once."""
        return any(each.pings.is_undecided or each.connections.is_undecided for each in self.suspects.values())

    def last(self, name: str) -> PeerProbe | None:
        return self.suspects[name].last if name in self.suspects else None

    def as_before(self, sent: Sent) -> PeerProbe | None:
        """The result of a short volley that shows nothing new: all is well, or a known fault is unchanged."""
        probe, pings, connections = sent
        if sent.is_sound:
            self._mark_sound(probe.peer)
            return probe
        before = self.last(probe.peer)
        if before is None or (connections.answered and connections.lost) or probe.drops_tcp != before.drops_tcp:
            return None
        if not before.answers:
            is_unchanged = not probe.answers
        elif before.largest:
            is_unchanged = all(pings.of_size(SMALL)) and not any(pings.of_size(pings.mtu))
        else:
            is_unchanged = not pings.lost
        return replace(probe, largest=before.largest, ready=before.ready) if is_unchanged else None

    def note(self, sent: Sent) -> PeerProbe:
        """Takes a long volley, and returns its probe with any loss that has lasted."""
        probe, pings, connections = sent
        suspect = self.suspects.setdefault(probe.peer, Suspect())
        # Packets that are too large for the path are not counted as lost.
        answers = pings.of_size(SMALL) if probe.largest else [answered for _, answered in pings.echoes]
        suspect.pings.note(len(answers), answers.count(False))
        # All pings to a peer are one flow, so a dead path of several takes all of them or none.
        suspect.connections.note(connections.sent, connections.lost)
        loss = suspect.pings.loss or suspect.connections.loss
        suspect.last = replace(probe, loss=loss, loses_connections=bool(loss and not suspect.pings.loss))
        if sent.is_sound and not loss:
            self._mark_sound(probe.peer)
        return suspect.last

    def _mark_sound(self, name: str) -> None:
        self.suspects.pop(name, None)
        self.pinned = []
        self._last_sound = list(dict.fromkeys((name, *self._last_sound)))[:SOUND_TO_COMPARE]

    def forget(self) -> None:
        self.suspects, self.pinned = {}, []
