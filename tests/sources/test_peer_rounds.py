"""Which peers are asked, and what counts as lasting loss."""

import random

import pytest

from nodeagent.model.facts import Loss
from nodeagent.sources.peers.rotation import ROUNDS_OF_SUSPICION, WHEN_ONE_FAILS, Rotation, Suspect
from nodeagent.sources.probes.loss import LossMeter


def names(count):
    return [f"n{number}" for number in range(count)]


@pytest.mark.parametrize("count", [2, 3, 2000])
def test_two_peers_a_round_reach_them_all_in_time(count):
    rotation, peers = Rotation(), names(count)
    rounds = [rotation.next_round(peers) for _ in range((count + 1) // 2)]
    assert {len(asked) for asked in rounds} == {2}
    assert {name for asked in rounds for name in asked} == set(peers)


@pytest.mark.parametrize(("count", "is_dropped"), [(20, False), (2000, True)])
def test_a_silent_peer_is_asked_in_every_round_but_not_for_ever_in_a_large_cluster(count, is_dropped):
    rotation, peers = Rotation(), names(count)
    silent = rotation.next_round(peers)[0]
    rotation.suspects[silent] = Suspect()
    assert all(silent in rotation.next_round(peers) for _ in range(ROUNDS_OF_SUSPICION - 1))
    assert (silent not in rotation.next_round(peers)) == is_dropped


def test_however_many_peers_fail_few_are_asked_and_some_of_them_are_new():
    rotation, peers, chance = Rotation(), names(500), random.Random(1)
    for _ in range(200):
        first = rotation.next_round(peers)
        asked = rotation.widened(first, peers)
        assert len(asked) == WHEN_ONE_FAILS
        assert len(set(asked) - set(first)) >= 2
        for name in chance.sample(asked, chance.randint(0, len(asked))):
            rotation.suspects.setdefault(name, Suspect())
        assert len(rotation.suspects) <= 2 * WHEN_ONE_FAILS


@pytest.mark.parametrize(
    ("lost", "loss"),
    [
        ([9, 8, 10], Loss(90, 27)),
        ([9, 8, 10, 1], Loss(90, 19)),
        ([9, 8, 10, 0], None),
        ([9, 8, 10, 30], Loss(90, 48)),
        ([9, 8, 10, *[30] * 5], None),
        ([1, 1, 1, 1], None),
        ([12, 17], None),
        ([12, 30, 17], None),
    ],
    ids=[
        "lasting",
        "holds",
        "clears",
        "a full queue",
        "gone for good",
        "lone packets",
        "a short outage",
        "a longer outage",
    ],
)
def test_loss_must_last(lost, loss):
    meter = LossMeter()
    for count in lost:
        meter.note(30, count)
    assert meter.loss == loss
