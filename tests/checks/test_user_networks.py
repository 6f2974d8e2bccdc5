"""What the findings of EgressIPs and user-defined networks explain, and what explains them."""

import pytest

from nodeagent.model import facts as f
from nodeagent.model.facts.audits import Audited, Difference
from tests.made_up import CANARY, absent, edit, facts, from_pod, report, story


def found(audit, reason, network="default", **fields):
    difference = Difference(reason, "It", "is wrong", network=network, **fields)
    return facts(audits={audit: Audited(1, (difference,))})


CANARY_CUT_OFF = edit("canary", vip=from_pod("172.30.0.1:443", failed_phase="connect"))
NETWORK = found("network_hosts", "UserDefinedNetworkBroken", "blue")
CASES = {
    "the canary's own EgressIP": (
        [found("egress_ips", "EgressIPStale", pods=(CANARY.key,)), CANARY_CUT_OFF],
        ["EgressIPStale warning", "PodCannotReachVIP < EgressIPStale"],
    ),
    "another pod's": (
        [found("egress_ips", "EgressIPStale", pods=("shop/cart",)), CANARY_CUT_OFF],
        ["EgressIPStale warning", "PodCannotReachVIP critical"],
    ),
    "an address that is no pod's": (
        [found("egress_addresses", "EgressIPStale"), CANARY_CUT_OFF],
        ["EgressIPStale warning", "PodCannotReachVIP critical"],
    ),
    "a network explains nothing on the default one": (
        [NETWORK, CANARY_CUT_OFF],
        ["PodCannotReachVIP critical", "UserDefinedNetworkBroken warning"],
    ),
    "all networks need Open vSwitch": (
        [NETWORK, facts(vswitchd=f.Daemon("dead"))],
        ["OVSDown critical", "UserDefinedNetworkBroken < OVSDown"],
    ),
    "a localnet": ([found("localnets", "LocalnetMappingMissing", "vlan")], ["LocalnetMappingMissing warning"]),
}


@pytest.mark.parametrize("name", CASES)
def test_causes(name):
    steps, expected = CASES[name]
    assert sorted(story(report(*steps))) == expected


def test_they_are_listed_as_not_tried_only_where_there_are_some():
    unknown = facts(audits={"network_hosts": Audited(untried={"blue": "the host's side is not known"})})
    assert "user-defined networks" in report(unknown).not_tried
    assert "user-defined networks" not in report(absent("audits")).not_tried
