"""Primary and localnet networks: each fault, and what only looks like one."""

import pytest
from msgspec.structs import replace

from nodeagent.model import facts as f
from nodeagent.ovn.audits.localnets import localnets
from nodeagent.ovn.audits.user_networks import network_gateways, network_hosts, network_routers
from tests.made_up import annotated, edit, facts, routes, silent, unreadable
from tests.ovn.network_rows import Database, changed, ids, told, without

AUDITS = (network_gateways, network_hosts, network_routers, localnets)
MP, ROUTER, GATEWAY = "ovn-k8s-mp2", "blue_ovn_cluster_router", "GR_blue_n7"
ROUTES = routes(f"""
0.0.0.0/0 via 198.51.100.1 dev br-ex
172.30.0.0/16 via 169.254.0.4 dev br-ex
169.254.0.14/32 dev {MP}
10.200.0.0/16 via 10.200.7.1 dev {MP}
10.200.7.0/24 dev {MP}
""")
RULES = (f.Rule(4, 2000, 1012, mark=0x1002), f.Rule(4, 2000, 1012, destination="169.254.0.14"))
LINK, VRF = f.Link(MP, True, True, "", 1400, ("10.200.7.2/24",)), f.Link("mp2-udn-vrf", True, True, "", 65575)
PORT = f.NetworkPort(MP, "k8s-blue_n7", "blue", LINK, VRF, 1012, ROUTES, RULES)
START = (
    facts(host_networks=f.HostNetworks((PORT,), (VRF.name,), ("patch-br-ex_blue_n7-to-br-int",)), silent_routers=()),
    edit("switch", bridge_mappings=(("physnet", "br-ex"), ("vlan", "br-ex"))),
    annotated(node_subnets='{"default":["10.41.6.0/23"],"blue":["10.200.7.0/24"]}'),
)

NODE = Database()
NODE.network("blue", "layer3", "primary", [ROUTER, GATEWAY], ["blue_n7", "ext_blue_n7"])
NODE.port("blue_n7", "k8s-blue_n7", "10.200.7.2")
NODE.port("ext_blue_n7", "br-ex_blue_n7", type="localnet", options={"network_name": "physnet"})
NODE.hold(GATEWAY, "nat", "join", logical_ip="100.65.0.7", external_ip="169.254.0.13")
NODE.hold(GATEWAY, "nat", "outside", logical_ip="10.200.0.0/16", external_ip="169.254.0.13")
NODE.hold(ROUTER, "nat", "host", logical_ip="10.200.7.0/24", external_ip="169.254.0.14", match="eth.dst == 0a:58")
NODE.network("vlan", "localnet", "secondary", [], ["vlan_ovn_localnet_switch"])
NODE.port("vlan_ovn_localnet_switch", "vlan_ovn_localnet_port", type="localnet", options={"network_name": "vlan"})
NODE.port("vlan_ovn_localnet_switch", "shop.vlan_shop_db")


def port(**fields):
    return edit("host_networks", ports=(replace(PORT, **fields),))


def lacking_route(index):
    return port(routes=ROUTES[:index] + ROUTES[index + 1 :])


def network(*description, **holders):
    return lambda db: db.network(*description, **holders)


def as_layer_2(db):
    """In the older layout, which has no router but the gateway's."""
    db.networks[0] = f.OvnNetwork("blue", "layer2", "primary")
    db.tables["Logical_Router"][GATEWAY]["nat"] += db.tables["Logical_Router"].pop(ROUTER)["nat"]


def chassis(mappings):
    return lambda db: db.put("Chassis", "own", name="chassis-7", other_config={"ovn-bridge-mappings": mappings})


def transit(database):
    database.put("Logical_Switch", "transit_switch", name="transit_switch")


UNMAPPED = edit("switch", bridge_mappings=(("physnet", "br-ex"),))
NO_ANSWER = facts(silent_routers=(silent("10.200.7.1", MP, "echo"),))
ADVERTISED = changed("host", match="", logical_port="rtos-blue_n7", allowed_ext_ips="nodes")
HEALTHY = {
    "as it should be": [],
    "joined to other nodes": [
        transit,
        lambda db: db.put("Logical_Switch", "ts", name="blue_transit_switch", external_ids=ids(network="blue")),
    ],
    "joined by BGP alone": [transit, ADVERTISED],
    "layer 2": [transit, as_layer_2, lacking_route(3)],
    "a secondary network": [network("red", "layer3", "secondary", routers=["red_ovn_cluster_router"])],
    "one of an older release": [network("red", "layer3", "", routers=["red_ovn_cluster_router"])],
    "no subnet left for this node": [network("red", "layer3", "primary", switches=["red_transit_switch"])],
    "a VRF named after its network": [port(vrf=replace(VRF, name="blue")), edit("host_networks", vrfs=())],
    "advertised in its own VRF": [ADVERTISED, port(routes=ROUTES[1:])],
    "advertised, in local gateway mode": [
        changed("host", match="eth.dst == 0a:58 && ip4.dst == $a1"),
        lacking_route(0),
    ],
    "advertised by an early release": [without("host", "outside"), port(routes=ROUTES[1:], rules=RULES[:1])],
    "an uplink of its own": [changed("br-ex_blue_n7", options={"network_name": "up"}), lacking_route(0)],
    "a localnet with no pod here": [UNMAPPED, without("shop.vlan_shop_db")],
    "a must-gather's mappings": [unreadable("switch"), chassis("physnet:br-ex, vlan:br-vlan")],
}
BROKEN = {
    "SNAT towards the outside is missing": [without("outside")],
    "SNAT towards the host is missing": [without("host")],
    "IPv4 SNAT towards the outside": [as_layer_2, without("outside")],
    "k8s-blue_n7 is missing from OVN": [without("k8s-blue_n7")],
    "GR_blue_n7 is missing": [without(GATEWAY)],
    "is not in the subnet that the Node has": [annotated(node_subnets='{"blue":["10.200.9.0/24"]}')],
    "blue_transit_switch is missing": [transit],
    "is missing from OVS": [edit("host_networks", ports=())],
    "the kernel has no such link": [port(link=None)],
    "mp2 is down": [port(link=replace(LINK, up=False), routes=ROUTES[:2])],
    "has lost its address": [port(link=replace(LINK, addresses=()))],
    "is in no VRF": [port(vrf=None, table=None, routes=(), rules=())],
    "mp2-udn-vrf is down": [port(vrf=replace(VRF, up=False))],
    "has lost the IPv4 rules": [port(rules=())],
    "patch port to the gateway bridge is missing": [edit("host_networks", patch_ports=())],
    "ovn-k8s-mp9 is left over": [edit("host_networks", ports=(PORT, f.NetworkPort("ovn-k8s-mp9", "k8s-gone_n7")))],
    "mp9-udn-vrf is left over": [edit("host_networks", vrfs=(VRF.name, "mp9-udn-vrf"))],
    "10.200.7.1 does not answer a ping": [NO_ANSWER],
    "vlan is mapped to no bridge": [UNMAPPED],
    "mapped to no bridge": [unreadable("switch"), chassis("physnet:br-ex")],
    "br-vlan, which does not exist": [edit("switch", bridge_mappings=(("vlan", "br-vlan"),))],
}
UNTRIED = {
    "a ping that the firewall drops": [ADVERTISED, NO_ANSWER],
    "a must-gather": [unreadable("host_networks", "silent_routers")],
    "mappings that are too long": [edit("switch", bridge_mappings=None)],
    "a primary network from before roles": [network("red", "layer3", "", routers=["GR_red_n7"])],
    "too many networks": [edit("host_networks", ports=(), has_more_ports=True)],
}


def audited(*changes, **options):
    return NODE.audit(AUDITS, *changes, start=START, **options)


@pytest.mark.parametrize("name", HEALTHY)
def test_networks_that_are_sound(name):
    found = audited(*HEALTHY[name])
    assert (told(found), [each.untried for each in found.values() if each.untried]) == ([], [])
    assert found["network_gateways"].compared == found["network_hosts"].compared == 1


@pytest.mark.parametrize("words", BROKEN)
def test_each_fault_is_one_difference(words):
    (found,) = told(audited(*BROKEN[words]))
    assert words in found


@pytest.mark.parametrize("name", UNTRIED)
def test_what_cannot_be_judged_is_not_tried(name):
    found = audited(*UNTRIED[name])
    assert told(found) == []
    assert any(each.untried for each in found.values())


@pytest.mark.parametrize(
    ("index", "expected"),
    list(enumerate(["a default route", "the Services by 169.254.0.4", f"169.254.0.14 by {MP}", f"the pods by {MP}"])),
)
def test_a_lost_route_is_named(index, expected):
    (found,) = audited(lacking_route(index))["network_hosts"].differences
    assert (found.network, found.expected) == ("blue", expected)


def test_only_the_lost_rule_is_to_be_added():
    (found,) = audited(port(rules=RULES[1:]))["network_hosts"].differences
    assert found.evidence == {"family": "4", "port": MP, "table": "1012", "lost_mark": "0x1002"}


@pytest.mark.parametrize(("vrfs", "expected"), [((VRF.name,), VRF.name), ((), "")])
def test_a_port_is_to_be_put_back_only_in_a_vrf_that_exists(vrfs, expected):
    changes = port(vrf=None, table=None, routes=(), rules=()), edit("host_networks", vrfs=vrfs)
    (found,) = audited(*changes)["network_hosts"].differences
    assert found.evidence["own_vrf"] == expected


def test_an_archive_leaves_out_a_network_that_is_being_built():
    assert told(audited(without("host"), port(rules=()), recent=[GATEWAY])) == []
