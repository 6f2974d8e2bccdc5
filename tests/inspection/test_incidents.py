"""Archives taken of the lab while it is healthy or broken. docs/contributing/inspect.md has the same table."""

from datetime import UTC, datetime, timedelta

import pytest

from lab.archives.must_gather import write_must_gather
from lab.archives.sosreport import write_sosreport
from lab.faults import INCIDENTS, inject
from tests.inspection.running import verdicts

# From a must-gather, from a sosreport, and from both.
SEEN = {
    "node-recreated": ("PodOutsideSubnet", "ManagementPortSubnetMismatch", "ManagementPortSubnetMismatch"),
    "node-recreated-ovn-stale": ("ManagementPortStaleInOVN",) * 3,
    "flow-loop": ("OVSTranslationLoop",) * 3,
    "annotation-lost": ("PodAnnotationMissing", "ok", "PodAnnotationMissing"),
    "etcd-restore": ("PodUnknownToCNI", "ok", "PodUnknownToCNI"),
    "etcd-endpoints-recreated": ("ok",) * 3,
    "subnet-missing": ("NodeSubnetMissing", "ok", "NodeSubnetMissing"),
}


def seen(lab, folder):
    must_gather, sosreport = write_must_gather(lab, folder), write_sosreport(lab.node, folder)
    return tuple(verdicts(*paths)["w0"] for paths in ([must_gather], [sosreport], [must_gather, sosreport]))


@pytest.mark.parametrize("fault", dict.fromkeys([*INCIDENTS, *SEEN]))
def test_an_incident(labs, tmp_path, fault):
    lab = labs(control_plane_node=True)
    with inject(lab.node, fault):
        assert seen(lab, tmp_path) == SEEN[fault]


def test_before_interconnect(labs, tmp_path):
    lab = labs(layout="old")
    assert seen(lab, tmp_path / "healthy") == ("ok",) * 3
    with inject(lab.node, "node-recreated-ovn-stale"):
        root = write_must_gather(lab, tmp_path / "stale")
    assert verdicts(root) == {"w0": "ManagementPortStaleInOVN"}
    (root / "network_logs/leader_sbdb.gz").unlink()  # which leaves ovn-controller's Claiming line
    assert verdicts(root) == {"w0": "ManagementPortStaleInOVN"}


def test_a_stale_load_balancer_counts_unless_it_changed_during_the_collection(labs, tmp_path):
    lab = labs(control_plane_node=True)
    with inject(lab.node, "balancer-stale"):
        root = write_must_gather(lab, tmp_path)
    assert verdicts(root) == {"w0": "ok"}
    (root / "timestamp").write_text(f"{datetime.now(UTC) + timedelta(minutes=2):%Y-%m-%d %H:%M:%S} +0000 UTC\n")
    assert verdicts(root) == {"w0": "ServiceLoadBalancerStale"}
