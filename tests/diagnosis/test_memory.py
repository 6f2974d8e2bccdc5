"""What only a comparison with earlier looks can show."""

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.diagnosis.history import HISTORY_LIMIT
from nodeagent.model import facts as f
from nodeagent.model.snapshot import Memory
from tests.made_up import NEW_SUBNET, NOW, edit, facts, last_seen, made, mp0, node_object, story


def after(*looks, every=5):
    """The assessment at the last of a run of looks, each given by its steps."""
    memory = Memory()
    for number, steps in enumerate(looks):
        assessment = assess(replace(made(*steps), memory=memory, time=NOW + number * every))
        memory = assessment.memory
    return assessment


def endpoints(uid):
    return facts(tracked_objects=(f.TrackedObject("endpoints", "openshift-etcd", "host-etcd-2", uid),))


# The finding: the looks that make it, then those of a look-alike.
CASES = {
    "NodeRecreated info": ([[], [node_object(uid="uid-2")]], [[], [node_object(resource_version="4500")]]),
    "ClusterStateRolledBack warning": (
        [[], [facts(api_revision=4200)]],
        [[], [facts(api_revision=4200), edit("api_service", uid="another-cluster")]],
    ),
    "ClusterStateRolledBack warning, with the revision bumped": (
        [[], [facts(api_revision=10**9), node_object(resource_version="3000")]],
        [[], [node_object(resource_version="3000"), last_seen("node", 5)]],
    ),
    "EndpointsRecreated warning": (
        [[endpoints("a")], [endpoints(None)], [endpoints("b")]],
        [[endpoints(None)], [endpoints(None)], [endpoints("a")]],
    ),
    "OVSUpcallsLost warning": (
        [[], [edit("vswitchd", lost_upcalls=500)]],
        [[edit("vswitchd", lost_upcalls=9000)], [edit("vswitchd", lost_upcalls=9001)], []],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fires_and_expires_with_the_window(case):
    looks = CASES[case][0]
    expected = [case.partition(",")[0]]
    assert story(after(*looks).report) == expected
    assert story(after(*looks, looks[-1], every=599).report) == expected
    assert story(after(*looks, looks[-1], every=601).report) == []


@pytest.mark.parametrize("case", CASES)
def test_the_look_alike_does_not(case):
    assert story(after(*CASES[case][1]).report) == []


def test_an_object_that_an_upgrade_retires_is_only_context():
    assert story(after([endpoints("a")], [endpoints(None)]).report) == ["EndpointsRecreated info"]


def test_a_clock_set_back_does_not_pin_an_event():
    looks = CASES["NodeRecreated info"][0]
    assert story(after(*looks, looks[-1], every=-3600).report) == []


def test_since_holds_while_a_finding_stands_and_starts_anew_after():
    down = [mp0(up=False)]
    assert after([], down, down, down).report.findings[0].since.timestamp() == NOW + 5
    assert after(down, [], down).report.findings[0].since.timestamp() == NOW + 10


def test_history_has_the_subnet_change_once():
    history = after([], [NEW_SUBNET], [NEW_SUBNET]).memory.history
    assert [entry.summary for entry in history if entry.change == "node_subnet"] == [
        "The Node's subnet changed from 10.41.6.0/23 to 10.42.0.0/23."
    ]


def test_history_is_bounded():
    assessment = after(*([node_object(uid=f"uid-{n}")] for n in range(HISTORY_LIMIT + 10)))
    assert len(assessment.memory.history) == HISTORY_LIMIT
    assert assessment.report.history[-1].time == assessment.report.time


def test_restarts_are_counted():
    def running_as(pid):
        return [edit("processes", running=(f.Process("ovs-vswitchd", pid, NOW, False, 1.0, 1),))]

    looks = running_as(5), running_as(5), [edit("processes", running=())], running_as(6)
    assert after(*looks).memory.restarts == {"ovs-vswitchd": 1}
