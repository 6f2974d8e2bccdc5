"""How often the daemon assesses a node on which nothing changes."""

import asyncio

import pytest

from nodeagent.agent import agent as daemon
from nodeagent.agent.observer import Observer
from nodeagent.diagnosis.assess import assess
from nodeagent.settings import Settings
from tests.made_up import VIP_DARK, made


def assessed_beats(monkeypatch, tmp_path, snapshot, changing, **settings):
    """Of the first 20 beats, which pass at once."""
    beats, assessed, is_over = [], [], asyncio.Event()

    def next_beat(*_):
        beats.append(None)
        if len(beats) == 10 and changing:
            agent._observer.board.slots[changing].set(1, valid_for=None)
        if len(beats) > 20:
            is_over.set()
        return 0

    monkeypatch.setattr(daemon, "next_beat", next_beat)
    monkeypatch.setattr(Observer, "assess", lambda _: assessed.append(len(beats)) or assess(snapshot))
    agent = daemon.Agent(Settings(node_name="w0", host_root=tmp_path, state_dir=tmp_path, **settings))

    async def run():
        task = asyncio.create_task(agent._keep_assessed())
        await is_over.wait()
        task.cancel()

    asyncio.run(run())
    return [beat for beat in assessed if beat <= 20]


@pytest.mark.parametrize(
    ("steps", "changing", "expected"),
    [
        ((), None, [*range(1, 7), 9, 12, 15, 18]),
        ((), "unplugged_veths", [*range(1, 7), 9, *range(10, 16), 18]),
        ((), "northbound_database", [*range(1, 7), 9, 10, 13, 16, 19]),
        ((VIP_DARK,), None, [*range(1, 21)]),
    ],
    ids=["healthy", "a fact changes", "a heartbeat", "a finding stands"],
)
def test_only_a_healthy_node_with_no_change_is_assessed_less_often(monkeypatch, tmp_path, steps, changing, expected):
    assert assessed_beats(monkeypatch, tmp_path, made(*steps), changing) == expected


def test_with_a_long_interval_no_beat_is_left_out(monkeypatch, tmp_path):
    assert assessed_beats(monkeypatch, tmp_path, made(), None, interval=45) == [*range(1, 21)]
