"""Programs that run, and do not do their work."""

import pytest

from nodeagent.logs.ovnkube import OLD_ADDRESS
from nodeagent.model import facts as f
from nodeagent.render.npd import UNKNOWN, render_npd
from tests.checks.test_new_pods import DEAD, STRAY, UNSEEN, heartbeats, logged, multus, network_pod, ovnkube, stuck
from tests.made_up import NOW, annotated, edit, facts, port, report, story, with_ports

UNBOUND = [stuck("10.41.6.20"), with_ports(port("new0", iface_id="shop_new"))]


@pytest.mark.parametrize(
    "name",
    [
        "northd",
        "northbound_database",
        "southbound_database",
        "ovn_controller",
        "vswitchd",
        "ovsdb_server",
        "ovnkube",
        "multus",
    ],
)
@pytest.mark.parametrize("container", [network_pod(), network_pod(running_since=NOW - 20)])
def test_a_silence_too_short_to_judge_is_not_health(name, container):
    answering = facts(multus=f.Daemon("answering"))
    seen = report(container, multus(), answering, edit(name, state="frozen", silent_for=1.5))
    assert (seen.status, seen.node_status, render_npd(seen)[1]) == ("unknown", "unknown", UNKNOWN)
    assert "has not answered" in seen.findings[0].summary
    assert report(container, multus(), answering).status == "ok"


def test_a_paused_controller_is_the_cause_of_unbound_ports():
    seen = report(edit("ovn_controller", state="paused"), *UNBOUND)
    assert story(seen) == ["OVNControllerStalled critical", "PodPortNotBound < OVNControllerStalled"]


def starting(for_seconds, complained_ago):
    complaint = logged(OLD_ADDRESS.kind, "not contained in any known subnet", ago=complained_ago)
    return ovnkube(running_since=NOW - for_seconds), complaint


@pytest.mark.parametrize("silent", [[facts(ovnkube=DEAD)], [UNSEEN, heartbeats(150)]])
def test_a_start_that_gave_up_on_old_addresses_hangs(silent):
    assert story(report(*silent, *starting(125, 61))) == ["OVNKubeDown critical"]
    seen = report(*silent, *starting(125, 61), STRAY)
    assert story(seen) == ["PodOutsideSubnet critical", "OVNKubeDown < PodOutsideSubnet"]
    assert "hangs at its start" in seen.findings[1].summary
    assert "any known subnet" in seen.findings[1].summary


@pytest.mark.parametrize(("for_seconds", "complained_ago"), [(50, 1), (200, 210)])
def test_a_start_that_still_tries_or_never_complained_is_only_starting(for_seconds, complained_ago):
    assert story(report(facts(ovnkube=DEAD), *starting(for_seconds, complained_ago))) == ["OVNKubeDown info"]


def test_a_start_that_got_past_an_old_address_does_not_hang():
    assert story(report(*starting(200, 100))) == []


@pytest.mark.parametrize(
    ("networks", "warns"),
    [
        (with_ports(port("ovn-k8s-mp1", type="internal")), True),
        (annotated(node_subnets='{"default":["10.41.6.0/23"],"blue":["10.20.3.0/24"]}'), True),
        (annotated(node_subnets='{"default":["10.41.6.0/23"]}'), False),
    ],
)
def test_the_steps_for_old_addresses_warn_of_user_defined_networks(networks, warns):
    assert any("did not work" in step.text for step in report(STRAY, networks).findings[0].next_steps) == warns


def says(name, kind, subject, **fields):
    return edit(name, events=(f.LogEvent(kind, subject, 9, NOW - 80, NOW - 5, "a line", fields),))


CASES = {
    "OVNKubeOutOfSync critical": ([says("ovnkube_log", "api-unauthorized", "")], []),
    "OVNKubeOutOfSync warning": ([says("ovnkube_log", "last-try-failed", "*v1.Pod shop/cart")], []),
    "OVNDatabaseDown critical": ([says("northbound_log", "ovn-database-write-failed", "ovnnb_db.db")], []),
}


@pytest.mark.parametrize("case", CASES)
def test_a_program_that_answers_is_named_by_its_log(case):
    assert story(report(*CASES[case][0])) == [case]
