"""ovnkube that no longer follows the API, and a database that cannot write: from the line to the finding."""

import time
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.logs.writers import OVN_DATABASE, OVNKUBE
from nodeagent.model import facts as f
from nodeagent.settings import Settings
from nodeagent.sources.logs.digests import DaemonDigest
from nodeagent.sources.logs.ovnkube import OvnkubeDigest
from tests.checks.test_new_pods import heartbeats, ovnkube, stuck
from tests.logs.messages import line
from tests.made_up import API_DARK, NOW, edit, facts, made, pod, port, report, story, with_ports

WATCH = 'reflector.go:227] "Failed to watch" err="failed to list *v1.Pod: {}" logger="UnhandledError"'
REFUSED = WATCH.format("Unauthorized")
FORBIDDEN = WATCH.format(r"pods is forbidden: User \"system:ovn-node:n7\" cannot list resource \"pods\"")
LAST_TRY = "obj_retry.go:374] default: retry {} failed final attempt for {}: error: {}"
DROPPED = "obj_retry.go:287] default: dropping retry entry for {}: exceeded number of failed attempts"
READY = "default_node_network_controller.go:1126] Default node network controller initialized and ready."
POLICY = "*v1.NetworkPolicy shop/allow"
OUT_OF_SYNC = ["OVNKubeOutOfSync warning"]
FULL = "ovsdb_server|ERR|I/O error: /etc/ovn/ovnsb_db.db: write failed (No space left on device)"


@pytest.fixture(autouse=True)
def _at_the_snapshots_time(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


def klog(text, ago=5, level="E"):
    when = datetime.fromtimestamp(NOW - ago, UTC)
    return f"{when.isoformat()} stderr F {level}{when:%m%d %H:%M:%S.%f}      68 {text}\n"


def again_and_again(text, last=5):
    return [klog(text, last + ago) for ago in (70, 40, 20, 0)]


def given_up(what, error, verb="add", ago=5):
    return [klog(LAST_TRY.format(verb, what, error), ago + 30), klog(DROPPED.format(what), ago, "W")]


def read(name, digest, lines):
    digest.read("".join(lines))
    return facts(**{name: f.Log("a log", digest.events(), short_runs=digest.short_runs())})


def ovnkube_logs(*lines):
    return read("ovnkube_log", OvnkubeDigest(OVNKUBE, Settings(node_name="n7")), lines)


def daemon_logs(name, writer, message, ago=5):
    return read(name, DaemonDigest(writer, Settings(node_name="n7")), [line(message, NOW - ago)])


FAULTS = {
    "Pod: Unauthorized": again_and_again(REFUSED),
    "provide credentials": again_and_again(
        "reflector.go:147] k8s.io/client-go/informers/factory.go:150: Failed to watch *v1.Node: "
        "the server has asked for the client to provide credentials (get nodes)"
    ),
    "pods is forbidden": again_and_again(FORBIDDEN),
    "object not found": given_up(POLICY, "unable to get the port group: object not found"),
    "invalid argument": given_up("*v1.Pod shop/cart", "cannot add a route: invalid argument"),
    "Node n8": [klog("obj_retry.go:287] Dropping retry entry for *v1.Node n8: exceeded number of failed attempts")],
    "shop/web": [klog('services_controller.go:9] Dropping service "shop/web" out of the queue for network=default: x')],
    "egress-1": [klog('egressip.go:9] Dropping Egress IP "egress-1" out of the queue: no such link')],
    "shop/blue": [klog("controller.go:9] Controller nad: dropping shop/blue out of the queue: failed to add the VRF")],
}
LOOK_ALIKES = {
    "a blip": [klog(REFUSED, ago) for ago in (9, 8, 7, 6)],
    "it has stopped": again_and_again(REFUSED, last=80),
    "the API is down": again_and_again(WATCH.format("dial tcp 198.51.100.11:6443: connect: connection refused")),
    "a tenant's network": given_up(POLICY, "invalid primary network state for namespace"),
    "its excuse is older than the window": given_up(POLICY, "invalid primary network state for namespace", ago=580),
    "a tenant's firewall": given_up("*v1.EgressFirewall shop/default", "no such host"),
    "deleted": given_up(POLICY, "timed out", verb="delete"),
    "gone": given_up("*v1.Node n8", 'node "n8" not found'),
    "another node's pod": given_up("*v1.Pod shop/far", "timed out"),
    "an invalid network": [klog("controller.go:9] Controller nad: dropping a/b out of the queue: error parsing it")],
    "what a user wrote": [klog("pods.go:9] annotation: " + DROPPED.format(POLICY), level="I")],
    "restarted": [*given_up(POLICY, "timed out", ago=60), klog(READY, level="I")],
}


@pytest.mark.parametrize("quoted", FAULTS)
def test_it_is_named_quotes_the_line_and_clears(quoted):
    broken = assess(made(ovnkube_logs(*FAULTS[quoted])))
    severity = "critical" if quoted in ("Pod: Unauthorized", "provide credentials") else "warning"
    assert story(broken.report) == [f"OVNKubeOutOfSync {severity}"]
    assert quoted in broken.report.findings[0].summary
    restarted = assess(replace(made(ovnkube(running_since=NOW + 1)), memory=broken.memory, time=NOW + 5)).report
    assert (restarted.status, story(restarted)) == ("ok", [])


def hours_later(hours, memory, *steps):
    return assess(replace(made(*steps), memory=memory, time=NOW + hours * 3600)).report


def test_an_object_is_not_taken_for_mended_when_its_line_grows_old_or_the_agent_restarts():
    memory = assess(made(ovnkube_logs(*given_up(POLICY, "timed out")))).memory
    later = hours_later(1, memory)
    assert (story(later), later.not_tried) == (["OVNKubeOutOfSync info"], ("what ovnkube gave up on",))
    assert "shop/allow" in later.findings[0].summary
    assert "cleared" not in [entry.change for entry in later.history]
    assert (story(hours_later(25, memory)), hours_later(25, memory).not_tried) == (["OVNKubeOutOfSync info"], ())


@pytest.mark.parametrize(
    ("text", "is_mended"),
    [
        ("policy.go:9] Adding network policy shop/allow for network default", True),
        ("policy.go:9] Deleting network policy shop/allow", True),
        (f"obj_retry.go:447] default: retry successful for {POLICY} after 2 failed attempt(s)", True),
        (READY, True),
        ("policy.go:9] Adding network policy shop/allow-more for network default", False),
    ],
)
def test_it_ends_when_ovnkube_takes_the_object_up_again(monkeypatch, text, is_mended):
    digest = OvnkubeDigest(OVNKUBE, Settings(node_name="n7"))
    memory = assess(made(read("ovnkube_log", digest, given_up(POLICY, "timed out")))).memory
    monkeypatch.setattr(time, "time", lambda: NOW + 3600)
    digest.events()
    later = hours_later(1, memory, read("ovnkube_log", digest, [klog(text, -3590, "I")]))
    assert story(later) == ([] if is_mended else ["OVNKubeOutOfSync info"])


def test_or_when_its_pod_is_replaced():
    memory = assess(made(ovnkube_logs(*given_up("*v1.Pod shop/cart", "timed out")))).memory
    assert story(hours_later(1, memory)) == ["OVNKubeOutOfSync info"]
    assert story(hours_later(1, memory, facts(pods=f.Pods((pod("cart", "10.41.6.9", age=-60),))))) == []


@pytest.mark.parametrize("case", LOOK_ALIKES)
def test_what_was_no_fault_is_not_remembered(case):
    assert assess(made(ovnkube_logs(*LOOK_ALIKES[case]))).memory.given_up == {}


@pytest.mark.parametrize("case", LOOK_ALIKES)
def test_a_healthy_log_raises_nothing(case):
    assert story(report(ovnkube_logs(*LOOK_ALIKES[case]))) == []


def test_what_an_earlier_start_gave_up_on_does_not_count():
    log = ovnkube_logs(*given_up(POLICY, "timed out", ago=400))
    assert story(report(log, ovnkube(running_since=NOW - 500))) == OUT_OF_SYNC
    assert story(report(log, ovnkube(running_since=NOW - 350))) == []


def test_a_refusal_explains_the_pods_that_wait():
    told = story(report(ovnkube_logs(*again_and_again(REFUSED)), stuck()))
    assert told == ["OVNKubeOutOfSync critical", "PodAnnotationMissing < OVNKubeOutOfSync"]


def test_another_object_does_not():
    told = story(report(ovnkube_logs(*given_up(POLICY, "timed out")), stuck()))
    assert told == ["PodAnnotationMissing critical", *OUT_OF_SYNC]


def test_an_outage_of_the_api_marks_no_node_during_it_or_after():
    log = ovnkube_logs(*again_and_again(REFUSED))
    seen = assess(made(log, API_DARK))
    assert seen.report.node_status in ("ok", "unknown")
    for later in (5, 10):
        seen = assess(replace(made(log), memory=seen.memory, time=NOW + later))
        assert story(seen.report) == []


def test_an_api_that_refuses_the_agent_too_leaves_the_node_unknown():
    refused = facts(api_session=f.Fact(problem="the API does not accept the credentials from a file (401)"))
    assert report(ovnkube_logs(*again_and_again(REFUSED)), refused).node_status == "unknown"


def test_a_failed_write_stands_until_one_succeeds():
    full = daemon_logs("southbound_log", OVN_DATABASE, FULL, ago=10)
    behind = heartbeats(0, 90, previous_heartbeat=NOW - 30)
    seen = report(full, behind)
    assert story(seen) == ["OVNDatabaseDown critical", "OVNNorthdDown < OVNDatabaseDown"]
    assert seen.findings[0].summary.startswith("The southbound database cannot write /etc/ovn/ovnsb_db.db: No space")
    assert story(report(full, heartbeats(5))) == []
    assert story(report(daemon_logs("southbound_log", OVN_DATABASE, FULL, ago=100))) == []


def test_a_full_disk_that_took_the_log_too_is_named_once_the_heartbeat_is_missed():
    full = facts(northbound_log=f.Log("a log", is_disk_full=True))
    assert story(report(full, heartbeats(110))) == ["OVNDatabaseDown critical", "OVNKubeDown < OVNDatabaseDown"]
    assert story(report(full, heartbeats(20))) == []


@pytest.mark.parametrize(
    ("message", "why"),
    [
        ("Not claiming lport {}, chassis a requested-chassis n8 pb->chassis", "is meant for chassis n8"),
        ("Mismatch iface-id-ver for lport {}, expected u1, found u2", "UID u1 in OVN, and for u2 in OVS"),
    ],
)
def test_one_line_of_ovn_controller_says_why_a_port_is_not_bound(message, why):
    def summary(name, *steps):
        log = daemon_logs("ovn_controller_log", f.OVN_CONTROLLER, f"binding|INFO|{message.format(name)}", ago=400)
        [found] = report(log, stuck("10.41.6.20"), with_ports(port("new0", iface_id="shop_new")), *steps).findings
        return found.summary

    assert why in summary("shop_new")
    assert why not in summary("shop_other")
    of_the_same_name = replace(made(stuck("10.41.6.20")).facts.pods.value.waiting[0], scheduled_at=NOW - 200)
    assert why not in summary("shop_new", edit("pods", waiting=(of_the_same_name,)))
