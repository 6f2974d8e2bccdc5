"""Every shape that a healthy node has had, from OpenShift 4.5 on and upstream, reports `ok`."""

import hashlib

import pytest

from nodeagent.model import facts as f
from nodeagent.model import topology
from tests.made_up import (
    BRIDGE_MAC,
    CURRENT_ROUTES,
    MACHINE_ROUTES,
    MP0,
    NOW,
    POD_ROUTES,
    absent,
    annotated,
    answered,
    bridge,
    edit,
    facts,
    gateway_config,
    made,
    mp0,
    node_object,
    pod,
    port,
    report,
    routed,
    story,
    vip,
    with_ports,
)

RANDOM_MAC = "6a:11:22:33:44:55"
SERVICES_BY_MP0 = f"172.30.0.0/16 via 10.41.6.1 dev {MP0}\n"
TABLE_7 = f"172.30.0.0/16 via 10.41.6.1 dev {MP0} table 7\n"
SMALL_MASQUERADE = f"""
169.254.169.0/29 dev br-ex
169.254.169.1/32 dev br-ex mtu 1400
169.254.169.3/32 via 10.41.6.1 dev {MP0}
"""
IPV6_ROUTES = f"""
fd10::/48 via fd10:0:0:7::1 dev {MP0}
fd10:0:0:7::/64 dev {MP0}
fd69::/112 dev br-ex
fd69::1/128 dev br-ex
fd69::3/128 via fd10:0:0:7::1 dev {MP0}
fd02::/112 via fd69::4 dev br-ex mtu 1400
fd02::/112 via fd10:0:0:7::1 dev {MP0} table 7
::/0 via fe80::1 dev br-ex
"""


def in_ovn(mac, *addresses):
    return facts(southbound=f.Southbound(f.PortRecord(mac, addresses)))


def labelled(name):
    return node_object(labels={name: ""})


NO_OVS = (
    absent("vswitchd", "ovsdb_server", "ovn_controller", "switch", "southbound"),
    absent("vswitchd_log", "ovsdb_log", "ovn_controller_log"),
    edit("processes", running=()),
)
NO_MP0 = (edit("kernel", management_port=None), absent("routers", "local_pod"), facts(pods=f.Pods()))
# A central southbound database, a random MAC, a subnet as a string, and none of the newer annotations.
BEFORE_2022 = (
    annotated(
        node_subnets='{"default":"10.41.6.0/23"}',
        node_masquerade_subnet=None,
        node_mgmt_port_mac_address=RANDOM_MAC,
        l3_gateway_config=gateway_config(bridge_id=None),
    ),
    mp0(mac=RANDOM_MAC),
    bridge(addresses=("198.51.100.7/24",)),
    absent("southbound"),
    edit("ovn_controller_log", claimed_management_port=f.PortRecord(RANDOM_MAC, ("10.41.6.2",))),
    edit("sysctls", reverse_path_filter=1),
)
BY_MP0 = vip(answered("172.30.0.1:443", MP0))
NO_BRIDGE = (
    *BEFORE_2022,
    BY_MP0,
    annotated(l3_gateway_config=gateway_config(mode="local", bridge_id=None, interface_id="br-local_n7")),
    edit("kernel", gateway_bridge=None, uplinks=()),
    routed(POD_ROUTES + SERVICES_BY_MP0),
    edit("switch", physical_bridge="br-local", bridges=("br-int", "br-local"), interfaces=(port(MP0),)),
    absent("local_pod"),
)
UPGRADED = (
    annotated(node_masquerade_subnet='{"ipv4":"169.254.169.0/29","ipv6":"fd69::/125"}'),
    bridge(addresses=("198.51.100.7/24", "169.254.169.2/29")),
    routed(
        f"{POD_ROUTES}{MACHINE_ROUTES}{SMALL_MASQUERADE}{TABLE_7}172.30.0.0/16 via 169.254.169.4 dev br-ex mtu 1400"
    ),
)
DUAL_STACK = (
    annotated(node_subnets='{"default":["10.41.6.0/23","fd10:0:0:7::/64"]}'),
    mp0(addresses=("10.41.6.2/23", "fd10:0:0:7::2/64")),
    bridge(addresses=("198.51.100.7/24", "169.254.0.2/17", "2001:db8::7/128", "fd69::2/112")),
    routed(CURRENT_ROUTES + IPV6_ROUTES),
    in_ovn("0a:58:0a:29:06:02", "10.41.6.2", "fd10:0:0:7::2"),
)
IPV6_MAC = "0a:58:" + hashlib.sha256(b"fd10:0:0:7::2").digest()[:4].hex(":")

LAYOUTS = {
    "installed at 4.17 or later": (),
    "4.5, with no gateway bridge": NO_BRIDGE,
    "the bare subnet annotation": (
        *NO_BRIDGE,
        node_object(annotations={"ovn_host_subnet": "10.41.6.0/23"}),
        mp0(mac="0a:58:0a:29:06:02"),
    ),
    "4.6 code before the reboot that makes br-ex": (*NO_BRIDGE, edit("switch", physical_bridge="br-local")),
    "4.6 and 4.7, services through mp0": (*BEFORE_2022, BY_MP0, routed(POD_ROUTES + MACHINE_ROUTES + SERVICES_BY_MP0)),
    "4.8 to 4.11, services by the real gateway": (
        *BEFORE_2022,
        routed(f"""{POD_ROUTES}{MACHINE_ROUTES}
            169.254.169.0/30 via 198.51.100.1 dev br-ex
            172.30.0.0/16 via 198.51.100.1 dev br-ex mtu 1400"""),
    ),
    "4.12 and upgraded clusters": UPGRADED,
    "4.12 before the masquerade annotation": (*UPGRADED, annotated(node_masquerade_subnet=None)),
    "old and new masquerade routes side by side": (
        *UPGRADED,
        annotated(node_masquerade_subnet=None),
        routed(f"""{POD_ROUTES}{MACHINE_ROUTES}{SMALL_MASQUERADE}
            169.254.169.0/30 via 198.51.100.1 dev br-ex
            172.30.0.0/16 via 198.51.100.1 dev br-ex mtu 1360"""),
    ),
    "mid-upgrade, still with the mp0 service route": (
        *UPGRADED,
        BY_MP0,
        routed(POD_ROUTES + MACHINE_ROUTES + SMALL_MASQUERADE + SERVICES_BY_MP0),
    ),
    "a masquerade range of the user's own": (
        annotated(node_masquerade_subnet='{"ipv4":"100.99.0.0/17"}'),
        bridge(addresses=("198.51.100.7/24", "100.99.0.2/17")),
        routed(CURRENT_ROUTES.replace("169.254.", "100.99.")),
    ),
    "no masquerade route on mp0": (routed(CURRENT_ROUTES.replace(f"169.254.0.3/32 via 10.41.6.1 dev {MP0}", "")),),
    "NodePort support off": (routed(CURRENT_ROUTES.replace(TABLE_7, "")), edit("sysctls", reverse_path_filter=1)),
    "local gateway mode": (annotated(l3_gateway_config=gateway_config(mode="local")),),
    "the gateway turned off": (*NO_BRIDGE, annotated(l3_gateway_config='{"default":{"mode":""}}')),
    "a second gateway bridge": (
        annotated(l3_gateway_config=gateway_config(exgw_interface_id="br-ex1_n7", exgw_mac_address=RANDOM_MAC)),
        with_ports(port("ens6", "br-ex1")),
    ),
    "upstream kind": (
        annotated(l3_gateway_config=gateway_config(bridge_id="breth0", interface_id="breth0_n7")),
        node_object(labels={}),
        bridge(name="breth0"),
        routed(CURRENT_ROUTES.replace("br-ex", "breth0").replace("172.30.0.0", "10.96.0.0")),
        vip(answered("10.96.0.1:443", "breth0")),
        edit("switch", physical_bridge="breth0", bridges=("br-int", "breth0"), interfaces=(port("ens5", "breth0"),)),
        absent("local_pod"),
    ),
    "dual-stack": DUAL_STACK,
    "dual-stack, IPv6 first": (
        *DUAL_STACK,
        annotated(node_subnets='{"default":["fd10:0:0:7::/64","10.41.6.0/23"]}'),
        mp0(mac=IPV6_MAC),
        absent("southbound"),
    ),
    "IPv6 only": (
        annotated(node_subnets='{"default":["fd10:0:0:7::/64"]}'),
        mp0(addresses=("fd10:0:0:7::2/64",), mac=IPV6_MAC),
        bridge(addresses=("2001:db8::7/64", "fd69::2/112")),
        routed(IPV6_ROUTES),
        vip(answered("[fd02::1]:443")),
        in_ovn(IPV6_MAC, "fd10:0:0:7::2"),
        edit("sysctls", ipv4_forwarding=False, ipv6_forwarding=True),
        facts(pods=f.Pods((pod("cart", "fd10:0:0:7::9"),))),
    ),
    "more networks": (
        annotated(node_subnets='{"blue_net":["10.200.1.0/24"],"default":["10.41.6.0/23"]}'),
        with_ports(port("ovn-k8s-mp1", iface_id="k8s-blue.net_n7"), port("d4e5f6_3", iface_id="blue.net_shop_cart")),
    ),
    "two cluster ranges": (routed(f"{CURRENT_ROUTES}10.80.0.0/14 via 10.41.6.1 dev {MP0}"),),
    "hybrid overlay": (
        annotated(hybrid_overlay_distributed_router_gateway_ip="10.41.6.3"),
        routed(f"{CURRENT_ROUTES}10.132.0.0/14 via 10.41.6.3 dev {MP0}"),
    ),
    "no overlay": (
        mp0(mtu=1500),
        routed(f"{CURRENT_ROUTES}10.40.0.0/14 via 10.41.6.1 dev {MP0} table 7"),
        edit("switch", interfaces=(port("ens5", "br-ex"),)),
    ),
    "the plural MAC annotation": (
        annotated(node_mgmt_port_mac_addresses=f'{{"default":"{RANDOM_MAC}"}}'),
        mp0(mac=RANDOM_MAC),
        absent("southbound"),
    ),
    "a retired MAC annotation that lingers": (annotated(node_mgmt_port_mac_address=RANDOM_MAC), absent("southbound")),
    "floating addresses on the bridge": (bridge(addresses=("198.51.100.7/25", "198.51.100.2/32", "169.254.0.2/17")),),
    "jumbo frames": (
        mp0(mtu=9026),
        bridge(mtu=9126),
        edit("kernel", uplinks=(f.Link("ens5", True, True, BRIDGE_MAC, 9126),)),
    ),
    "IPsec": (mp0(mtu=1342),),
    "an MTU migration": (
        mp0(mtu=8900),
        routed(CURRENT_ROUTES.replace(f"/14 via 10.41.6.1 dev {MP0}", f"/14 via 10.41.6.1 dev {MP0} mtu 1400")),
    ),
    "a smart NIC": (
        labelled("network.operator.openshift.io/smart-nic"),
        annotated(node_mgmt_port='{"PfId":0,"FuncId":3}'),
        edit("switch", interfaces=(port("ens5", "br-ex"), port("ovn-k8s-mp0_0", iface_id="k8s-n7"))),
    ),
    "a DPU host": (
        *NO_OVS,
        labelled("network.operator.openshift.io/dpu-host"),
        edit("kernel", gateway_bridge=None, uplinks=()),
        routed(f"{POD_ROUTES}172.30.0.0/16 via 169.254.0.4 dev ens5 mtu 1400"),
        vip(answered("172.30.0.1:443", "ens5")),
    ),
    "a DPU": (
        labelled("network.operator.openshift.io/dpu"),
        mp0(addresses=()),
        bridge(addresses=("198.51.100.7/24",)),
        routed(MACHINE_ROUTES),
        absent("routers", "local_pod"),
    ),
    "a node that takes no subnet": (
        *NO_OVS,
        *NO_MP0,
        node_object(annotations={"k8s.ovn.org/hybrid-overlay-node-subnet": "10.132.1.0/24"}),
        edit("kernel", gateway_bridge=None, uplinks=(), routes=()),
    ),
    "a node that has just joined": (
        *NO_MP0,
        node_object(annotations={}, created_at=NOW - 40),
        routed(MACHINE_ROUTES),
        absent("ovn_controller", "southbound", "ovn_controller_log"),
    ),
    "a migrated virtual machine": (facts(pods=f.Pods((pod("vm", "10.43.0.9", migratable=True),))),),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_is_ok(layout):
    verdict = report(*LAYOUTS[layout])
    assert story(verdict) == []
    assert [check for check in verdict.checks if "internal error" in check.detail] == []
    assert verdict.status == "ok"


VIP_CANNOT_BE_TOLD = {"a DPU host", "a DPU", "a node that takes no subnet", "a node that has just joined"}


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name not in VIP_CANNOT_BE_TOLD])
def test_the_routes_give_the_vip_away(layout):
    facts = made(*LAYOUTS[layout]).facts
    first_range = topology.service_ranges(facts.kernel.value)[0]
    assert str(first_range[1]) in facts.api_paths.value.vips[0].target
