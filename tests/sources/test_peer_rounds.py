"""Which peers are asked, and what counts as lasting loss."""

import random

import pytest

from nodeagent.model.facts import Loss
from nodeagent.sources.peers import tunnels
from nodeagent.sources.peers.nodes import PeerNodes
from nodeagent.sources.peers.rotation import ROUNDS_OF_SUSPICION, WHEN_ONE_FAILS, Rotation, Suspect
from nodeagent.sources.probes.loss import LossMeter
from nodeagent.sources.probes.ping import Volley
from tests import made_up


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
        pytest.param([9, 8, 10], Loss(90, 27), id="lasting"),
        pytest.param([9, 8, 10, 1, 0, 0], Loss(90, 19), id="holds"),
        pytest.param([9, 8, 10, 0, 0, 0], None, id="clears"),
        pytest.param([9, 8, 10, 30], Loss(90, 48), id="a full queue"),
        pytest.param([9, 8, 10, *[30] * 5], None, id="gone for good"),
        pytest.param([1, 1, 1, 1], None, id="lone packets"),
        pytest.param([12, 17], None, id="a short outage"),
        pytest.param([12, 30, 17], None, id="a longer outage"),
    ],
)
def test_loss_must_last(lost, loss):
    meter = LossMeter()
    for count in lost:
        meter.note(30, count)
    assert meter.loss == loss


@pytest.fixture
def verdicts(board, settings, monkeypatch):
    """The findings of each round in a cluster of 100 peers, which no lab has. `passes` decides each ping's fate."""
    random.seed(1)
    healthy = made_up.node().facts
    for name in ("kernel", "switch"):
        getattr(board, name).set(getattr(healthy, name).value, valid_for=None)
    board.peer_subnets.set([(f"n{number:02}", f"10.42.{number}.0/24") for number in range(100)], valid_for=None)
    board.peer_addresses.set({f"n{number:02}": f"198.51.100.{number}" for number in range(100)}, valid_for=None)

    async def run(rounds, passes, own_router=True):
        async def volley(address, sizes, timeout, *, spread=0, hurry=0, overlay=True):
            number = int(address.split(".")[2]) if address.startswith("10.42.") else None
            others = own_router or not overlay
            return Volley(address, 1400, [(n, others if number is None else passes(number, n)) for n in sizes(1400)])

        monkeypatch.setattr(tunnels, "volley", volley)
        source, seen = tunnels.TunnelSource(settings, board, PeerNodes("n7", lambda: None)), []
        for _ in range(rounds):
            await source.look()
            findings = made_up.report(made_up.facts(tunnels=board.tunnels.value)).findings
            seen.append({finding.reason for finding in findings if finding.severity != "info"})
        return seen

    return run


@pytest.mark.parametrize("fault", [lambda size: size <= 1300, lambda size: False], ids=["narrow", "blocked"])
async def test_a_third_of_the_peers_with_one_fault_is_never_blamed_on_this_node(verdicts, fault):
    assert set().union(*await verdicts(300, lambda peer, size: peer >= 33 or fault(size))) == set()


@pytest.mark.parametrize("share", [0.12, 0.3])
async def test_loss_towards_every_peer_is_found_and_holds(verdicts, share):
    seen = await verdicts(150, lambda peer, size: random.random() >= share)
    assert seen[20:] == [{"PacketLoss"}] * 130


@pytest.mark.parametrize(("own_router", "found"), [(True, {"TunnelsUnreachable"}), (False, set())])
async def test_silent_peers_say_nothing_of_tunnels_if_the_own_router_is_silent_too(verdicts, own_router, found):
    assert await verdicts(1, lambda peer, size: False, own_router) == [found]


async def test_no_peer_is_pinged_while_the_own_router_is_known_to_be_silent(verdicts, board):
    board.routers.set((made_up.silent("10.41.6.1", phase="echo"),), valid_for=None)
    await verdicts(1, lambda peer, size: True)
    assert (board.tunnels.value.untried_families, board.probe_counts.value) == ((4,), None)


async def test_lost_small_pings_are_recorded_and_are_no_dead_tunnel(verdicts, board):
    assert await verdicts(1, lambda peer, size: size == 1400) == [set()]
    assert {(peer.small.ok, peer.full.ok) for peer in board.tunnels.value.peers} == {(False, True)}
