"""Healthy nodes, quiet and busy, raise no alarm."""

import json
import time

import pytest

from lab.agent import reasons, unknown_checks
from lab.faults import inject
from lab.faults.fault import WITH_PEERS

CHURN_SECONDS = 120


@pytest.mark.parametrize("families", ["ipv4", "ipv6", "dual"])
@pytest.mark.parametrize("layout", ["current", "old"])
def test_a_healthy_node_is_ok(labs, layout, families):
    lab = labs(layout=layout, families=families)
    result = lab.node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig)
    report = json.loads(result.stdout)
    assert (result.returncode, report["status"], reasons(report), unknown_checks(report)) == (0, "ok", [], [])


@pytest.mark.alone
def test_two_minutes_of_churn_raise_no_warning(lab):
    pods_seen = set()
    with lab.node.agent("--kubeconfig", lab.agent_kubeconfig) as agent:
        agent.wait_until_informed()
        with inject(lab.node, "churn"):
            deadline = time.monotonic() + CHURN_SECONDS
            while time.monotonic() < deadline:
                assert agent.report()["status"] == "ok", agent.get("/diagnose").text
                pods_seen.update(pod.name for pod in lab.node.pods.all)
                time.sleep(0.5)
        history = agent.get("/history?format=json").text
    assert len(pods_seen) > 200
    assert "warning" not in history
    assert "critical" not in history


def test_a_node_that_comes_back_unchanged_is_only_noted(lab, watched):
    with watched(lab) as agent:
        agent.wait_until_informed()
        with inject(lab.node, "node-recreated-unchanged"):
            report = agent.wait_for(lambda report: reasons(report) == ["NodeRecreated"])
    assert report["status"] == "ok"


def test_records_that_are_soon_put_right_raise_no_alarm(labs, watched):
    """As when a peer joins, or a pod starts."""

    def is_waiting(report):
        return all("too new" in check["detail"] for check in report["checks"] if check["name"] in audits)

    lab, audits = labs(**WITH_PEERS), ("peer_routes", "pod_bindings")
    with watched(lab) as agent:
        agent.wait_until_informed()
        with inject(lab.node, "peer-route-lost"), inject(lab.node, "running-pod-unbound"):
            agent.wait_for(is_waiting)
        agent.wait_for(lambda report: not any("too new" in check["detail"] for check in report["checks"]))
        history = agent.get("/history?format=json").text
    assert "PeerRouteStale" not in history
    assert "PodPortBroken" not in history


def test_a_one_shot_leaves_out_a_young_pod_but_not_an_old_one(lab):
    def found(*options):
        return reasons(
            json.loads(lab.node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig, *options).stdout)
        )

    with inject(lab.node, "running-pod-unbound"):
        assert (found(), found("--pod-grace", "1h")) == (["PodPortBroken"], [])
