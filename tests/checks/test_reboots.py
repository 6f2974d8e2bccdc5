"""What the kubelet reports after a boot, and what of it is a fault."""

import json
from datetime import UTC, datetime

import msgspec
import pytest
from msgspec.structs import replace

from nodeagent.kube.pods import PodObject, gather
from tests.checks.test_new_pods import REFUSED, UNSEEN, ended, event, ovnkube
from tests.made_up import NOW, facts, report, story

DAYS = 10 * 86400
CREATING = {"waiting": {"reason": "ContainerCreating"}}
KILLED = {"terminated": {"exitCode": 255, "reason": "Unknown"}}
COMPLETED = {"terminated": {"exitCode": 0, "reason": "Completed"}}


def booted(ago):
    return lambda snapshot: replace(snapshot, booted_at=NOW - ago)


def stamp(ago):
    return datetime.fromtimestamp(NOW - ago, UTC).isoformat()


def old_pod(state=CREATING, sandbox="False", changed=900, policy="Always", last=KILLED):
    annotations = {"k8s.ovn.org/pod-networks": '{"default":{"ip_addresses":["10.41.6.20/23"]}}'}
    metadata = {"name": "new", "namespace": "shop", "uid": "uid-new", "annotations": annotations}
    conditions = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(DAYS)}]
    if sandbox:
        conditions += [{"type": "PodReadyToStartContainers", "status": sandbox, "lastTransitionTime": stamp(changed)}]
    status = {"phase": "Running", "conditions": conditions, "containerStatuses": [{"state": state, "lastState": last}]}
    text = json.dumps({"metadata": metadata, "spec": {"restartPolicy": policy}, "status": status})
    return facts(pods=gather([msgspec.json.decode(text, type=PodObject).digest()]))


def alarms(*steps):
    return [told for told in story(report(*steps)) if not told.endswith(" info")]


@pytest.mark.parametrize("state", [CREATING, KILLED])
def test_a_pod_that_got_no_new_sandbox_is_stuck(state):
    [finding] = report(old_pod(state), event(REFUSED)).findings
    assert (finding.reason, "no network for 15 min" in finding.summary) == ("CNIServerDown", True)


@pytest.mark.parametrize(
    "pod",
    [
        old_pod({"waiting": {"reason": "CrashLoopBackOff"}}, "True"),
        old_pod({"waiting": {"reason": "CrashLoopBackOff"}}, None),
        old_pod({"waiting": {"reason": "CrashLoopBackOff"}}),
        old_pod({"running": {}}),
        old_pod(KILLED, policy="Never"),
        old_pod(COMPLETED, policy="OnFailure"),
        old_pod(changed=119),
    ],
)
def test_a_pod_that_needs_no_sandbox_or_has_just_lost_it_is_not(pod):
    assert alarms(pod, event(REFUSED)) == []


@pytest.mark.parametrize(("pod", "grace"), [(old_pod(), 300), (old_pod(sandbox=None, last={}), 120)])
def test_a_pods_grace_starts_anew_at_a_boot(pod, grace):
    assert alarms(pod, event(REFUSED), booted(grace - 1)) == []
    assert alarms(pod, event(REFUSED), booted(grace + 1)) == ["CNIServerDown critical"]


@pytest.mark.parametrize("runs", [(), (ended(1800, DAYS),), (ended(310, 200), ended(600, 200))])
def test_ovnkube_is_idle_only_since_the_boot(runs):
    idle = ovnkube(age=DAYS, waiting="ContainerCreating", runs=runs)
    assert alarms(UNSEEN, idle, booted(299)) == []
    assert "has not run for 5 min" in report(UNSEEN, idle, booted(301)).findings[0].summary


def test_a_start_that_a_reboot_ended_is_no_crash():
    second_start = ovnkube(running_since=NOW - 40, runs=(ended(70, 300),))
    assert alarms(UNSEEN, second_start, booted(90)) == []
    assert alarms(UNSEEN, second_start, booted(400)) == ["OVNKubeDown critical"]
