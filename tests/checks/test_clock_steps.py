"""A step of the node's clock, either way, neither raises a finding nor clears one."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from nodeagent.agent import clock
from nodeagent.model import facts as f
from nodeagent.model.snapshot import ClockStep
from tests.checks.test_new_pods import CASES, UNSEEN, heartbeats, network_pod, stuck
from tests.made_up import NOW, facts, made, port, report, story, with_ports

each_step = pytest.mark.parametrize("by", [-86400, -3000, 120, 3600, 86400])


def stepped(by, ago=0):
    """The facts are from before the step. The cluster's clock goes on as it was."""

    def step(snapshot):
        now = snapshot.time + by
        return replace(
            snapshot,
            time=now,
            cluster_clock_offset=snapshot.cluster_clock_offset - by,
            clock_steps=(*snapshot.clock_steps, ClockStep(by, now - ago - 0.5, now - ago)),
        )

    return step


@each_step
@pytest.mark.parametrize("case", CASES)
def test_each_fault_and_each_look_alike_is_judged_as_before(case, by):
    for steps in CASES[case]:
        assert story(report(*steps, stepped(by))) == story(report(*steps))


@pytest.mark.parametrize("by", [-3600, -100, -55, 55, 100, 3600])
@pytest.mark.parametrize("is_copied", [True, False])
def test_the_first_heartbeat_by_the_new_clock_blames_nobody(by, is_copied):
    old, new = NOW - 30, NOW + by
    databases = facts(
        northbound_database=f.OvnDatabase("answering", heartbeat=new, previous_heartbeat=old),
        southbound_database=f.OvnDatabase("answering", heartbeat=new if is_copied else old),
    )
    assert story(report(network_pod(), databases, stepped(by, ago=10))) == []


@each_step
def test_a_port_that_has_just_come_is_not_overdue(by):
    fresh = with_ports(port("new0", iface_id="shop_new", added_at=NOW - 2))
    assert story(report(stuck("10.41.6.20"), fresh, stepped(by))) == []


def test_times_from_before_between_and_after_two_steps():
    steps = (ClockStep(3600, NOW + 3600, NOW + 3605), ClockStep(-7200, NOW - 3500, NOW - 3495))
    snapshot = replace(made(), time=NOW - 3400, clock_steps=steps)
    assert [snapshot.age(NOW + offset) for offset in (-10, 3650, -3450)] == [210, 150, 50]


@pytest.mark.parametrize(
    ("steps", "watched_for", "status"),
    [([], 3, "unknown"), ([], 40, "warning"), ([UNSEEN], 3, "unknown"), ([UNSEEN], 40, "critical")],
)
def test_a_step_may_have_come_just_before_the_agent(steps, watched_for, status):
    assert report(*steps, heartbeats(900), lambda it: replace(it, watched_for=watched_for)).status == status


def test_the_agent_notices_a_step_and_not_a_drift(monkeypatch):
    now = SimpleNamespace(wall=NOW, monotonic=50.0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: now.wall, monotonic=lambda: now.monotonic))
    watch = clock.Clock()
    for on_the_wall in (5.5, 5.5, 5.5, 5.5, 5.5, -595):
        now.wall, now.monotonic = now.wall + on_the_wall, now.monotonic + 5
        assert watch.read() == now.wall
    assert (list(watch.steps), watch.watched_for) == ([ClockStep(-600, now.wall - 5, now.wall)], 30)
