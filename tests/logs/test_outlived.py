"""Which errors in saved logs are over, and which are not evidence at all."""

import gzip
import json

import pytest

from tests.logs.cni_errors import ERRORS, REQUEST
from tests.logs.messages import CHATTER, HARMFUL, LOOP, OPENED, SOUTHBOUND, line
from tests.logs.saved import (
    NO_PLUGIN,
    TIMEOUT,
    calm,
    collected,
    fatal,
    journal,
    judged,
    klog,
    pod_log,
    pod_object,
    stamped,
    started,
)
from tests.made_up import NOW, story

pytestmark = pytest.mark.usefixtures("any_day")

LOST = line(HARMFUL["southbound-lost"][2], NOW)
DIAL = stamped(klog(TIMEOUT))
CRASH = f"ovs|00009|{HARMFUL['fatal'][2]}"
CLIENT, EARLIER_CLIENT = (pod_log("router-1", "router", run, "ingress") for run in ("current", "previous"))
OVNKUBE, EARLIER_OVNKUBE = (pod_log("ovnkube-node-a", "ovnkube-controller", run) for run in ("current", "previous"))
STUCK = klog(ERRORS["port not bound"][0])
ADDED = klog(f'{REQUEST} ADD finished CNI request {REQUEST}, result "{{}}", err <nil>', 5, "I")
UNREADY = journal("kubelet", klog(NO_PLUGIN))
READY = klog("Default node network controller initialized and ready.", 9, "I")
CRICTL = "sos/sos_commands/crio/containers/logs/crictl_logs_-t_"
JOURNALS = "sos/sos_commands/logs/journalctl_--no-pager_--boot"
NOT_STARTED = journal("systemd", "Failed to start Open vSwitch Database Unit.")
UP = journal("ovsdb-server", f"ovs|00002|{CHATTER}")
RECIRCULATED = "[  100.000000] openvswitch: ovs-system: deferred action limit reached, drop recirc action\n"


def looped(host, at=0):
    return journal("ovs-vswitchd", f"ovs|00050|{LOOP}", at, host)


# An input in which the error is over, and a close one in which it is not.
PAIRS = {
    "the log runs on": (line(LOOP, NOW) + line(CHATTER, NOW + 601), line(LOOP, NOW) + line(CHATTER, NOW + 500)),
    "a client runs on": (klog(TIMEOUT) + calm(130), klog(TIMEOUT) + calm(130) + klog(TIMEOUT, 131)),
    "across New Year": (
        klog(TIMEOUT, -5 * 86400) + calm(0),
        klog(TIMEOUT, -5 * 86400) + calm(-4 * 86400) + klog(TIMEOUT),
    ),
    "seconds since the boot": (RECIRCULATED + "[ 9000.000000] eth0: up\n", RECIRCULATED + "[  101.000000] eth0: up\n"),
    "a lost connection is logged once": (
        LOST + line(f"reconnect|INFO|{SOUTHBOUND}: connected", NOW + 1),
        LOST + line(CHATTER, NOW + 86400),
    ),
    "its own restart": (
        line(LOOP, NOW) + line(OPENED, NOW + 5, 1),
        line(LOOP, NOW) + line(OPENED.replace("ovs-vswitchd", "ovn-controller"), NOW + 5, 1),
    ),
    "its own host runs on": (
        looped("n7") + journal("systemd", "tick", 900),
        looped("n7") + journal("systemd", "tick", 900, "n8"),
    ),
    "its own host boots": (
        UNREADY + "-- Boot 77aa --\n" + journal("systemd", "up", 40),
        UNREADY + "-- Boot 77aa --\n" + journal("systemd", "up", 40, "n8"),
    ),
    "a journal goes on without a dead daemon": (
        journal("ovs-vswitchd", CRASH) + journal("ovs-vswitchd", f"ovs|00001|{OPENED}", 2),
        journal("ovs-vswitchd", CRASH) + journal("systemd", "tick", 9000),
    ),
    "a paste goes on with another program": (fatal() + calm(1000), stamped(fatal()) + line(CHATTER, NOW + 1000)),
    "a crash loop": (fatal() + started(10), (fatal() + started(10)) * 3),
    "ready at last": (fatal() * 5 + READY, READY + fatal(at=20)),
    "the pod gets its network": (STUCK + ADDED, STUCK + ADDED.replace("shop/", "bank/")),
    "rotation": (
        {
            "ovs-vswitchd.log.1.gz": gzip.compress(line(LOOP, NOW).encode()),
            "ovs-vswitchd.log": line(CHATTER, NOW + 900),
        },
        {"a/ovs-vswitchd.log": line(LOOP, NOW), "b/ovs-vswitchd.log": line(CHATTER, NOW + 900)},
    ),
    "a recovery after rotation": (
        {"ovn-controller.log.1": LOST, "ovn-controller.log": line(f"reconnect|INFO|{SOUTHBOUND}: connected", NOW + 9)},
        {"ovn-controller.log": LOST, "ovn-controller.log.1": line(f"reconnect|INFO|{SOUTHBOUND}: connected", NOW - 9)},
    ),
    "a container's next start": (
        {EARLIER_OVNKUBE: stamped(fatal()), OVNKUBE: stamped(calm(10), 10)},
        {EARLIER_OVNKUBE: stamped(fatal()), OVNKUBE: ""},
    ),
    "a container that keeps restarting": (
        {EARLIER_CLIENT: DIAL, CLIENT: stamped(calm(10), 10), **pod_object("router-1", "n7", "ingress", router=1)},
        {EARLIER_CLIENT: DIAL, CLIENT: stamped(calm(10), 10), **pod_object("router-1", "n7", "ingress", router=9)},
    ),
    "the kubelet's files": (
        {
            "pods/ovn_ovnkube-node-a_7/ovnkube-node/0.log": fatal(),
            "pods/ovn_ovnkube-node-a_7/ovnkube-node/1.log": calm(9),
        },
        {
            "pods/ovn_ovnkube-node-a_7/ovnkube-node/8.log": fatal(),
            "pods/ovn_ovnkube-node-a_7/ovnkube-node/9.log": calm(9),
        },
    ),
    "crictl's files": (
        {f"{CRICTL}b": stamped(fatal()), f"{CRICTL}a": stamped(started(9) + klog("up", 9, "I", "ovnkube.go"), 9)},
        {f"{CRICTL}b": stamped(fatal()), f"{CRICTL}a": stamped(calm(9000), 9000)},
    ),
    "the next boot's journal": (
        {f"{JOURNALS}_-1": NOT_STARTED, JOURNALS: journal("systemd", "Started Open vSwitch Database Unit.", 90) + UP},
        {f"{JOURNALS}_-1": journal("systemd", "Started Open vSwitch Database Unit.", -90) + UP, JOURNALS: NOT_STARTED},
    ),
    "a client is silent until the collection": ({CLIENT: DIAL, **collected(4000)}, {CLIENT: DIAL, **collected(60)}),
    "a dead program is silent too": (
        {EARLIER_OVNKUBE: stamped(fatal()), **collected(4000)},
        {OVNKUBE: stamped(fatal()), **collected(4000)},
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_an_error_that_is_over_stays_as_a_note(tmp_path, name):
    over, active = (judged(tmp_path / str(number), files) for number, files in enumerate(PAIRS[name]))
    assert (over.status, [finding.severity for finding in over.findings]) == ("ok", ["info"])
    assert not any(step.disruptive for step in over.findings[0].next_steps)
    assert active.status in ("warning", "critical")
    assert active.findings[0].reason == over.findings[0].reason


QUOTATIONS = {
    "a dump": {"a.log": f'  (string) (len=90) "{TIMEOUT}"\n'},
    "a log in a string": {"a.log": klog(f"installer said: {json.dumps(klog('x') + klog(TIMEOUT))}")},
    "a log after a header": {"a.log": klog(f"the container said {fatal()}")},
    "an Event": {"a.log": klog(f"Event(v1.ObjectReference{{}}): NodeInstallerDegraded: {TIMEOUT}", level="I")},
    "YAML": {"pods.txt": f"apiVersion: v1\nitems:\n- message: |\n    {klog(TIMEOUT)}    {line(LOOP, NOW)}"},
    "JSON": {"pods.txt": json.dumps({"apiVersion": "v1", "message": TIMEOUT}, indent=2)},
    "the collector's log": {"mg/gather.logs": 'Error from server: endpoints "host-etcd-2" not found\n'},
    "the collector's terminal": {"a.txt": '[must-gather-x7k2p] POD endpoints "host-etcd-2" not found\n'},
    "an operator": {pod_log("operator-1", "operator"): stamped(STUCK + fatal() + line(LOOP, NOW))},
    "the kubelet": {"a.log": journal("kubelet", klog("Failed to add flows, error: of some container"))},
    "a command in a sosreport": {"sos/sos_commands/systemd/systemctl_status_--all": looped("n7")},
}


@pytest.mark.parametrize("name", QUOTATIONS)
def test_a_quotation_is_no_evidence(tmp_path, name):
    verdict = judged(tmp_path, {"clean.log": calm(0), **QUOTATIONS[name]})
    # Some of the lines that quote are errors themselves, of unknown meaning.
    is_an_error = name in ("a log in a string", "a log after a header", "an operator", "the kubelet")
    assert (verdict.status, story(verdict)) == ("unknown" if is_an_error else "ok", [])


def test_an_object_alone_is_unknown(tmp_path):
    assert judged(tmp_path, QUOTATIONS["YAML"]).status == "unknown"


@pytest.mark.parametrize(
    "sign",
    [
        {"mg/timestamp": "2021-01-06 09:00:00.5 +0000 UTC m=+0.3\n"},
        {pod_log("a", "b"): "2021-01-06T09:00:00Z " + calm(0)},
    ],
    ids=["its timestamp", "its other lines"],
)
def test_a_line_with_no_year_takes_the_archives(tmp_path, sign):
    files = {"mg/host_service_logs/masters/ovs-vswitchd_service.log": looped("n7", -6 * 86400) + looped("n7"), **sign}
    evidence = judged(tmp_path, files).findings[0].evidence
    assert (evidence["first"], evidence["last"]) == ("2020-12-30T10:00:00Z", "2021-01-05T10:00:00Z")
