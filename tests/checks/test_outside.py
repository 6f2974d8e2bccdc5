"""Whose fault it is when pods cannot reach the canary's outside targets."""

import pytest

from nodeagent.fleet.blame import settle_blame
from nodeagent.fleet.verdict import Verdict
from tests.made_up import API_DARK, answered, edit, from_pod, report, silent, story

FIRST, SECOND = "203.0.113.5:443", "203.0.113.6:443"
LOST = tuple(from_pod(target, failed_phase="connect") for target in (FIRST, SECOND))
PODS_ONLY = edit("canary", outside_targets=2, outside=LOST, outside_from_host=(silent(FIRST), answered(SECOND)))
HOST_TOO = edit("canary", outside_targets=2, outside=LOST, outside_from_host=(silent(FIRST), silent(SECOND)))
NO_VIP = edit("canary", vip=from_pod("172.30.0.1:443", failed_phase="connect"))


@pytest.mark.parametrize(
    ("step", "severity", "node_status"), [(PODS_ONLY, "critical", "critical"), (HOST_TOO, "warning", "ok")]
)
def test_it_is_this_nodes_fault_only_if_the_host_gets_there(step, severity, node_status):
    found = report(step)
    assert (story(found), found.node_status) == ([f"OutsideUnreachable {severity}"], node_status)
    assert [hop.state for hop in found.paths[-1].hops if hop.name == "outside"] == ["broken"]


def test_one_target_that_answers_is_enough():
    found = report(edit("canary", outside_targets=2, outside=(LOST[0], from_pod(SECOND))))
    assert (found.status, found.not_tried) == ("ok", ())


def test_a_target_with_no_address_has_not_failed():
    found = report(edit("canary", outside_targets=2, outside=LOST[:1], outside_from_host=(answered(FIRST),)))
    assert (found.status, found.not_tried) == ("ok", ("traffic to the outside",))


def test_pods_that_are_cut_off_altogether_have_one_cause():
    assert [f.reason for f in report(PODS_ONLY, NO_VIP).findings if not f.explained_by] == ["PodCannotReachVIP"]


def test_a_dead_api_does_not_explain_it():
    (found,) = (f for f in report(PODS_ONLY, NO_VIP, API_DARK).findings if f.reason == "OutsideUnreachable")
    assert found.explained_by is None


@pytest.mark.parametrize(("cut_off", "node_status"), [(1, "critical"), (3, "ok")])
def test_fleet_blames_the_node_only_if_most_reach_the_targets(cut_off, node_status):
    lost = {"status": "warning", "findings": ("OutsideUnreachable",), "pods_reach_outside": False}
    sound = {"status": "ok", "pods_reach_outside": True}
    nodes = [Verdict(node=f"w{n}", node_status="ok", **(lost if n < cut_off else sound)) for n in range(3)]
    assert settle_blame(nodes)[0].node_status == node_status
