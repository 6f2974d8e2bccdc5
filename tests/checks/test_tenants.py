"""A pod that waits for a network which its own namespace lacks is no fault of the node."""

import time

import pytest
from msgspec.structs import replace

from nodeagent.model import facts as f
from nodeagent.settings import Settings
from nodeagent.sources.logs.ovnkube import OvnkubeDigest
from tests.logs.saved import journal, judged, klog, stamped
from tests.made_up import NOW, facts, pod, report, story, unreadable

SANDBOX = "FailedCreatePodSandBox"
TIMED_OUT = "failed to get pod annotation: timed out waiting for annotations: context deadline exceeded"
NO_PRIMARY = 'invalid primary network state for namespace "shop": a valid primary user defined network must be present'
NO_DEFINITION = "Multus: [shop/new/uid-new]: cannot find a network-attachment-definition (blue) in namespace (shop): "
OF_THE_TENANT = (f.PodEvent("uid-new", "ErrorReconcilingPod", NO_PRIMARY), f.PodEvent("uid-new", SANDBOX, TIMED_OUT))


def waits(*pods, events=OF_THE_TENANT):
    return report(facts(pods=f.Pods(waiting=pods), pod_events=events))


def test_a_missing_primary_network_is_a_note_that_quotes_the_event():
    verdict = waits(pod("new"))
    assert (verdict.status, story(verdict)) == ("ok", ["PodAnnotationMissing info"])
    assert NO_PRIMARY in verdict.findings[0].summary


def test_it_hides_no_other_pod():
    verdict = waits(pod("new"), pod("other"))
    assert story(verdict) == ["PodAnnotationMissing critical"]
    assert verdict.findings[0].evidence["pod"] == "other"


def test_once_the_pod_has_its_annotation_the_event_is_past():
    unbound = f.PodEvent("uid-new", SANDBOX, "timed out waiting for OVS port binding")
    assert story(waits(pod("new", "10.41.6.20"), events=(unbound, OF_THE_TENANT[0]))) == ["PodPortNotBound critical"]


@pytest.mark.parametrize(
    ("why", "severity"),
    [('network-attachment-definitions.k8s.cni.cncf.io "blue" not found', "info"), ("i/o timeout", "warning")],
)
def test_an_additional_network_that_is_not_defined(why, severity):
    events = (f.PodEvent("uid-new", SANDBOX, NO_DEFINITION + why),)
    assert story(waits(pod("new", "10.41.6.20"), events=events)) == [f"CNIRequestFailed {severity}"]


DAY = 86400
REFUSAL = f"failed to create *v1.Pod shop/new, error: addLogicalPort failed for shop/new: {NO_PRIMARY}"
NO_EVENTS, NO_LOG = unreadable("pod_events"), unreadable("ovnkube_log")
NOTE, DOUBT, FAULT = (
    (status, [f"PodAnnotationMissing {severity}"])
    for status, severity in (("ok", "info"), ("unknown", "info"), ("critical", "critical"))
)


def elsewhere(age, *addresses, namespace="bank"):
    return replace(pod(f"of-{namespace}", *addresses, age=age), namespace=namespace)


def watched_for(seconds):
    return lambda snapshot: replace(snapshot, watched_for=seconds)


def outcome(waiting, networked, *steps):
    verdict = report(facts(pods=f.Pods(tuple(networked), tuple(waiting))), *steps)
    return verdict.status, story(verdict)


OLD, YOUNG = pod("new", age=DAY), pod("new", age=300)
LATER, EARLIER = elsewhere(200, "10.41.6.9"), elsewhere(2 * DAY, "10.41.6.9")


@pytest.mark.parametrize(
    ("waiting", "networked", "steps", "expected"),
    [
        pytest.param([OLD], [LATER], [], NOTE, id="the Event has expired"),
        pytest.param([OLD, elsewhere(DAY, namespace="zoo")], [LATER], [], NOTE, id="two tenants"),
        pytest.param([pod("new", age=1800)], [LATER], [NO_EVENTS], NOTE, id="a kubelet's credentials"),
        pytest.param([YOUNG], [LATER], [NO_EVENTS, NO_LOG], NOTE, id="neither Events nor a log"),
        pytest.param([OLD], [EARLIER], [], DOUBT, id="no pod has come since"),
        pytest.param([OLD], [EARLIER], [NO_EVENTS], DOUBT, id="no pod since, and no Events"),
        pytest.param([OLD, elsewhere(DAY, namespace="zoo")], [EARLIER], [], FAULT, id="no namespace is served"),
        pytest.param([YOUNG], [LATER], [NO_LOG], FAULT, id="the Event would be there"),
        pytest.param([YOUNG], [LATER], [NO_EVENTS], FAULT, id="the log would have it"),
        pytest.param([OLD], [LATER], [watched_for(DAY)], FAULT, id="the agent would have heard"),
        pytest.param([OLD], [LATER, pod("cart", "10.41.6.8", age=2 * DAY)], [], FAULT, id="it needs no network"),
        pytest.param([replace(OLD, sandbox_lost_at=NOW - DAY / 2)], [LATER], [], FAULT, id="it once had a network"),
        pytest.param([elsewhere(DAY, namespace="openshift-dns")], [LATER], [], FAULT, id="the platform's pod"),
        pytest.param([elsewhere(DAY, namespace="default")], [LATER], [], FAULT, id="a namespace older than any label"),
    ],
)
def test_with_no_word_from_ovnkube_it_is_judged_by_difference(waiting, networked, steps, expected):
    assert outcome(waiting, networked, *steps) == expected


@pytest.mark.parametrize(("age", "said_ago", "expected"), [(300, 100, NOTE), (DAY, DAY - 600, NOTE), (300, 400, FAULT)])
def test_ovnkubes_log_stands_in_for_the_event_however_long_the_pod_waits(monkeypatch, age, said_ago, expected):
    digest = OvnkubeDigest("ovnkube", Settings(node_name="n7"))
    monkeypatch.setattr(time, "time", lambda: NOW)
    digest.read(stamped(klog(REFUSAL, -said_ago, "I"), -said_ago))
    log = facts(ovnkube_log=f.Log("the log", digest.events()))
    assert outcome([pod("new", age=age)], [EARLIER], NO_EVENTS, log, watched_for(DAY)) == expected


@pytest.mark.parametrize(("namespace", "status"), [("shop", "ok"), ("bank", "warning")])
def test_in_saved_logs_the_tenants_words_excuse_the_timeouts_of_its_own_pods(tmp_path, namespace, status):
    failed = f'"Failed to create sandbox for pod" err="{TIMED_OUT}" pod="{namespace}/new"'
    kubelet = "".join(journal("kubenswrapper", klog(failed, at), at) for at in range(120, 4000, 130))
    verdict = judged(tmp_path, {"ovnkube.log": klog(REFUSAL), "kubelet.log": kubelet})
    assert (verdict.status, [each.reason for each in verdict.findings]) == (status, ["PodAnnotationMissing"])


@pytest.mark.parametrize(
    "text",
    [
        REFUSAL,
        f"retry add failed final attempt for *v1.Pod shop/new: error: {NO_PRIMARY}",
        NO_DEFINITION + '"b" not found',
    ],
)
def test_a_saved_log_that_ends_in_the_tenants_words_is_ok(tmp_path, text):
    verdict = judged(tmp_path, klog(text))
    assert (verdict.status, [each.severity for each in verdict.findings]) == ("ok", ["info"])
