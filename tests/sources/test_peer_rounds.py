"""Which peers are asked, and what counts as lasting loss."""

import random
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from nodeagent.model.facts import Loss, PeerWord
from nodeagent.model.facts.audits import Audited, Difference
from nodeagent.settings import Settings
from nodeagent.sources.peers import sending, tunnels
from nodeagent.sources.peers.handshakes import HandshakeCount
from nodeagent.sources.peers.nodes import PeerNodes
from nodeagent.sources.peers.rotation import ROUNDS_OF_SUSPICION, WHEN_ONE_FAILS, Rotation, Suspect
from nodeagent.sources.probes.loss import LossMeter
from nodeagent.sources.probes.ping import Volley
from tests import made_up

SOUND, BROKEN = PeerWord(True), PeerWord(True, "OVSDown")


def always(*_):
    return True


def never(*_):
    return False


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
def verdicts(board, monkeypatch):
    """The findings of each round in a cluster of 100 peers, which no lab has. The rounds are 5 s apart.

    `passes` decides each ping's fate, `connects` each connection's, and `beneath` that of both on the underlay.
    """
    random.seed(1)
    healthy = made_up.node().facts
    for name in ("kernel", "switch"):
        getattr(board, name).set(getattr(healthy, name).value, valid_for=None)
    board.peer_subnets.set([(f"n{number:02}", f"10.42.{number}.0/24") for number in range(100)], valid_for=None)
    board.peer_addresses.set({f"n{number:02}": f"198.51.100.{number}" for number in range(100)}, valid_for=None)

    async def run(rounds, passes=always, own_router=True, connects=None, beneath=always, says=SOUND):
        def fate(address, size=None):
            run.sent[len(seen)] += 1
            *_, subnet, host = map(int, address.split("."))
            if address.startswith("198."):
                return beneath(host, size)
            if not address.startswith("10.42."):
                return own_router
            return passes(subnet, size or 60) if size or not connects else connects(subnet)

        async def volley(address, sizes, timeout, **_):
            return Volley(address, 1400, [(size, fate(address, size)) for size in sizes(1400)])

        def handshakes(address, port, **_):
            fates = []

            async def send(count, spread=0):
                fates.extend(fate(address) for _ in range(count))

            async def result(timeout):
                return HandshakeCount(f"{address}:{port}", len(fates), sum(fates), fates.count(False))

            return nullcontext(SimpleNamespace(send=send, result=result))

        async def ask_agent(*_):
            return says

        seen, run.sent, run.not_tried = [], Counter(), set()
        monkeypatch.setattr(sending, "volley", volley)
        monkeypatch.setattr(sending, "Handshakes", handshakes)
        monkeypatch.setattr(tunnels, "ask_agent", ask_agent)
        monkeypatch.setattr(tunnels, "time", SimpleNamespace(monotonic=lambda: 5.0 * len(seen)))
        source = tunnels.TunnelSource(Settings(node_name="n7"), board, PeerNodes("n7", lambda: None))
        for _ in range(rounds):
            await source.look()
            report = made_up.report(made_up.facts(tunnels=board.tunnels.value))
            seen.append({finding.reason for finding in report.findings if finding.severity != "info"})
            run.not_tried.update(kind for kind in report.not_tried if "other nodes" in kind)
        return seen

    return run


@pytest.mark.parametrize("fault", [lambda size: size <= 1300, lambda size: False], ids=["narrow", "blocked"])
async def test_a_third_of_the_peers_with_a_fault_of_their_own_is_never_blamed_on_this_node(verdicts, fault):
    assert set().union(*await verdicts(300, lambda peer, size: peer >= 33 or fault(size), says=BROKEN)) == set()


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


async def test_a_healthy_round_is_twelve_packets(verdicts):
    assert await verdicts(5) == [set()] * 5
    assert (set(verdicts.sent.values()), verdicts.not_tried) == ({12}, set())


async def test_dropped_tcp_is_found_in_the_first_round_with_a_bounded_number_of_packets(verdicts):
    assert await verdicts(40, connects=never) == [{"TunnelsDropTCP"}] * 40
    assert max(verdicts.sent.values()) < 750


async def test_the_peers_firewalls_leave_tcp_untried_and_cost_little(verdicts):
    assert await verdicts(60, connects=never, beneath=lambda peer, size: bool(size)) == [set()] * 60
    assert (verdicts.not_tried, max(verdicts.sent.values())) == ({"TCP to other nodes"}, 30)


@pytest.mark.parametrize("share", [0.25, 0.5, 0.75])
@pytest.mark.parametrize("pings", [always, never, lambda peer, size: peer % 2], ids=["pass", "lost", "some"])
async def test_a_dead_path_is_steady_loss_whichever_the_pings_take(verdicts, share, pings):
    seen = await verdicts(60, pings, connects=lambda peer: random.random() >= share)
    assert (set().union(*seen), seen[10:]) == ({"PacketLoss"}, [{"PacketLoss"}] * 50)


async def test_filtered_pings_are_no_outage_where_tcp_passes(verdicts, board):
    filtered = replace(made_up.silent("10.41.6.1", phase="echo"), filtered=True)
    board.routers.set((filtered,), valid_for=None)
    assert await verdicts(5, never, own_router=False, connects=always) == [set()] * 5
    assert verdicts.not_tried == {"full-size packets to other nodes"}
    assert await verdicts(1, never, own_router=False) == [set()]
    assert verdicts.not_tried == {"traffic to other nodes"}


def in_this_zone(peer, size=None):
    return peer % 3 > 0


@pytest.mark.parametrize("fault", [{"passes": in_this_zone}, {"connects": in_this_zone}], ids=["all", "tcp"])
async def test_a_split_counts_after_two_minutes_and_then_holds(verdicts, fault, monkeypatch):
    # As in a larger cluster, suspicion runs out before a peer's turn comes again.
    monkeypatch.setattr("nodeagent.sources.peers.rotation.ROUNDS_OF_SUSPICION", 30)
    seen = await verdicts(80, **fault)
    assert (seen[:24], seen[27:]) == ([set()] * 24, [{"PeerTunnelDown"}] * 53)
    assert max(verdicts.sent.values()) < 750


async def test_nodes_that_are_off_do_not_hide_a_split(verdicts):
    seen = await verdicts(150, lambda peer, size: peer % 2 and peer != 1, beneath=lambda peer, size: peer % 2)
    assert seen[-50:] == [{"PeerTunnelDown"}] * 50


async def test_a_peer_that_is_turned_off_meanwhile_is_no_split(verdicts):
    seen = await verdicts(60, in_this_zone, beneath=lambda peer, size: len(verdicts.sent) < 20)
    assert seen == [set()] * 60


@pytest.mark.parametrize(("says", "found"), [(PeerWord(True, "PeerRouteStale"), set()), (SOUND, {"PeerTunnelDown"})])
async def test_the_only_peer_that_answers_is_asked_about_its_loss(verdicts, board, says, found):
    board.peer_subnets.set(board.peer_subnets.value[:2], valid_for=None)
    seen = await verdicts(40, lambda peer, size: peer == 1 and random.random() > 0.4, says=says)
    assert (set().union(*seen), seen[-1]) == (found, found)


@pytest.mark.parametrize(("network", "is_asked"), [("default", True), ("blue", False)])
async def test_a_peer_with_a_wrong_record_is_asked_in_every_round(verdicts, board, network, is_asked):
    rounds, wrong = [], Difference("PeerRouteStale", "Node n42", "has no route", peers=("n42",), network=network)

    def note_round():
        rounds.append({peer.peer for peer in board.tunnels.value.peers})
        board.audits.set({"peer_routes": Audited(100, (wrong,))}, valid_for=None)

    real, board.tunnels.set = board.tunnels.set, lambda *value, **how: (real(*value, **how), note_round())
    await verdicts(5)
    assert ["n42" in asked for asked in rounds[1:]] == [is_asked] * 4
