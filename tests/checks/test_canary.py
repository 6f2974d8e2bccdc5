"""Whose fault it is when the canary fails, and when it only was not tried."""

import re

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.model.facts import Fact, Loss, Pods
from nodeagent.model.facts.canary import DnsFailures
from tests.made_up import (
    API_DARK,
    CANARY,
    MP0,
    MP0_DARK,
    NOW,
    VIP_DARK,
    absent,
    annotated,
    answered,
    bridge,
    check,
    edit,
    facts,
    from_pod,
    gateway_config,
    last_seen,
    made,
    node,
    peer,
    pod,
    report,
    silent,
    story,
    vip,
)

DNS = "172.30.0.10:53"
CHECKS = ("canary", "pod_service_vip", "pod_dns")
NO_VIP = edit("canary", vip=from_pod("172.30.0.1:443", failed_phase="connect"))
NO_DNS = edit("canary", dns=(from_pod(DNS, "query timed out after 1 s", "echo"),))
UNREACHABLE = edit("canary", reach=(silent("10.41.6.5:9068", MP0),), vip=None, dns=(), not_tried="gone", silent=True)
LOSSY_DNS = edit("canary", dns_failures=(DnsFailures(DNS, Loss(60, 30)),))
FAILING_DNS = edit("canary", dns_failures=(DnsFailures(DNS, error="SERVFAIL"),))
DUAL = replace(CANARY, addresses=("10.41.6.5", "fd01::5"))


def dns_backends(*backends):
    return edit("southbound", dns_backends={DNS: backends})


@pytest.mark.parametrize(
    ("step", "reason"),
    [(NO_VIP, "PodCannotReachVIP"), (NO_DNS, "ClusterDNSUnreachable"), (UNREACHABLE, "LocalPodUnreachable")],
)
def test_it_fires_as_this_nodes_fault_and_clears(step, reason):
    broken = assess(made(step, dns_backends("10.41.6.7:5353")))
    assert (story(broken.report), broken.report.node_status) == ([f"{reason} critical"], "critical")
    steps = broken.report.findings[0].next_steps
    commands = " ".join(step.command or "" for step in steps)
    assert not steps[0].disruptive and not re.findall(r"\b[A-Z_]{4,}\b", commands)
    assert f"-n nodeagent delete pod {CANARY.name}" in commands
    healed = assess(replace(node(), memory=broken.memory, time=NOW + 5)).report
    assert (healed.status, story(healed), healed.history[-1].change) == ("ok", [], "cleared")


def test_one_name_server_is_enough():
    both = (from_pod(DNS, failed_phase="echo"), from_pod("169.254.20.10:53", "DNS reply"))
    assert story(report(edit("canary", dns=both))) == []


def test_a_pod_that_reaches_nothing_is_one_fault():
    assert story(report(NO_VIP, NO_DNS)) == ["PodCannotReachVIP critical", "ClusterDNSUnreachable < PodCannotReachVIP"]


def test_it_is_a_symptom_while_no_api_server_answers():
    verdict = report(API_DARK, NO_VIP, edit("canary", api_was_down=True))
    assert "PodCannotReachVIP < APIServerUnreachable" in story(verdict)
    assert verdict.node_status in ("ok", "unknown")


def test_a_dead_api_does_not_explain_dns():
    assert "ClusterDNSUnreachable critical" in story(report(API_DARK, NO_VIP, NO_DNS))


def test_a_failure_from_before_the_api_came_back_is_not_held_against_the_node():
    verdict = report(NO_VIP, edit("canary", api_was_down=True))
    assert (story(verdict), check(verdict, "pod_service_vip").status) == ([], "unknown")


def test_the_hosts_failure_explains_the_pods_only_if_its_packet_left():
    assert story(report(VIP_DARK, NO_VIP))[1:] == ["PodCannotReachVIP < ServiceVIPUnreachable"]
    assert "PodCannotReachVIP critical" in story(report(vip(silent("172.30.0.1:443", None, "route")), NO_VIP))


def test_the_hosts_forwarding_matters_in_local_gateway_mode():
    steps = NO_VIP, edit("sysctls", ipv4_forwarding=False), annotated(l3_gateway_config=gateway_config(mode="local"))
    assert "PodCannotReachVIP < ForwardingDisabled" in story(report(*steps))
    assert "PodCannotReachVIP critical" in story(report(*steps[:2]))


@pytest.mark.parametrize(("backend", "explained"), [("10.41.8.7:5353", True), ("10.41.6.7:5353", False)])
def test_the_gateway_bridge_explains_dns_only_when_queries_leave_the_node(backend, explained):
    verdict = report(bridge(up=False), NO_DNS, dns_backends(backend))
    assert ("ClusterDNSUnreachable < GatewayBridgeDown" in story(verdict)) == explained


def test_a_silent_router_explains_an_unreachable_canary():
    assert story(report(MP0_DARK, UNREACHABLE))[1:] == ["LocalPodUnreachable < ManagementPortUnreachable"]


@pytest.mark.parametrize(
    "steps",
    [
        [dns_backends()],
        [dns_backends("10.41.6.7:5353"), edit("canary", dns_had_no_backends=True)],
        [absent("southbound"), edit("canary", dns_refused=True)],
    ],
    ids=["no backends", "they have just come back", "refused"],
)
def test_dns_without_servers_leaves_the_node_alone(steps):
    verdict = report(NO_DNS, *steps)
    assert (story(verdict), verdict.node_status) == (["ClusterDNSUnreachable critical"], "ok")
    assert verdict.findings[0].scope == "control-plane"
    assert "ClusterDNSUnreachable critical" in story(report(NO_VIP, NO_DNS, *steps))


def off(name, third_octet, **fields):
    lost = silent(f"10.41.{third_octet}.1", MP0, "echo")
    return peer(name, third_octet, small=lost, full=lost, **fields)


@pytest.mark.parametrize(
    ("peers", "backends", "node_status"),
    [
        ((off("n8", 8), peer("n9", 10)), ("10.41.9.7:53",), "ok"),
        ((off("n8", 8),), ("10.41.9.7:53",), "ok"),
        ((off("n8", 8), peer("n9", 10)), ("10.41.9.7:53", "10.41.10.7:53"), "critical"),
        ((off("n8", 8, ready=True), off("n9", 10, ready=True)), ("10.41.9.7:53",), "critical"),
    ],
    ids=["on a peer that is off", "on the only peer", "one is on a peer that answers", "this node is cut off"],
)
def test_dns_pods_on_silent_peers(peers, backends, node_status):
    verdict = report(NO_DNS, dns_backends(*backends), edit("tunnels", peers=peers))
    (finding,) = (finding for finding in verdict.findings if finding.reason == "ClusterDNSUnreachable")
    assert (verdict.node_status, finding.scope == "control-plane") == (node_status, node_status == "ok")


@pytest.mark.parametrize(
    ("steps", "severity", "node_status"),
    [
        ([LOSSY_DNS, dns_backends("10.41.6.7:5353", "10.41.6.8:5353")], "warning", "warning"),
        ([LOSSY_DNS, dns_backends("10.41.9.7:53", "10.41.10.7:53")], "warning", "unknown"),
        (
            [
                LOSSY_DNS,
                dns_backends("10.41.9.7:53", "10.41.10.7:53"),
                edit("tunnels", peers=(off("n8", 8), peer("n9", 10))),
            ],
            "warning",
            "ok",
        ),
        ([FAILING_DNS, dns_backends("10.41.6.7:5353")], "critical", "critical"),
        ([FAILING_DNS, dns_backends("10.41.9.7:53")], "critical", "ok"),
    ],
    ids=["a stale backend here", "loss elsewhere", "a DNS pod's node is off", "errors here", "errors elsewhere"],
)
def test_degraded_dns_marks_only_the_node_that_serves_it_and_clears(steps, severity, node_status):
    broken = assess(made(*steps))
    assert (story(broken.report)[0], broken.report.node_status) == (f"ClusterDNSDegraded {severity}", node_status)
    assert assess(replace(node(), memory=broken.memory, time=NOW + 5)).report.status == "ok"


def test_one_sound_name_server_is_enough():
    both = (from_pod(DNS, "DNS reply"), from_pod("169.254.20.10:53", "DNS reply"))
    assert story(report(FAILING_DNS, edit("canary", dns=both))) == []


def test_lossy_tunnels_explain_lost_queries_that_cross_them_and_no_error():
    lossy = edit("tunnels", peers=(peer("n8", 8, loss=Loss(90, 30)), peer("n9", 10, loss=Loss(90, 30))))
    assert "ClusterDNSDegraded < PacketLoss" in story(report(lossy, LOSSY_DNS, dns_backends("10.41.9.7:53")))
    assert "ClusterDNSDegraded warning" in story(report(lossy, LOSSY_DNS, dns_backends("10.41.6.7:53")))
    assert "ClusterDNSDegraded critical" in story(report(lossy, FAILING_DNS, dns_backends("10.41.9.7:53")))


@pytest.mark.parametrize("fault", [NO_DNS, LOSSY_DNS, FAILING_DNS])
def test_the_steps_lead_first_to_the_dns_pod_that_gets_the_queries(fault):
    pods = facts(pods=Pods((replace(pod("dns-default-k2", "10.41.6.7"), namespace="openshift-dns"),)))
    [finding] = report(fault, pods, dns_backends("10.41.6.7:5353")).findings
    disruptive = [step.command for step in finding.next_steps if step.disruptive]
    assert disruptive[0] == "oc -n openshift-dns delete pod dns-default-k2"
    [finding] = report(fault, pods, dns_backends("10.41.9.7:5353")).findings
    assert not any("DNS_POD" in (step.command or "") for step in finding.next_steps)


def test_an_old_copy_of_the_load_balancer_excuses_nothing():
    assert report(NO_DNS, dns_backends(), last_seen("southbound", 600)).node_status == "critical"


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([absent("canary", "canary_pod")], "skipped"),
        ([UNREACHABLE, absent("canary_pod")], "skipped"),
        ([UNREACHABLE, facts(canary_pod=replace(CANARY, uid="another"))], "skipped"),
        ([edit("canary", vip=None, dns=(), not_tried="it is starting")], "skipped"),
        ([facts(canary=Fact(problem="not read"))], "skipped"),
        ([edit("canary", vip=None, dns=(), not_tried="it does not answer", silent=True)], "unknown"),
        ([NO_VIP, last_seen("canary", 60)], "unknown"),
    ],
    ids=["absent", "just deleted", "just replaced", "starting", "an old snapshot", "frozen", "stale"],
)
def test_a_canary_that_cannot_be_asked_is_no_fault(steps, status):
    verdict = report(*steps)
    assert (verdict.status, story(verdict)) == ("ok", [])
    assert {check(verdict, name).status for name in CHECKS} == {status}
    assert "traffic from pods" in verdict.not_tried


def test_a_healthy_dual_stack_node_leaves_nothing_untried():
    reach = (answered("10.41.6.5:9068", MP0), answered("[fd01::5]:9068", MP0))
    assert report(facts(canary_pod=DUAL), edit("canary", pod=DUAL, reach=reach)).not_tried == ()
