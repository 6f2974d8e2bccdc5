"""`since`, the status and the history, through flapping, blindness and restarts."""

import time

import pytest
from msgspec.structs import replace

from nodeagent.agent.state import FORMAT, State
from nodeagent.diagnosis.assess import assess
from nodeagent.diagnosis.history import FORGET_UNSEEN_AFTER, HISTORY_LIMIT
from nodeagent.model import facts as f
from nodeagent.model.snapshot import Memory, Standing
from tests.checks.test_new_pods import DEAD, looping, network_pod
from tests.diagnosis.test_memory import after
from tests.made_up import NOW, absent, check, edit, facts, from_pod, last_seen, made, mp0, pod, story, unreadable

DOWN = [mp0(up=False)]
FULL = [edit("sysctls", conntrack_count=262144)]
BLIND = [unreadable("sysctls")]


def changes(assessment):
    return [(entry.reason, entry.change, entry.count) for entry in assessment.memory.history]


def test_a_flapping_finding_is_folded_and_pushes_nothing_out():
    assessment = after(FULL, [], *[DOWN, []] * 150, DOWN)
    assert changes(assessment) == [
        ("ConntrackFull", "appeared", 1),
        ("ConntrackFull", "cleared", 1),
        ("ManagementPortDown", "cleared", 150),
        ("ManagementPortDown", "appeared", 151),
    ]
    latest = assessment.memory.history[-1]
    assert (latest.time, latest.first_time.timestamp()) == (assessment.report.time, NOW + 10)
    assert latest.summary == "ovn-k8s-mp0 is down. This has happened 151 times since 2026-01-05T10:00:10Z."


def test_blips_do_not_take_the_place_of_an_outage_with_the_same_reason():
    history = after(DOWN, [], *[DOWN] * 45, [], *[DOWN, DOWN, []] * 20, every=4).memory.history
    assert [(entry.change, entry.time.timestamp() - NOW, entry.count) for entry in history] == [
        ("appeared", 8, 2),
        ("cleared", 188, 2),
        ("appeared", 420, 20),
        ("cleared", 428, 20),
    ]


def test_repeats_hours_apart_are_folded_only_to_make_room():
    assert len(after(DOWN, [], DOWN, [], every=7200).memory.history) == 4
    assessment = after(FULL, [], *[DOWN, []] * 150, every=7200)
    history = assessment.memory.history
    assert (len(history), sum(entry.count for entry in history)) == (HISTORY_LIMIT, 302)
    assert changes(assessment)[0] == ("ConntrackFull", "appeared", 1)
    assert {entry.summary.count("This has happened") for entry in history} == {0, 1}


def test_a_finding_whose_check_went_blind_has_not_cleared():
    assert after([], BLIND).report.status == "ok"
    assessment = after(FULL, BLIND, BLIND)
    report = assessment.report
    assert (report.status, report.node_status, story(report)) == ("unknown", "unknown", [])
    assert changes(assessment) == [("ConntrackFull", "appeared", 1)]
    assert check(report, "conntrack").detail.startswith("ConntrackFull was active at 2026-01-05T10:00:05Z")


MANY_VETHS = facts(unplugged_veths=200)
VETHS_UNSEEN = last_seen("unplugged_veths", 30)


def test_nor_has_one_whose_check_runs_without_a_fact_that_it_rests_on():
    assert check(after([], [VETHS_UNSEEN]).report, "pod_ports").status == "ok"
    assessment = after([MANY_VETHS], [MANY_VETHS, VETHS_UNSEEN], [MANY_VETHS, VETHS_UNSEEN])
    assert (assessment.report.status, changes(assessment)) == ("unknown", [("StalePodPorts", "appeared", 1)])
    result = check(assessment.report, "pod_ports")
    assert (result.status, result.detail) == (
        "unknown",
        "StalePodPorts was active at 2026-01-05T10:00:05Z, and may still be; unplugged_veths is not current: no answer",
    )


@pytest.mark.parametrize("name", ["pods", "node", "switch", "ovnkube_log", "northbound_database"])
def test_a_repair_is_seen_while_other_facts_that_the_check_reads_are_stale(name):
    assessment = after([facts(ovnkube=DEAD)], [last_seen(name, 30)])
    assert changes(assessment)[-1] == ("OVNKubeDown", "cleared", 1)


def test_a_fact_still_counts_after_it_went_stale_and_another_showed_the_fault():
    unseen = [looping(), last_seen("pods", 30)]
    assert changes(after([looping()], [*unseen, facts(ovnkube=DEAD)], unseen)) == [("OVNKubeDown", "appeared", 1)]


def test_a_fact_that_only_another_release_knows_holds_nothing():
    stored = Memory(standing={"ConntrackFull": Standing(NOW, "critical", ("conntrack",), rests_on=("newer",))})
    assert changes(restarted(stored, 30)) == [("ConntrackFull", "cleared", 1)]


def test_since_holds_through_blindness():
    assessment = after(FULL, BLIND, BLIND, FULL, every=900)
    assert assessment.report.findings[0].since.timestamp() == NOW
    assert changes(assessment) == [("ConntrackFull", "appeared", 1)]


def test_one_that_ended_unseen_says_so():
    assessment = after(FULL, BLIND, BLIND, [])
    assert assessment.report.status == "ok"
    assert assessment.memory.history[-1].summary.endswith("It ended at some time after 2026-01-05T10:00:05Z.")


def test_an_unseen_fault_of_the_control_plane_leaves_the_nodes_status_alone():
    etcd_out = facts(readiness=f.Readiness("api-int.test:6443", ("etcd",)))
    report = after([etcd_out], [unreadable("readiness")]).report
    assert (report.status, report.node_status) == ("unknown", "ok")


def test_a_check_that_stays_blind_lets_go_after_a_day():
    assert after(FULL, BLIND, BLIND, every=FORGET_UNSEEN_AFTER - 1).report.status == "unknown"
    assessment = after(FULL, BLIND, BLIND, every=FORGET_UNSEEN_AFTER)
    assert (assessment.report.status, len(changes(assessment))) == ("ok", 1)


def test_a_restart_does_not_clear_the_fault_before_it():
    looks = [facts(ovnkube=DEAD), looping()], *[[facts(ovnkube=DEAD), network_pod(deleted=0)]] * 2
    restarting = after(*looks).report
    assert (restarting.status, story(restarting)) == ("unknown", ["OVNKubeDown info"])
    assert after([], *looks[1:]).report.status == "ok"
    assert changes(after(*looks, looks[0])) == [("OVNKubeDown", "appeared", 1)]
    healed = after(*looks, []).report
    assert (healed.status, healed.history[-1].change, healed.history[-1].severity) == ("ok", "cleared", "critical")


@pytest.mark.parametrize(
    ("steps", "every", "status"),
    [
        ([], 599, "unknown"),
        ([], 600, "ok"),
        ([last_seen("pods", 5)], 600, "unknown"),
        ([edit("pods", waiting=(pod("canary", "10.41.6.5", canary="waiting"),))], 600, "unknown"),
    ],
)
def test_the_finding_of_a_canary_that_was_removed_is_forgotten(steps, every, status):
    broken = [edit("canary", vip=from_pod("172.30.0.1:443", failed_phase="connect"))]
    gone = [absent("canary", "canary_pod"), *steps]
    assert after(broken, gone, gone, every=every).report.status == status


def restarted(memory, away, *steps):
    resumed = State(FORMAT, "n7", time.time() - away, memory).resumed_memory(600)
    return assess(replace(made(*steps), memory=resumed, time=time.time()))


def test_since_holds_through_a_restart_that_starts_blind():
    blind = restarted(after(FULL).memory, 30, *BLIND)
    assert blind.report.status == "unknown"
    assessment = restarted(blind.memory, 30, *FULL)
    assert (assessment.report.findings[0].since.timestamp(), len(changes(assessment))) == (NOW, 1)


@pytest.mark.parametrize("away", [30, 3600])
def test_one_that_ended_while_the_agent_was_away_is_closed(away):
    last = restarted(after(FULL).memory, away).memory.history[-1]
    assert (last.change, "at some time after" in last.summary) == ("cleared", True)


def test_after_a_long_absence_since_starts_anew():
    report = restarted(after(FULL).memory, 3600, *FULL).report
    assert report.findings[0].since == report.history[-1].time == report.time


def test_an_older_releases_finding_is_kept_while_the_agent_cannot_tell():
    stored = Memory(standing={"ManagementPortDown": Standing(NOW, "critical")})
    assert changes(restarted(stored, 30, unreadable("kernel"))) == []
    assert changes(restarted(stored, 30)) == [("ManagementPortDown", "cleared", 1)]
