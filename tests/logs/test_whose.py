"""The writer and the node of a saved line, `--node` and `--since`, and what `inspect` is given."""

import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from nodeagent.errors import InputError
from nodeagent.saved_logs.collection import Collection
from tests.logs.messages import CHATTER, FLOW, HARMFUL, LOOP, OPENED, claiming, line
from tests.logs.saved import TIMEOUT, calm, collected, fatal, journal, judged, klog, pod_log, pod_object, stamped
from tests.logs.test_saved import run
from tests.made_up import NOW, check, story

pytestmark = pytest.mark.usefixtures("any_day")

LOST = line(HARMFUL["southbound-lost"][2], NOW)
CRASH = line(HARMFUL["fatal"][2], NOW)
SWITCH = "mg/host_service_logs/masters/ovs-vswitchd_service.log"


def looped(host, at=0, flow=FLOW):
    return journal("ovs-vswitchd", f"ovs|00050|{LOOP.replace(FLOW, flow)}", at, host)


def cut_off(node):
    pod = f"router-{node.partition('.')[0]}"
    return {pod_log(pod, "router", namespace="ingress"): stamped(klog(TIMEOUT)), **pod_object(pod, node, "ingress")}


@pytest.mark.parametrize(
    ("files", "reason", "daemon"),
    [
        ({pod_log("p", "ovn-controller"): LOST}, "OVNControllerDisconnected", "ovn-controller"),
        (line(OPENED, NOW, 1) + LOST, "OVNControllerDisconnected", "ovn-controller"),
        ({pod_log("p", "northd"): LOST}, "OVNDatabaseDown", "ovn-northd"),
        ({"ovn-controller-bug/ovn-northd.log": LOST}, "OVNDatabaseDown", "ovn-northd"),
        (line("ovn_northd|INFO|ovn-northd lock acquired.", NOW) + LOST, "OVNDatabaseDown", "ovn-northd"),
        (f"[pod/p/northd] {CRASH}[pod/p/ovn-controller] {line(CHATTER, NOW)}", "OVNNorthdDown", "ovn-northd"),
        ({pod_log("p", "sbdb"): CRASH}, "OVNDatabaseDown", "ovn-database"),
        ({pod_log("p", "northd"): "SIGSEGV detected, backtrace:\n"}, "OVNNorthdDown", "ovn-northd"),
        (line("stream_ssl|WARN|SSL_accept: alert certificate expired", NOW), "OVNDatabaseDown", "ovn-database"),
        (
            line("reconnect|ERR|tcp:198.51.100.9:50112: no response to inactivity probe after 5 s", NOW),
            "OVSOverloaded",
            "ovn-database",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("OV") else "",
)
def test_a_line_belongs_to_its_writer(tmp_path, files, reason, daemon):
    (finding,) = judged(tmp_path, files).findings
    assert (finding.reason, finding.evidence["daemon"]) == (reason, daemon)


@pytest.mark.parametrize(
    "files",
    [{pod_log("p", "sbdb"): LOST}, line("reconnect|WARN|ssl:198.51.100.9:50112: connection dropped (Reset)", NOW)],
    ids=["by its container", "by the client's port"],
)
def test_a_database_that_loses_a_client_is_healthy(tmp_path, files):
    assert story(judged(tmp_path, files)) == []


@pytest.mark.parametrize("name", ["northd-is-dead.txt", "after-ovn-controller-restart.log", "ovnkube-bug.txt"])
def test_a_name_that_a_person_chose_hides_no_other_programs_lines(tmp_path, name):
    verdict = judged(tmp_path, {name: line(LOOP, NOW) + fatal()})
    assert {finding.reason for finding in verdict.findings} == {"OVSTranslationLoop", "OVNKubeDown"}


def test_a_fault_explains_only_its_own_nodes(tmp_path):
    same = judged(tmp_path / "a", {SWITCH: looped("n7"), **cut_off("n7.example.com"), **collected()})
    assert story(same) == ["OVSTranslationLoop critical", "ServiceVIPUnreachable < OVSTranslationLoop"]
    assert {finding.evidence["nodes"] for finding in same.findings} == {"n7.example.com"}
    other = judged(tmp_path / "b", {SWITCH: looped("n7"), **cut_off("n8"), **collected()})
    assert story(other) == ["ServiceVIPUnreachable critical", "OVSTranslationLoop warning"]


def test_a_reason_appears_once_and_is_a_symptom_only_if_it_is_one_on_every_node(tmp_path):
    verdict = judged(tmp_path, {SWITCH: looped("n7"), **cut_off("n7"), **cut_off("n8"), **collected()})
    assert story(verdict) == ["OVSTranslationLoop critical", "ServiceVIPUnreachable critical"]
    vip = verdict.findings[1]
    assert (vip.evidence["nodes"], vip.evidence["node"], vip.evidence["count"]) == ("n7, n8", "n8", 2)
    assert any("spec.nodeName=n8" in (step.command or "") for step in vip.next_steps)


def test_a_node_whose_error_is_over_is_not_named_with_one_whose_error_is_not(tmp_path):
    (finding,) = judged(tmp_path, looped("n7", -900) + journal("systemd", "tick") + looped("n8")).findings
    assert (finding.evidence["nodes"], finding.evidence["count"]) == ("n8", 1)


@pytest.mark.parametrize(
    ("flow", "is_the_cause"),
    [
        ("tcp,nw_src=10.41.6.4,nw_dst=10.42.0.9,tp_dst=8080", False),
        ("arp,arp_spa=10.41.6.4,arp_tpa=10.41.6.9,arp_op=1", False),
        ("tcp,nw_src=10.41.6.4,nw_dst=198.51.100.11,tp_dst=6443", True),
        ("arp,arp_spa=169.254.0.1,arp_tpa=169.254.7.33,arp_op=1", True),
    ],
)
def test_a_loop_explains_timeouts_only_if_its_packet_is_on_the_way_to_the_vip(tmp_path, flow, is_the_cause):
    verdict = judged(tmp_path, {"journal.txt": looped("n7", flow=flow), "router.txt": klog(TIMEOUT)})
    assert ("ServiceVIPUnreachable < OVSTranslationLoop" in story(verdict)) == is_the_cause


@pytest.mark.parametrize(
    ("error", "cause"),
    [("*v1.Pod. Failed addHandlerFunc", "PodOutsideSubnet"), ("too small for specified overlay MTU", None)],
)
def test_an_exit_of_ovnkube_is_explained_only_by_what_its_error_points_to(tmp_path, error, cause):
    old_address = klog("failed to allocate IP 10.40.0.9 for n7: not contained in any known subnet")
    findings = judged(tmp_path, old_address + fatal(error, 60)).findings
    assert {each.reason: each.explained_by for each in findings} == {"PodOutsideSubnet": None, "OVNKubeDown": cause}


def test_all_of_a_sosreport_is_one_nodes(tmp_path):
    files = {
        "sos/sos_commands/host/hostname": "n7.example.com\n",
        "sos/var/log/openvswitch/ovs-vswitchd.log": line(LOOP, NOW),
        "sos/sos_commands/openvswitch/journalctl_--no-pager_--unit_ovs-vswitchd": looped("localhost"),
    }
    verdict = judged(tmp_path, files)
    assert (verdict.findings[0].evidence["nodes"], verdict.findings[0].evidence["count"]) == ("n7.example.com", 1)
    assert "`nodeagent inspect`" in check(verdict, "archive").detail


def test_the_journals_json_names_the_node(tmp_path):
    entry = {"__REALTIME_TIMESTAMP": f"{NOW:.0f}000000", "_HOSTNAME": "n7", "SYSLOG_IDENTIFIER": "ovs-vswitchd"}
    (finding,) = judged(tmp_path, json.dumps(entry | {"MESSAGE": f"ovs|00050|{LOOP}"})).findings
    assert (finding.evidence["nodes"], finding.since.timestamp()) == ("n7", NOW)


def test_one_node(tmp_path):
    healthy = journal("ovs-vswitchd", f"ovs|00050|{CHATTER}", host="n9")
    files = {SWITCH: looped("n7") + healthy, **cut_off("n8.example.com"), **pod_object("p", "n6"), **collected()}
    assert story(judged(tmp_path, files, node="n7")) == ["OVSTranslationLoop warning"]
    assert story(judged(tmp_path, files, node="N8")) == ["ServiceVIPUnreachable critical"]
    assert [judged(tmp_path, files, node=node).status for node in ("n9", "n6")] == ["ok", "unknown"]
    with pytest.raises(InputError, match=r"they name n6, n7, n8\.example\.com, n9"):
        judged(tmp_path, files, node="n5")
    assert judged(tmp_path, {"whose.txt": fatal()}, node="n9").status == "unknown"


@pytest.mark.parametrize("since", [timedelta(seconds=150), datetime.fromtimestamp(NOW - 150, UTC)], ids=str)
def test_since(tmp_path, since):
    text = LOST.replace("10:00:00", "09:00:00") + "".join(line(LOOP, NOW - age) for age in (300, 200, 100, 0))
    assert len(judged(tmp_path, text).findings) == 2
    (finding,) = judged(tmp_path, text, since=since).findings
    assert (finding.evidence["count"], finding.evidence["first"]) == (2, "2026-01-05T09:58:20Z")


def test_since_is_not_ok_about_a_time_that_the_logs_do_not_reach(tmp_path):
    assert judged(tmp_path, line(LOOP, NOW), since=datetime.fromtimestamp(NOW + 1, UTC)).status == "unknown"


@pytest.mark.parametrize(
    ("since", "status", "words"),
    [("1m", 0, "from 2026-01-05T10:01:00Z on"), ("2026-01-05 11:00+01:00", 1, "Loop"), ("noon", 3, "such as 30m")],
)
def test_since_as_typed(since, status, words):
    done = run("--since", since, "-", stdin=(line(LOOP, NOW) + line(CHATTER, NOW + 120)).encode())
    assert (done.returncode, words in (done.stdout + done.stderr).decode()) == (status, True)


def test_an_archives_logs_become_the_facts_that_the_agent_would_hold():
    logs = Collection()
    restarted = looped("n8", -60) + journal("ovs-vswitchd", f"ovs|00001|{OPENED}", -50, "n8")
    for path, text in {
        SWITCH: looped("n7") + restarted,
        pod_log("p", "ovn-controller"): line(claiming("10.41.6.2"), NOW - 9000) + LOST,
        pod_log("p", "ovnkube-controller"): stamped(calm(0) + fatal("failed to find intfName")),
        pod_log("p", "northd"): "",
    }.items():
        logs.read(path, io.BytesIO(text.encode()))
    facts = logs.facts(NOW, lambda place, host: host or "n7", 600)
    assert {key: [(event.kind, event.last_seen) for event in log.events] for key, log in facts.items()} == {
        ("n7", "ovs-vswitchd"): [("translation-loop", NOW)],
        ("n8", "ovs-vswitchd"): [],
        ("n7", "ovn-controller"): [("southbound-lost", NOW)],
        ("n7", "ovnkube"): [("ovnkube-fatal", NOW)],
    }
    assert facts["n7", "ovnkube"].events[0].fields["kind"] == "no-uplink"
    assert facts["n7", "ovn-controller"].claimed_management_port.addresses == ("10.41.6.2",)
