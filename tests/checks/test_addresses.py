"""An address that is listed and unusable, and a subnet that the cluster does not have."""

import pytest

from nodeagent.model import facts as f
from nodeagent.model.facts.audits import Audited, Difference
from tests.made_up import (
    CURRENT_ROUTES,
    MP0,
    annotated,
    bridge,
    edit,
    facts,
    gateway_config,
    mp0,
    peer,
    report,
    routed,
    story,
    unreadable,
)

V4 = ("198.51.100.7/24", "169.254.0.2/17")
DUAL_STACK = (
    annotated(
        node_subnets='{"default":["10.41.6.0/23","fd10:0:0:7::/64"]}',
        l3_gateway_config=gateway_config(ip_addresses=["198.51.100.7/24", "2001:db8::7/64"]),
    ),
    routed(f"{CURRENT_ROUTES}fd10::/48 via fd10:0:0:7::1 dev {MP0}\nfd10:0:0:7::/64 dev {MP0}\n::/0 dev br-ex"),
    mp0(addresses=("10.41.6.2/23", "fd10:0:0:7::2/64")),
    bridge(addresses=(*V4, "2001:db8::7/64", "fd69::2/112")),
    facts(southbound=f.Southbound(f.PortRecord("0a:58:0a:29:06:02", ("10.41.6.2", "fd10:0:0:7::2")))),
)


@pytest.mark.parametrize(
    ("finding", "step"),
    [
        ("MasqueradeAddressMissing warning", bridge(addresses=(*V4, "2001:db8::7/64"), dad_failed=("fd69::2/112",))),
        ("NodeAddressConflict critical", bridge(addresses=(*V4, "fd69::2/112"), dad_failed=("2001:db8::7/64",))),
        ("ManagementPortAddressMissing critical", mp0(addresses=("10.41.6.2/23",), dad_failed=("fd10:0:0:7::2/64",))),
    ],
)
def test_a_dadfailed_address(finding, step):
    verdict = report(*DUAL_STACK, step)
    assert story(verdict) == [finding]
    assert "dadfailed" in verdict.findings[0].summary


def test_a_dadfailed_address_that_the_node_does_not_need():
    assert story(report(*DUAL_STACK, bridge(dad_failed=("2001:db8::99/64",)))) == []


OUTSIDE = annotated(node_subnets='{"default":["10.99.6.0/23"]}')
SET_UP_OUTSIDE = (
    OUTSIDE,
    mp0(addresses=("10.99.6.2/23",), mac="0a:58:0a:63:06:02"),
    routed(CURRENT_ROUTES.replace("10.41.6.", "10.99.6.")),
    facts(southbound=f.Southbound(f.PortRecord("0a:58:0a:63:06:02", ("10.99.6.2",))), pods=f.Pods()),
)


@pytest.mark.parametrize("steps", [SET_UP_OUTSIDE, (*SET_UP_OUTSIDE, unreadable("node"))])
def test_a_subnet_outside_the_clusters_range(steps):
    verdict = report(*steps)
    assert story(verdict) == ["NodeSubnetInvalid critical"]
    assert "10.99.6.0/23 is outside the cluster's range 10.40.0.0/14" in verdict.findings[0].summary


def test_it_is_the_cause_before_ovnkube_has_taken_the_subnet_up():
    assert [each for each in story(report(OUTSIDE)) if "<" not in each] == ["NodeSubnetInvalid critical"]


FURTHER_RANGE = f"10.80.0.0/14 via 10.41.6.1 dev {MP0}"
LOST_ROUTE = CURRENT_ROUTES.replace(f"10.40.0.0/14 via 10.41.6.1 dev {MP0}", "")
NO_PEERS, NO_SNAT_RANGE = edit("tunnels", peers=()), edit("translations", snat_sources=("10.41.6.9",))
NO_WAY_BACK = Difference("GatewayRouterRouteMissing", "GR_n7", "has no route back", is_total=True, network="default")
OLD_LAYOUT = f"10.41.6.0/23 dev {MP0}\n172.30.0.0/16 via 10.41.6.1 dev {MP0}\n0.0.0.0/0 via 198.51.100.1 dev br-ex"


def way_back(audited):
    return facts(audits={"gateway_routes": audited})


@pytest.mark.parametrize("audited", [Audited(1, (NO_WAY_BACK,)), Audited(1, waiting=(NO_WAY_BACK.reason,))])
def test_with_snat_for_each_pod_the_gateway_routers_routes_show_the_ranges(audited):
    found = story(report(*SET_UP_OUTSIDE, edit("translations", snat_sources=("10.99.6.9",)), way_back(audited)))
    assert [each for each in found if "<" not in each] == ["NodeSubnetInvalid critical"]


@pytest.mark.parametrize(
    "steps",
    [
        (routed(LOST_ROUTE + FURTHER_RANGE), NO_SNAT_RANGE, edit("tunnels", peers=(peer("n8", 8),))),
        (routed(LOST_ROUTE + FURTHER_RANGE), NO_PEERS),
        (routed(LOST_ROUTE + FURTHER_RANGE), NO_PEERS, NO_SNAT_RANGE, way_back(Audited(1))),
        (routed(LOST_ROUTE + FURTHER_RANGE), NO_PEERS, unreadable("translations", "audits")),
        (routed(OLD_LAYOUT), NO_PEERS, NO_SNAT_RANGE),
    ],
    ids=[
        "a peer is in the lost range",
        "OVN translates the lost range",
        "OVN routes it",
        "OVN cannot be read",
        "only the service route is left",
    ],
)
def test_a_lost_route_is_not_blamed_on_the_subnet(steps):
    found = story(report(*steps))
    assert "ManagementPortRouteMissing critical" in found and "NodeSubnetInvalid critical" not in found
