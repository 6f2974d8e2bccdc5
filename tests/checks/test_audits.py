"""The audits, from a few saved rows to the report."""

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.model import facts as f
from nodeagent.ovn.audits import AUDITS, gateway, peers, pods
from nodeagent.ovn.audits.frame import columns
from nodeagent.ovn.audits.saved import Saved, audit_saved
from nodeagent.ovn.audits.tally import MAX_DIFFERENCES
from nodeagent.ovn.names import Names
from nodeagent.ovn.tables import NORTHBOUND, SOUTHBOUND
from tests.checks.test_canary import LOSSY_DNS, dns_backends
from tests.made_up import (
    MP0,
    NOW,
    VIP_DARK,
    annotated,
    check,
    edit,
    facts,
    gateway_config,
    last_seen,
    made,
    peer,
    pod,
    port,
    report,
    silent,
    story,
    with_ports,
)

ROUTE, BINDING = "Logical_Router_Static_Route", "Port_Binding"
BLUE = f.OvnNetwork("shop_blue", "layer3", "primary")
OWN = (gateway.gateway_routes, peers.peer_routes, pods.pod_bindings, pods.unique_addresses)


def pairs(**values):
    return ["map", [[key.replace("_", "-"), value] for key, value in values.items()]]


def ref(uuid):
    return ["uuid", uuid]


def route(prefix, hop, node=None, **more):
    return {"ip_prefix": prefix, "nexthop": hop, "external_ids": pairs(ic_node=node) if node else pairs(), **more}


def binding(name, addresses, switch="n7", chassis="n7", **more):
    row = {"logical_port": name, "mac": f"0a:58:00:00:00:01 {addresses}", "datapath": ref(switch), "type": ""}
    return row | ({"chassis": ref(chassis)} if chassis else {}) | more


def healthy_rows(network="default"):
    """By table and UUID. A route's UUID begins with that of its router. Networks may have the same addresses."""
    names, at = Names("n7", network), "" if network == "default" else "blue "
    ids = ["map", [["k8s.ovn.org/network", network]] if at else []]
    rows = {
        ("Logical_Router", f"{at}cr"): {"name": names.cluster_router, "external_ids": ids},
        ("Logical_Router", f"{at}gr"): {"name": names.gateway_router, "external_ids": ids, "ports": ref("rtoe")},
        ("Logical_Router_Port", "rtoe"): {"networks": ["set", ["198.51.100.7/24", "100.64.0.7/16"]]},
        (ROUTE, f"{at}gr out"): route("0.0.0.0/0", "198.51.100.1"),
        (ROUTE, f"{at}gr back"): route("10.40.0.0/14", "100.64.0.1"),
        (ROUTE, f"{at}cr source"): route("10.41.6.0/23", "100.64.0.7", policy="src-ip"),
        ("Datapath_Binding", f"{at}n7"): {"external_ids": pairs(name=names.switch)},
        ("Datapath_Binding", f"{at}transit"): {"external_ids": pairs(name=names.transit_switch)},
        ("Chassis", "n7"): {"name": "chassis-7", "hostname": "n7"},
        (BINDING, f"{at}mp"): binding(names.management_port, "10.41.6.2", f"{at}n7"),
        (BINDING, f"{at}rtos"): binding(names.router_port, "10.41.6.1/23", f"{at}cr", type="patch"),
        (BINDING, f"{at}cart"): binding("shop.blue_" * bool(at) + "shop_cart", "10.41.6.9", f"{at}n7"),
    }
    for number, subnet in ((8, "10.41.8.0/23"), (9, "10.41.10.0/23")):
        name, hop = f"n{number}", f"100.88.0.{number}"
        transit_port = Names(name, network).transit_port
        rows |= {
            (ROUTE, f"{at}cr {name}"): route(subnet, hop, name),
            (ROUTE, f"{at}cr {name} join"): route(f"100.64.0.{number}/32", hop, name),
            (BINDING, f"{at}{name}"): binding(transit_port, f"{hop}/16", f"{at}transit", name, type="remote"),
            ("Chassis", name): {"name": f"chassis-{number}", "hostname": name, "other_config": pairs(is_remote="true")},
            ("Encap", name): {"chassis_name": f"chassis-{number}", "ip": f"198.51.100.{number}"},
        }
    return rows


def audited(changes=None, mode="shared", changed_at=None):
    """A step that audits the healthy rows with these changes. None deletes a row."""

    def step(snapshot):
        config = gateway_config(mode=mode, next_hops=["198.51.100.1"], ip_addresses=["198.51.100.7/24"])
        snapshot = annotated(l3_gateway_config=config)(snapshot)
        rows = healthy_rows() | (healthy_rows(BLUE.name) if snapshot.facts.networks.value else {})
        for key, change in (changes or {}).items():
            rows[key] = None if change is None else rows.get(key, {}) | change
        tables = {table: {} for database in (NORTHBOUND, SOUTHBOUND) for table in columns(AUDITS, database)}
        for (table, uuid), row in rows.items():
            if row is not None:
                tables[table][uuid] = row
        for uuid, router in tables["Logical_Router"].items():
            router["static_routes"] = ["set", [ref(each) for each in tables[ROUTE] if each.startswith(uuid)]]
        databases = dict.fromkeys((NORTHBOUND, SOUTHBOUND), Saved(tables, changed_at or {}))
        return facts(audits=audit_saved(OWN, "n7", snapshot.facts, databases, lambda at: at > NOW - 120))(snapshot)

    return step


def gone(table, *uuids):
    return {(table, uuid): None for uuid in uuids}


def with_pods(*more):
    return edit("pods", networked=(pod("cart", "10.41.6.9"), *more))


def machine(name, address):
    return pod(f"virt-launcher-{name}", address, migratable=True)


def machine_port(name, address):
    return {(BINDING, name): binding(f"shop_virt-launcher-{name}", address)}


def plugged(name, **fields):
    return with_ports(port(name, iface_id=f"shop_{name}", installed=True, **fields))


def secured(*entries):
    return {(BINDING, "cart"): {"port_security": ["set", list(entries)]}}


def disabled(name):
    return {("Logical_Switch_Port", "off"): {"name": name, "enabled": False}}


def source_route(prefix, hop):
    return {(ROUTE, "cr x"): route(prefix, hop, policy="src-ip")}


MAC = "0a:58:00:00:00:01"
NONE = ["set", []]
UNBOUND = {(BINDING, "cart"): {"chassis": NONE}}
NO_WAY_OUT = gone(ROUTE, "gr out")
HAS_BLUE = facts(networks=(BLUE,))
ON_BLUE = edit("pods", networked=(pod("cart", "10.41.6.9", attachments=(("shop/blue", ("10.41.6.9",)),)),))
BLUE_PORT = with_ports(port("blue0", iface_id="shop.blue_shop_cart", network=BLUE.name))
WEB = with_pods(pod("web", "10.41.6.10"))
WEB_BOUND = {(BINDING, "web"): binding("shop_web", "10.41.6.10")}
N8_SILENT = edit(
    "tunnels", peers=(peer("n8", 8, small=silent("10.41.8.1", MP0), full=silent("10.41.8.1", MP0)), peer("n9", 10))
)
STALE_MAC = facts(learnt_macs=(f.LearntMac("198.51.100.11", "52:54:00:00:0b:ad", "52:54:00:00:00:11", "row-1"),))
POD, PEER, TWICE = ["PodPortBroken warning"], ["PeerRouteStale warning"], ["DuplicatePodAddress warning"]

CASES = {
    "unbound": ([audited(UNBOUND)], POD, "not bound"),
    "bound to a peer": ([audited({(BINDING, "cart"): {"chassis": ref("n8")}})], POD, "not bound"),
    "no binding": ([audited(gone(BINDING, "cart"))], POD, "no port in OVN"),
    "no binding, while others go": ([audited(gone(BINDING, "cart"), changed_at={BINDING: NOW - 5})], POD, "no port"),
    "another address in OVN": ([audited({(BINDING, "cart"): {"mac": "0a:58 10.41.6.77"}})], POD, "address in OVN"),
    "disabled": ([audited(disabled("shop_cart"))], POD, "disabled"),
    "disabled on blue": ([HAS_BLUE, ON_BLUE, BLUE_PORT, audited(disabled("shop.blue_shop_cart"))], POD, "shop_blue"),
    "secured for another address": ([audited(secured(f"{MAC} 10.41.6.8/23"))], POD, "port security"),
    "secured for another MAC": ([audited(secured("0a:58:00:00:00:02 10.41.6.9"))], POD, "port security"),
    "secured for the other family": ([audited(secured(f"{MAC} fd01::9", "0a:58:00:00:00:02"))], POD, "port security"),
    "no OVS port": ([WEB, audited(WEB_BOUND)], POD, "no port in OVS"),
    "no link": ([WEB, plugged("web", error="No such device"), audited(WEB_BOUND)], POD, "link is gone"),
    "link down": ([WEB, plugged("web", is_down=True), audited(WEB_BOUND)], POD, "link is down"),
    "another address in OVS": ([WEB, plugged("web", ip_addresses="10.41.6.3/23"), audited(WEB_BOUND)], POD, "its OVS"),
    "every pod unbound": ([WEB, audited(UNBOUND)], ["PodPortBroken critical"], "1 more difference"),
    "no binding on blue": ([HAS_BLUE, ON_BLUE, BLUE_PORT, audited(gone(BINDING, "blue cart"))], POD, "shop_blue"),
    "a dead pod's port": ([audited({(BINDING, "x"): binding("shop_x", "10.41.6.9")})], TWICE, "shop_cart, shop_x"),
    "two machines": ([audited(machine_port("a-11111", "10.41.6.3") | machine_port("b-11111", "10.41.6.3"))], TWICE, ""),
    "route lost": ([audited(gone(ROUTE, "cr n8"))], PEER, "n8 has no route to its IPv4 subnet"),
    "while pods come and go": ([audited(gone(ROUTE, "cr n8"), changed_at={BINDING: NOW - 5})], PEER, "no route"),
    "all routes lost": ([audited(gone(ROUTE, "cr n8", "cr n8 join", "cr n9", "cr n9 join"))], PEER, "no route"),
    "join route lost": ([audited(gone(ROUTE, "cr n8 join"))], PEER, "join address"),
    "route lost on blue": ([HAS_BLUE, audited(gone(ROUTE, "blue cr n9"))], PEER, "On network shop_blue, node n9"),
    "wrong hop": ([audited({(ROUTE, "cr n8"): {"nexthop": "100.88.0.9"}})], PEER, "misses its transit port"),
    "old subnet kept": ([audited({(ROUTE, "cr x"): route("10.42.0.0/23", "100.88.0.8", "n8")})], PEER, "several"),
    "a deleted node's": ([audited({(ROUTE, "cr x"): route("10.41.8.0/23", "100.88.0.5", "n5")})], PEER, "n5 is gone"),
    "a nameless twin": ([audited({(ROUTE, "cr x"): route("10.41.8.0/23", "100.88.0.5")})], PEER, "shares"),
    "overlap": ([audited({(ROUTE, "cr n8"): {"ip_prefix": "10.41.7.0/24"}})], PEER, "own subnet"),
    "no transit port": ([audited(gone(BINDING, "n8"))], PEER, "no transit port"),
    "transit port unbound": ([audited({(BINDING, "n8"): {"chassis": NONE}})], PEER, "not bound"),
    "old tunnel address": ([facts(peer_ends={"n8": ("198.51.100.88",)}), audited()], PEER, "tunnel address"),
    "no way out": ([audited(NO_WAY_OUT)], ["GatewayRouterRouteMissing critical"], "no IPv4 default route."),
    "old next hop": (
        [audited({(ROUTE, "gr out"): {"nexthop": "198.51.100.2"}})],
        ["GatewayRouterRouteMissing critical"],
        "next hop",
    ),
    "no way back": ([audited(gone(ROUTE, "gr back"))], ["GatewayRouterRouteMissing critical"], "back to the pods"),
    "no way to the gateway of blue, which has the same subnet": (
        [HAS_BLUE, audited(gone(ROUTE, "blue cr source"))],
        ["GatewayRouterRouteMissing warning"],
        "On network shop_blue, the cluster router",
    ),
    "a stale twin of the way to the gateway": (
        [audited(source_route("10.41.6.0/23", "100.64.0.3"))],
        ["GatewayRouterRouteMissing warning"],
        "misses the gateway",
    ),
    "no way out of blue": ([HAS_BLUE, audited(gone(ROUTE, "blue gr out"))], ["GatewayRouterRouteMissing warning"], ""),
    "stale MAC": (
        [VIP_DARK, STALE_MAC],
        ["GatewayMACBindingStale critical", "ServiceVIPUnreachable < GatewayMACBindingStale"],
        "52:54:00:00:0b:ad",
    ),
}

LOOK_ALIKES = {
    "healthy": [HAS_BLUE, ON_BLUE, BLUE_PORT, facts(peer_ends={"n8": ("198.51.100.8", "192.0.2.8")}), audited()],
    "a young pod": [with_pods(pod("web", "10.41.6.10", age=30)), audited()],
    "a binding that has just changed": [audited(UNBOUND, changed_at={"cart": NOW - 5})],
    "a pod that was deleted meanwhile": [audited(gone(BINDING, "cart"), changed_at={"shop/cart": NOW - 5})],
    "port security": [audited(secured(f"{MAC} 10.41.6.9"))],
    "port security of the MAC alone": [audited(secured(MAC.upper()))],
    "port security that allows more": [audited(secured(f"{MAC}, 10.41.6.0/23, fd01::9", "0a:58:00:00:00:02"))],
    "port security with a prefix length": [audited(secured(f"{MAC} 10.41.6.9/23"))],
    "a port that has just been disabled": [audited(disabled("shop_cart"), changed_at={"off": NOW - 5})],
    "a disabled port of no running pod": [audited(disabled("shop_gone"))],
    "the way to the host, in local gateway mode": [audited({(ROUTE, "cr source"): {"nexthop": "10.41.6.2"}}, "local")],
    "a stale route that this node's pods do not take": [audited(source_route("10.40.0.0/14", "100.64.0.3"))],
    "a joining peer": [audited(gone(ROUTE, "cr n8", "cr n8 join"), changed_at={"n8": NOW - 5})],
    "a peer with only a chassis yet": [audited(gone(ROUTE, "cr n8", "cr n8 join") | gone(BINDING, "n8"))],
    "no overlay": [audited(gone(ROUTE, "cr n8", "cr n8 join", "cr n9", "cr n9 join") | gone(BINDING, "n8", "n9"))],
    "a secondary network": [
        facts(networks=(replace(BLUE, role=""),)),
        audited(gone(ROUTE, "blue cr n8 join", "blue cr n9 join") | gone("Logical_Router", "blue gr")),
    ],
    "a network that its owner deleted": [ON_BLUE, BLUE_PORT, audited()],
    "another default network": [with_pods(pod("web", "10.41.6.10", has_other_default_network=True)), audited()],
    "a replaced sandbox": [with_ports(port("old", iface_id="shop_cart", error="No such device")), audited()],
    "one route for all nodes' pods": [HAS_BLUE, audited({(ROUTE, "blue cr source"): {"ip_prefix": "10.40.0.0/14"}})],
    "a default route to the gateway": [
        HAS_BLUE,
        audited({(ROUTE, "blue cr source"): {"ip_prefix": "0.0.0.0/0", "policy": NONE}}),
    ],
    "a migrating machine": [
        with_pods(machine("a-11111", "10.41.8.3")),
        plugged("virt-launcher-a-11111"),
        audited(machine_port("a-22222", "10.41.8.3") | machine_port("a-11111", "10.41.8.3")),
        audited({(BINDING, "vm"): binding("shop_virt-launcher-a-11111", "", chassis="n8")}),
    ],
    "its disabled port": [
        with_pods(machine("a-11111", "10.41.8.3")),
        plugged("virt-launcher-a-11111"),
        audited(machine_port("a-11111", "10.41.8.3") | disabled("shop_virt-launcher-a-11111")),
    ],
    "its two ports": [audited(machine_port("a-22222", "10.41.8.3") | machine_port("a-11111", "10.41.8.3"))],
    "its route": [audited({(ROUTE, "cr vm"): route("10.41.6.30", "100.88.0.8")})],
    "an external gateway": [audited({(ROUTE, "gr x"): route("10.41.6.9/32", "198.51.100.3", policy="src-ip")})],
    "a second default route": [audited({(ROUTE, "gr x"): route("0.0.0.0/0", "198.51.100.3")})],
    "a stale MAC that harms no probe": [STALE_MAC],
}


@pytest.mark.parametrize("name", CASES)
def test_is_found(name):
    steps, expected, words = CASES[name]
    found = report(*steps)
    assert story(found) == expected
    assert words in found.findings[0].summary
    assert {"expected", "actual"} <= found.findings[0].evidence.keys()


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_is_no_fault(name):
    found = report(*LOOK_ALIKES[name])
    assert (story(found), found.status, found.not_tried) == ([], "ok", ())


def test_routes_that_name_no_node_are_not_tried():
    nameless = {(ROUTE, f"cr {uuid}"): {"external_ids": pairs()} for uuid in ("n8", "n8 join", "n9", "n9 join")}
    found = report(audited(nameless))
    assert (story(found), found.not_tried) == ([], ("each other node's routes",))


def test_a_lost_route_explains_only_its_own_peers_silence():
    assert story(report(N8_SILENT, audited(gone(ROUTE, "cr n8"))))[1].endswith("< PeerRouteStale")
    assert "<" not in story(report(N8_SILENT, audited(gone(ROUTE, "cr n9"))))[1]
    assert "<" not in story(report(N8_SILENT, HAS_BLUE, audited(gone(ROUTE, "blue cr n8"))))[1]


def test_a_lost_route_explains_the_queries_to_a_dns_pod_on_that_peer():
    def dns(backend, *steps):
        found = report(N8_SILENT, LOSSY_DNS, dns_backends(backend, "10.41.6.7:53"), *steps)
        return next(each.explained_by for each in found.findings if each.reason == "ClusterDNSDegraded")

    assert dns("10.41.9.7:53", audited(gone(ROUTE, "cr n8"))) == "PeerRouteStale"
    assert dns("10.41.10.7:53", audited(gone(ROUTE, "cr n8"))) is None
    assert dns("10.41.9.7:53", audited(gone(ROUTE, "cr n9"))) is None
    assert dns("10.41.9.7:53", HAS_BLUE, audited(gone(ROUTE, "blue cr n8"))) is None


def test_a_finding_is_bounded_and_counts_the_rest():
    many = with_pods(*(pod(f"web-{n}", f"10.41.7.{n}") for n in range(200)))
    snapshot = made(many, audited())
    assert len(snapshot.facts.audits.value["pod_bindings"].differences) == MAX_DIFFERENCES
    assert "199 more differences" in assess(snapshot).report.findings[0].summary


def test_nothing_counts_while_ovnkube_starts():
    container = f.Container("ovnkube-controller", running_since=NOW - 90)
    home = f.NetworkPod("openshift-ovn-kubernetes", "ovnkube-node-x", "ovnkube-node", NOW - 90, (container,))
    starting = edit("pods", network=(home,)), facts(ovnkube=f.Daemon("dead"))
    found = report(*starting, audited(NO_WAY_OUT))
    assert (story(found), check(found, "gateway_routes").status) == (["OVNKubeDown info"], "unknown")


@pytest.mark.parametrize("steps", [[last_seen("pods", 30), audited()], [audited(UNBOUND, changed_at={"cart": NOW})]])
def test_a_finding_does_not_clear_because_it_cannot_be_confirmed(steps):
    memory = assess(made(audited(UNBOUND))).memory
    assert assess(replace(made(*steps), memory=memory)).report.status == "unknown"
    assert assess(replace(made(audited()), memory=memory)).report.status == "ok"
