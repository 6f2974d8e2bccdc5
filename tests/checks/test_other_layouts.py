"""Less usual wirings: each is `ok` while healthy, and still shows its own faults."""

import pytest
from msgspec.structs import replace

from nodeagent.model import facts as f
from nodeagent.model import topology
from nodeagent.model.snapshot import Memory
from tests.checks.test_healthy_layouts import DUAL_STACK, LAYOUTS, NO_MP0, NO_OVS
from tests.made_up import (
    BRIDGE_MAC,
    CURRENT_ROUTES,
    MACHINE_ROUTES,
    MP0,
    NEW_SUBNET,
    NOW,
    VIP_DARK,
    absent,
    annotated,
    answered,
    bridge,
    check,
    edit,
    facts,
    gateway_config,
    made,
    mp0,
    node_object,
    port,
    report,
    routed,
    silent,
    story,
    unreadable,
    vip,
    with_ports,
)


def without_ports(*names):
    def step(snapshot):
        kept = tuple(each for each in snapshot.facts.switch.value.interfaces if each.name not in names)
        return edit("switch", interfaces=kept)(snapshot)

    return step


def nic(name, *addresses, mtu=1500, carrier=True):
    return f.Link(name, True, carrier, BRIDGE_MAC, mtu, addresses)


def tunnels_on(name, mtu):
    return (
        edit("switch", encap_ips=("192.0.2.7",)),
        edit("kernel", tunnel_ends=(f.TunnelEnd("192.0.2.7", name, mtu),)),
    )


def remembering(*uplinks):
    return lambda snapshot: replace(snapshot, memory=Memory(uplinks=uplinks))


def labelled(name, value=""):
    return node_object(labels={name: value})


BALANCE_SLB = (
    without_ports("ens5"),
    with_ports(
        port("to-phy", "br-ex", type="patch", peer="to-ex"),
        port("to-ex", "br-phy", type="patch", peer="to-phy"),
        port("eno1", "br-phy", type="system"),
        port("eno2", "br-phy", type="system"),
    ),
    edit("switch", named_uplinks=(("br-ex", "to-phy"),)),
    edit("kernel", uplinks=(nic("eno1"), nic("eno2"))),
    remembering("eno1", "eno2"),
)
LOCAL_UPLINK_LOST = (
    without_ports("ens5"),
    edit("kernel", uplinks=()),
    routed(CURRENT_ROUTES.replace(MACHINE_ROUTES, "\n")),
    edit("api_paths", direct=answered("api-int.test:6443", "ens5"), backends=(answered("198.51.100.11:6443", "ens5"),)),
    bridge(addresses=("10.44.0.0/32", "169.254.0.2/17")),
    annotated(l3_gateway_config=gateway_config(mode="local", next_hops=["198.51.100.1"])),
)
ALLOW_NO_UPLINK = (
    *LOCAL_UPLINK_LOST,
    annotated(l3_gateway_config=gateway_config(mode="local", next_hops=["169.254.0.4"])),
)
MICROSHIFT = (
    *LOCAL_UPLINK_LOST,
    bridge(mac="0a:59:00:00:00:01"),
    annotated(l3_gateway_config=gateway_config(mode="local", mac_address="0a:59:00:00:00:01")),
    without_ports("ovn-peer-0"),
    mp0(mtu=1500),
)
NO_OVERLAY = (mp0(mtu=1500), routed(f"{CURRENT_ROUTES}10.40.0.0/14 via 10.41.6.1 dev {MP0} table 7"))
NO_OVERLAY_LOCAL = (
    mp0(mtu=1500),
    annotated(l3_gateway_config=gateway_config(mode="local")),
    edit("switch", lacks_transit_switch=True),
)
VF = nic("vf0", "198.51.100.7/24", "169.254.0.2/17")
ACCELERATED = (
    bridge(up=False, mac="52:54:00:bb:00:01", addresses=()),
    with_ports(port("pf0vf0", "br-ex")),
    edit("kernel", gateway_interface=VF, links_sought=(MP0, "br-ex", "ens5", "vf0")),
    routed(CURRENT_ROUTES.replace("br-ex", "vf0")),
    vip(answered("172.30.0.1:443", "vf0")),
)
UNLABELLED_DPU_HOST = (*ACCELERATED, *NO_OVS, edit("kernel", gateway_bridge=None, uplinks=()))
DPU = (
    mp0(addresses=()),
    bridge(addresses=("198.51.100.7/24",)),
    routed(MACHINE_ROUTES),
    absent("routers", "local_pod"),
)
NO_POD_YET = (facts(pods=f.Pods()), without_ports("a1b2c3"), node_object(created_at=NOW - 400))
JOINING = (*NO_MP0, *NO_POD_YET, VIP_DARK, routed(MACHINE_ROUTES), bridge(addresses=("198.51.100.7/24",)))

HEALTHY = {
    "a balance-slb bond": BALANCE_SLB,
    "MicroShift": MICROSHIFT,
    "a local gateway that is allowed no uplink": ALLOW_NO_UPLINK,
    "no overlay, with its Geneve ports": NO_OVERLAY,
    "no overlay in local gateway mode": NO_OVERLAY_LOCAL,
    "tunnels on a wider NIC": (mp0(mtu=8900), *tunnels_on("ens6", 9000)),
    "dual-stack with just enough room": (*DUAL_STACK, mp0(mtu=1422)),
    "an accelerated gateway": ACCELERATED,
    "a DPU host, by its wiring": UNLABELLED_DPU_HOST,
    "a DPU host, by its annotation": (
        *UNLABELLED_DPU_HOST,
        edit("kernel", gateway_interface=None),
        annotated(primary_dpu_host_addr='{"ipv4":"198.51.100.7/24"}'),
    ),
    "a DPU, by its host's name in OVS": (*DPU, edit("switch", dpu_host_name="n8")),
    "joining, with a subnet and no more": (*JOINING, annotated(l3_gateway_config=None, node_chassis_id=None)),
    "joining, with its gateway announced": JOINING,
    "joining, with mp0 before the gateway": (*NO_POD_YET, VIP_DARK, annotated(l3_gateway_config=None)),
}


@pytest.mark.parametrize("layout", HEALTHY)
def test_is_ok(layout):
    verdict = report(*HEALTHY[layout])
    assert (story(verdict), verdict.status) == ([], "ok")
    assert [check for check in verdict.checks if "internal error" in check.detail] == []


@pytest.mark.parametrize("layout", [name for name in HEALTHY if "DPU, by" not in name and "joining" not in name])
def test_still_shows_a_fault_of_mp0(layout):
    assert story(report(*HEALTHY[layout], mp0(up=False)))[0] == "ManagementPortDown critical"


@pytest.mark.parametrize("steps", [MICROSHIFT, ALLOW_NO_UPLINK, ACCELERATED, UNLABELLED_DPU_HOST, BALANCE_SLB])
def test_raises_no_alarm_without_the_node(steps):
    assert story(report(*steps, unreadable("node"))) == []


@pytest.mark.parametrize("steps", [ACCELERATED, UNLABELLED_DPU_HOST])
def test_the_gateway_interfaces_routes_give_the_vip_away(steps):
    assert list(map(str, topology.service_ranges(made(*steps).facts.kernel.value))) == ["172.30.0.0/16"]


MP0_DOWN, DETACHED = "ManagementPortDown critical", "UplinkDetached critical"
BROKEN = {
    "the bond's bridge lost its NICs": ((*BALANCE_SLB, without_ports("eno1", "eno2")), DETACHED),
    "the patch to the bond is gone": ((*BALANCE_SLB, without_ports("to-phy")), DETACHED),
    "the patch to the bond has no peer": ((*BALANCE_SLB, without_ports("to-ex")), DETACHED),
    "the bond lost a member": (
        (*BALANCE_SLB, edit("kernel", uplinks=(nic("eno1"), nic("eno2", carrier=False)))),
        "UplinkDegraded warning",
    ),
    "the bond has no carrier": (
        (*BALANCE_SLB, edit("kernel", uplinks=(nic("eno1", carrier=False),))),
        "UplinkDown critical",
    ),
    "a local gateway lost its uplink": (LOCAL_UPLINK_LOST, DETACHED),
    "a local gateway with no next hop lost its uplink": ((*ALLOW_NO_UPLINK, routed(CURRENT_ROUTES)), DETACHED),
    "only the representor is left": ((*ACCELERATED, without_ports("ens5")), DETACHED),
    "the named uplink is gone": (
        (with_ports(port("other", "br-ex")), without_ports("ens5"), edit("switch", named_uplinks=(("br-ex", "ens5"),))),
        DETACHED,
    ),
    "the VF is down": (
        (*ACCELERATED, edit("kernel", gateway_interface=replace(VF, up=False))),
        "GatewayBridgeDown critical",
    ),
    "the VF has another MAC": (
        (*ACCELERATED, edit("kernel", gateway_interface=replace(VF, mac="52:54:00:00:00:99"))),
        "GatewayMACMismatch warning",
    ),
    "the VF lost the masquerade address": (
        (*ACCELERATED, edit("kernel", gateway_interface=nic("vf0", "198.51.100.7/24"))),
        "MasqueradeAddressMissing warning",
    ),
    "no overlay, and mp0 wider than the NIC": ((*NO_OVERLAY, mp0(mtu=1501)), "MTUTooLarge warning"),
    "an overlay, and mp0 as wide as the NIC": ((mp0(mtu=1500),), "MTUTooLarge warning"),
    "tunnels on a narrower NIC": (tunnels_on("ens6", 1457), "MTUTooLarge warning"),
    "tunnels on the bridge, over a narrow uplink": (
        (*tunnels_on("br-ex", 1500), edit("kernel", uplinks=(nic("ens5", mtu=1400),))),
        "MTUTooLarge warning",
    ),
    "dual-stack with room for IPv4 only": ((*DUAL_STACK, mp0(mtu=1423)), "MTUTooLarge warning"),
    "a user's label dpu=true": ((labelled("dpu", "true"), mp0(addresses=())), "ManagementPortAddressMissing critical"),
    "a user's label with a prefix": ((labelled("example.com/dpu"), *NO_MP0), "ManagementPortMissing critical"),
    "the DPU label, set to false": ((labelled("k8s.ovn.org/dpu", "false"), *NO_MP0), "ManagementPortMissing critical"),
    "the DPU label on a node with its own mp0": ((labelled("k8s.ovn.org/dpu"), mp0(up=False)), MP0_DOWN),
    "a former DPU host": (
        (annotated(primary_dpu_host_addr="{}"), facts(vswitchd=f.Daemon("dead"))),
        "OVSDown critical",
    ),
    "a join that takes too long": ((*JOINING, node_object(created_at=NOW - 601)), "MasqueradeAddressMissing critical"),
    "a re-created Node with no pods": (
        (*NO_POD_YET, NEW_SUBNET, annotated(l3_gateway_config=None)),
        "ManagementPortSubnetMismatch critical",
    ),
    "a young node that has had pods": ((*NO_MP0, node_object(created_at=NOW - 60)), "ManagementPortMissing critical"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_shows_its_fault(fault):
    steps, expected = BROKEN[fault]
    assert story(report(*steps))[0] == expected


@pytest.mark.parametrize("lost", [("to-phy",), ("eno1", "eno2")])
def test_no_step_puts_a_member_of_the_bond_into_a_bridge(lost):
    finding = report(*BALANCE_SLB, without_ports(*lost), node_object(labels={})).findings[0]
    assert "uplink" not in finding.evidence


def test_a_lost_transit_switch_is_not_taken_for_a_cluster_with_no_overlay():
    known = made(edit("switch", lacks_transit_switch=True)).facts
    assert topology.has_overlay(known.kernel.value, known.switch.value)


def guessed(origin, *probes):
    return edit("api_paths", vips=probes, vip_origin=origin), unreadable("api_service")


V4, V6 = "172.30.0.1:443", "[fd02::1]:443"


@pytest.mark.parametrize("probes", [(answered(V4), silent(V6)), (silent(V4), answered(V6))], ids=["IPv4", "IPv6"])
def test_of_two_guessed_vips_only_one_exists(probes):
    assert report(*DUAL_STACK, *guessed("routes", *probes)).status == "ok"
    assert story(report(*DUAL_STACK, *guessed("service", *probes))) == ["ServiceVIPUnreachable critical"]


def test_two_guessed_vips_that_both_fail_are_a_fault():
    assert story(report(*DUAL_STACK, *guessed("routes", silent(V4), silent(V6)))) == ["ServiceVIPUnreachable critical"]


@pytest.mark.parametrize(
    "steps",
    [
        (*DUAL_STACK, *guessed("routes", silent(V6))),
        (*guessed("default", silent(V4)), unreadable("kernel")),
    ],
    ids=["one family's route is gone", "the routes cannot be read"],
)
def test_a_wild_guess_that_fails_proves_nothing(steps):
    verdict = report(*steps)
    assert (story(verdict), verdict.status) == ([], "unknown")
    assert "only a guess" in check(verdict, "service_vip").detail


def test_openshifts_default_vip_on_another_cluster_shows_only_that_the_route_is_gone():
    verdict = report(*LAYOUTS["upstream kind"], *guessed("default", silent(V4, "breth0")))
    assert story(verdict) == ["ServiceRouteMissing warning"]


def test_a_crowded_link_is_said_to_be():
    verdict = report(edit("kernel", crowded_links=("br-ex",)))
    assert "too many routes" in check(verdict, "gateway_bridge").detail
