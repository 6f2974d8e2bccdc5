"""A pod that waits for a network which its own namespace lacks is no fault of the node."""

import pytest

from nodeagent.model import facts as f
from tests.made_up import facts, pod, report, story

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
