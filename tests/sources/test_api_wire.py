"""When the test of loss towards the API goes on and when it rests, for runs that no real link gives on demand."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from nodeagent.model.facts import ApiRound, Tunnels
from nodeagent.sources.probes import api_wire
from nodeagent.sources.probes.api_targets import Targets
from tests.made_up import peer, silent

SERVER = "198.51.100.11:6443"
ALL = api_wire.KNOCKS
MOST = ALL - 1


@pytest.fixture
def measured(board, settings, monkeypatch):
    """While the API times out: the runs made in one interval for each item of `lost`, and whether loss was found."""
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(api_wire, "time", clock)
    monkeypatch.setattr(api_wire, "find_targets", lambda *_: (Targets((), None, (SERVER,)), "default"))

    async def run(lost, peers=()):
        remaining = list(lost)

        async def knocks_lost(target):
            return remaining.pop(0)

        source = api_wire.ApiWireSource(settings, board, route=None)
        monkeypatch.setattr(source, "_knocks_lost", knocks_lost)
        board.tunnels.set(Tunnels(peers=peers), valid_for=None)
        board.api_round.set(ApiRound((), (silent(SERVER, phase="connect"),)), valid_for=None)
        for beat in range(len(lost)):
            clock.monotonic = lambda now=1.01 * beat * settings.interval: now
            result = await source.measure()
        return len(lost) - len(remaining), result.loss is not None

    return run


@pytest.mark.parametrize(
    ("lost", "runs", "finds_loss"),
    [
        ([MOST, MOST, MOST], 3, True),
        ([MOST, ALL, MOST, MOST, MOST], 5, True),
        ([ALL] * 6, 1, False),
        ([MOST] + [ALL] * 6, 3, False),
    ],
    ids=["lossy", "throttled", "outage", "outage-begins-in-a-run"],
)
async def test_a_lossy_way_is_followed_and_a_dead_server_is_left_alone(measured, lost, runs, finds_loss):
    assert await measured(lost) == (runs, finds_loss)


async def test_silence_is_tested_again_soon_only_if_the_peers_are_silent_too(measured):
    sound = peer("n8", 16)
    cut_off = replace(sound, small=silent("10.41.16.1", phase="echo"))
    assert await measured([ALL] + [MOST] * 4, (cut_off, cut_off)) == (4, True)
    assert await measured([ALL] + [MOST] * 4, (cut_off, sound)) == (1, False)
    assert await measured([0] * 5, (cut_off, cut_off)) == (1, False)
