"""What `nodeagent diagnose` can tell with no memory. docs/contributing/incidents.md says the same."""

import json

import pytest

from lab.faults import FAULTS, INCIDENTS, inject
from lab.faults.fault import WITH_CANARY, WITH_PEERS
from lab.waiting import wait_until
from tests.scenarios.reading import causes, finding, symptoms

ONE_SHOT_CAUSES = {
    "node-recreated": ("ManagementPortSubnetMismatch",),
    "flow-loop": ("OVSTranslationLoop",),
    "annotation-lost": ("PodAnnotationMissing",),
    "etcd-restore": ("PodUnknownToCNI",),
    "etcd-endpoints-recreated": (),
}


def diagnose(lab):
    return json.loads(lab.node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig).stdout)


@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_incident_seen_afterwards(labs, incident):
    lab = labs(**FAULTS[incident].needs)
    with inject(lab.node, incident):
        assert causes(diagnose(lab)) == ONE_SHOT_CAUSES[incident]


@pytest.mark.parametrize("fault", ["geneve-blocked", "underlay-narrow", "src-route-lost", "dns-blocked"])
def test_it_probes_the_tunnels_and_asks_the_canary(labs, fault):
    lab = labs(**WITH_PEERS, **WITH_CANARY)
    with inject(lab.node, fault):
        wait_until(lambda: causes(diagnose(lab)) == (FAULTS[fault].reason,), f"diagnose to name {fault}'s cause")
    wait_until(lambda: diagnose(lab)["status"] == "ok", "diagnose to find the node healthy")


def test_the_evidence_holds_this_nodes_values(lab):
    old_address = lab.node.plan.subnets[0][2]
    with inject(lab.node, "node-recreated"):
        mismatch = finding(diagnose(lab), "ManagementPortSubnetMismatch")
    assert str(old_address) in mismatch["evidence"]["actual"]
    assert str(old_address) not in mismatch["evidence"]["expected"]
    assert any(lab.node.name in (step["command"] or "") for step in mismatch["next_steps"])


def test_with_every_address_dark_it_still_names_what_failed(lab):
    with inject(lab.node, "all-dark"):
        report = diagnose(lab)
    assert report["status"] == "critical"
    # The flow that drops TCP is named only if its trace ends before the report is due.
    assert [cause for cause in causes(report) if cause != "PacketDroppedByFlow"][:1] == ["ManagementPortUnreachable"]
    assert "ServiceVIPUnreachable" in symptoms(report)
