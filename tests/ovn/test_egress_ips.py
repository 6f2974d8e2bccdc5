"""EgressIPs' rows and addresses: each fault, and what only looks like one."""

import pytest

from nodeagent.model import facts as f
from nodeagent.ovn.audits.egress_addresses import egress_addresses
from nodeagent.ovn.audits.egress_ips import egress_ips
from tests.made_up import annotated, facts, gateway_config, last_seen, unreadable
from tests.ovn.network_rows import Database, changed, ids, told, without

ROUTER, GATEWAY, MP0, PEER = "ovn_cluster_router", "100.64.0.7", "10.41.6.2", "100.88.0.8"


def owner(pod, name="shop"):
    return ids(owner_type="EgressIP", name=f"{name}_shop/{pod}") if pod else {"name": name}


def reroute(pod, ip, *hops, router=ROUTER, uuid=None, priority=100):
    columns = {"match": f"ip{6 if ':' in ip else 4}.src == {ip}", "nexthops": list(hops), "priority": priority}
    return lambda db: db.hold(router, "policies", uuid or f"reroute-{pod}", external_ids=owner(pod), **columns)


def nat(pod, ip, to="198.51.100.200"):
    columns = {"logical_ip": ip, "external_ip": to, "logical_port": "k8s-n7"}
    return lambda db: db.hold("GR_n7", "nat", f"nat-{pod}", external_ids=owner(pod), **columns)


def snat(source):
    return lambda db: db.hold("GR_n7", "nat", f"snat-{source}", logical_ip=source, external_ip="198.51.100.7")


def route(prefix, hop, router=ROUTER, uuid=None, **columns):
    uuid = uuid or f"{router}-{prefix}"
    return lambda db: db.hold(router, "static_routes", uuid, ip_prefix=prefix, nexthop=hop, **columns)


def pod(name, *addresses, switch="n7", prefix=""):
    return lambda db: db.port(switch, f"{prefix}shop_{name}", *addresses)


def layer_2(db):
    db.network("l2", "layer2", "primary", ["l2_transit_router", "GR_l2_n7"], ["l2_ovn_layer2_switch"])
    db.router_port("trtos-l2_ovn_layer2_switch", "10.41.6.1/24")
    db.router_port("rtotr-GR_l2_n7", "100.65.0.7/16", "100.88.0.15/31")
    route("100.65.0.8", "100.88.0.17", "l2_transit_router")(db)
    pod("db", "10.41.6.9", switch="l2_ovn_layer2_switch", prefix="shop.l2_")(db)


def layer_3(db):
    db.network("l3", "layer3", "primary", ["l3_ovn_cluster_router", "GR_l3_n7"], ["l3_n7"])
    db.router_port("rtos-l3_n7", "10.41.6.1/24")
    db.router_port("rtoj-GR_l3_n7", "100.65.0.7/16")
    route("10.41.8.0/24", PEER, "l3_ovn_cluster_router")(db)
    pod("db", "10.41.6.9", switch="l3_n7", prefix="shop.l3_")(db)


def on_layer_2(name, ip, *hops):
    return reroute(name, ip, *hops, router="l2_transit_router")


NODE = Database()
NODE.router_port("rtos-n7", "10.41.6.1/23", "fd01:7::1/64")
NODE.router_port("rtoj-GR_n7", f"{GATEWAY}/16", "fd98::7/64")
NODE.port("n7", "k8s-n7", MP0, "fd01:7::2")
NODE.port("ext_n7", "etor-GR_n7", options={"nat-addresses": "router"})
for _change in (
    pod("cart", "10.41.6.9", "fd01:7::9"),
    pod("web", "10.41.6.10", "fd01:7::a"),
    snat("10.41.6.10"),
    route("10.41.8.0/23", PEER),
    route("10.41.6.0/23", GATEWAY, policy="src-ip"),
    route("10.40.0.0/14", GATEWAY, policy="src-ip"),
    reroute("cart", "10.41.6.9", GATEWAY, PEER),
    nat("cart", "10.41.6.9"),
    nat("far", "10.41.8.5"),
):
    _change(NODE)

NO_CLUSTER_ROUTE = without(f"{ROUTER}-10.40.0.0/14")
STALE_TWIN = route("10.40.0.0/14", "100.64.0.3", policy="src-ip", uuid="twin")
OLD_ROWS = [changed(uuid, external_ids=owner(None)) for uuid in ("reroute-cart", "nat-cart", "nat-far")]
HEALTHY = {
    "an egress node": [],
    "rows from before 2025": OLD_ROWS,
    "served by another node": [reroute("web", "10.41.6.10", PEER)],
    "after a failover": [without("nat-cart", "nat-far"), changed("reroute-cart", nexthops=[PEER]), snat("10.41.6.9")],
    "a second NIC": [reroute("web", "10.41.6.10", MP0), reroute("other", "10.41.8.6", MP0)],
    "the other family keeps its SNAT": [snat("fd01:7::9")],
    "IPv6, spelt otherwise": [reroute("web", "fd01:7:0::a", "fd98:0::7"), nat("web", "fd01:7::a", "2001:db8::9")],
    "one SNAT row for the cluster": [snat("10.40.0.0/14")],
    "an EgressService": [reroute(None, "10.41.6.77", "100.88.0.99", priority=101)],
    "no far pod needs the cluster's route": [without("nat-far"), NO_CLUSTER_ROUTE],
    "nor is harmed by its twin": [without("nat-far"), reroute("other", "10.41.8.6", MP0), STALE_TWIN],
    "a virtual machine that has left": [nat(None, "10.41.6.30"), route("10.41.6.30", PEER)],
    "one that migrates": [pod("virt-launcher-b", "10.41.6.30"), reroute("virt-launcher-a", "10.41.6.30", PEER)],
    "another network with the same addresses": [
        layer_3,
        reroute("db", "10.41.6.9", "100.65.0.7", PEER, router="l3_ovn_cluster_router"),
    ],
    "layer 2": [layer_2, on_layer_2("db", "10.41.6.9", "100.88.0.15", "100.88.0.17")],
    "layer 2, with a peer of the older layout": [layer_2, on_layer_2("db", "10.41.6.9", "100.65.0.9")],
}
BROKEN = {
    "left over for 10.41.6.20, the former address of pod shop/dead, which will": [reroute("dead", "10.41.6.20", PEER)],
    "which now captures pod shop/web": [reroute("dead", "10.41.6.10", PEER)],
    "reroute left over for 10.41.6.20, which will": [reroute(None, "10.41.6.20", PEER)],
    "NAT row left over for 10.41.6.20": [nat("dead", "10.41.6.20")],
    "left over for 10.41.6.10, the former address of pod shop/web": [layer_2, on_layer_2("web", "10.41.6.10", PEER)],
    "reroute for pod shop/cart (10.41.6.9) that contradicts": [reroute("cart", "10.41.6.9", GATEWAY, uuid="twin")],
    "NAT row for pod shop/far (10.41.8.5) that contradicts": [nat("gone", "10.41.8.5", "198.51.100.201")],
    "to 100.88.0.99, which is not": [changed("reroute-cart", nexthops=[GATEWAY, "100.88.0.99"])],
    "to 100.88.0.8, which is not": [layer_3, without(f"{ROUTER}-10.41.8.0/23")],
    "to 100.88.0.19, which is not": [layer_2, on_layer_2("db", "10.41.6.9", "100.88.0.19")],
    "which has no NAT row": [without("nat-cart")],
    "shop/cart (10.41.6.9) to this node's gateway router": [*OLD_ROWS, without("nat-cart")],
    "but no reroute": [without("reroute-cart")],
    "still has its SNAT": [snat("10.41.6.9")],
    "does not announce": [changed("etor-GR_n7", options={})],
    "no route for other nodes' pods": [NO_CLUSTER_ROUTE],
    "a route with a wrong next hop": [STALE_TWIN],
    "no route for other": [without("nat-far"), reroute("other", "10.41.8.6", MP0), NO_CLUSTER_ROUTE],
}


@pytest.mark.parametrize("name", HEALTHY)
def test_rows_that_are_sound(name):
    audited = NODE.audit([egress_ips], *HEALTHY[name])
    assert (told(audited), audited["egress_ips"].untried) == ([], {})
    assert audited["egress_ips"].compared


@pytest.mark.parametrize("words", BROKEN)
def test_each_fault_is_one_difference(words):
    (found,) = told(NODE.audit([egress_ips], *BROKEN[words]))
    assert words in found


def test_a_left_over_row_names_itself_and_its_victim():
    (found,) = NODE.audit([egress_ips], reroute("dead", "10.41.6.10", PEER))["egress_ips"].differences
    assert found.pods == ("shop/web",)
    assert found.evidence == {"egress_ip": "shop", "router": ROUTER, "column": "policies", "stale_row": "reroute-dead"}


@pytest.mark.parametrize(
    ("fault", "recent"), [(reroute("dead", "10.41.6.20", PEER), "shop/dead"), (without("nat-cart"), "NAT")]
)
def test_an_archive_leaves_out_what_has_just_gone(fault, recent):
    assert told(NODE.audit([egress_ips], fault, recent=[recent])) == []


def test_but_not_because_another_pod_has():
    assert told(NODE.audit([egress_ips], reroute("dead", "10.41.6.20", PEER), recent=["Logical_Switch_Port"]))


def test_the_older_layer_2_layout_is_not_tried():
    changes = layer_2, without("l2_transit_router"), reroute("db", "10.41.6.9", "198.51.100.1", router="GR_l2_n7")
    audited = NODE.audit([egress_ips], *changes)
    assert (told(audited), list(audited["egress_ips"].untried)) == ([], ["l2"])


def addresses(*steps, **host):
    listed = annotated(bridge_egress_ips='["198.51.100.200"]', secondary_host_egress_ips='["2001:db8::9"]')
    return NODE.audit([egress_addresses], start=[listed, facts(host_networks=f.HostNetworks(**host)), *steps])


def test_the_hosts_addresses():
    assert told(addresses()) == []
    assert "no link has it" in told(addresses(absent_addresses=("198.51.100.200",)))[0]
    assert "another machine" in told(addresses(duplicate_addresses=("2001:db8::9",)))[0]
    assert "1003 has no IPv6 default route" in told(addresses(dead_egress_rules=(f.Rule(6, 6000, 1003),)))[0]
    taken = annotated(l3_gateway_config=gateway_config(ip_addresses=["198.51.100.200/24"]))
    assert "the node's own address" in told(addresses(taken, unreadable("host_networks")))[0]


def test_an_address_is_not_missed_by_an_old_copy_of_the_node():
    audited = addresses(last_seen("node", 300), absent_addresses=("198.51.100.200",))
    assert (told(audited), list(audited["egress_addresses"].untried)) == ([], ["default"])
