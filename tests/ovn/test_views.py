"""From rows to facts, with no database."""

import json
import random
import re
from pathlib import Path

import pytest
from msgspec import Raw

import nodeagent
from nodeagent.model.facts import OvnNetwork
from nodeagent.ovn import names
from nodeagent.ovn.names import Names
from nodeagent.ovn.northbound import NetworksView, PeerSubnetsView, TranslationsView
from nodeagent.ovn.rows import Row, key, reader
from nodeagent.ovn.views import MAX_UUIDS

ROUTES, NETWORK = "Logical_Router_Static_Route", "k8s.ovn.org/network"


def as_map(pairs):
    return ["map", [list(pair) for pair in pairs.items()]]


def as_set(uuids):
    return ["set", [["uuid", uuid] for uuid in uuids]]


def route(prefix, ids):
    return {"ip_prefix": prefix, "external_ids": as_map(ids)}


def router(name, network=None, routes=(), nat=()):
    ids = as_map({NETWORK: network} if network else {})
    return {"name": name, "external_ids": ids, "static_routes": as_set(routes), "nat": as_set(nat)}


@pytest.mark.parametrize("routes_name_their_network", [True, False], ids=["since mid-2025", "OpenShift 4.14 to 4.17"])
def test_a_route_is_on_the_network_of_its_router(routes_name_their_network):
    def to_w1(prefix, network):
        return route(prefix, {"ic-node": "w1"} | ({NETWORK: network} if routes_name_their_network else {}))

    tables = {
        "Logical_Router": {
            "1": router("ovn_cluster_router", routes=["subnet", "join", "own"]),
            "2": router("blue.net_ovn_cluster_router", "blue.net", ["same prefix"]),
            "3": router("blue.net_ovn_cluster_router", "blue-net", ["blue"]),
        },
        ROUTES: {
            "subnet": to_w1("10.130.0.0/23", "default"),
            "join": to_w1("100.64.0.4/32", "default"),
            "own": route("10.129.0.0/23", {}),
            "blue": to_w1("10.200.1.0/24", "blue-net"),
            "same prefix": to_w1("10.201.1.0/24", "blue.net"),
        },
    }
    assert PeerSubnetsView().load(tables) == [("w1", "10.130.0.0/23")]
    assert PeerSubnetsView("blue-net").load(tables) == [("w1", "10.200.1.0/24")]
    assert PeerSubnetsView("gone").load(tables) == []


def test_of_too_many_peers_some_are_still_known():
    routes = {str(n): route(f"10.{n // 256}.{n % 256}.0/24", {"ic-node": f"w{n}"}) for n in range(MAX_UUIDS + 1)}
    view = PeerSubnetsView()
    assert (
        len(view.load({"Logical_Router": {"1": router("ovn_cluster_router", routes=routes)}, ROUTES: routes}))
        == MAX_UUIDS
    )
    assert not all(query.is_whole for query in view.queries())


def test_another_networks_nat_and_balancer_are_not_the_default_ones():
    def api_balancer(backend, ids):
        owner = {"k8s.ovn.org/owner": "default/kubernetes"}
        return {"name": "any", "external_ids": as_map(owner | ids), "vips": as_map({"172.30.0.1:443": backend})}

    found = TranslationsView("w0").load(
        {
            "Logical_Router": {"1": router("GR_w0", nat=["pod"]), "2": router("GR_blue_w0", "blue", nat=["blue"])},
            "NAT": {"pod": {"type": "snat", "logical_ip": "10.129.0.4"}, "blue": {"logical_ip": "10.128.0.0/14"}},
            "Load_Balancer": {"1": api_balancer("192.0.2.2:6443", {}), "2": api_balancer("", {NETWORK: "blue"})},
            ROUTES: {},
        }
    )
    assert found.snat_sources == ("10.129.0.4",)
    assert found.api_balancers == (("172.30.0.1:443", ("192.0.2.2:6443",)),)


def test_a_network_has_the_role_that_any_of_its_switches_gives():
    blue = {NETWORK: "blue", "k8s.ovn.org/topology": "layer3"}
    switches = {"w0": {}, "blue_w0": blue | {"k8s.ovn.org/role": "primary"}, "blue_join": blue}
    tables = {"Logical_Switch": {name: {"name": name, "external_ids": as_map(ids)} for name, ids in switches.items()}}
    assert NetworksView().load(tables) == (OvnNetwork("blue", "layer3", "primary"),)


def test_one_changed_backend_at_the_end_of_a_long_list_does_not_lose_the_vip():
    view, backends = TranslationsView("w0"), [f"192.0.2.{n}:6443" for n in range(100, 160)]
    for change, listed in (("initial", backends), ("modify", backends[:-1])):
        row = {"vips": as_map({"172.30.0.1:443": ",".join(listed)})}
        view.apply(Raw(json.dumps({"Load_Balancer": {"1": {change: row}}}).encode()))
        assert view.fact().api_balancers == (("172.30.0.1:443", tuple(listed)),)


class Sample(Row, frozen=True):
    text: str | None = None
    number: int = 0
    members: tuple[str, ...] = ()
    pairs: dict[str, str] = {}  # noqa: RUF012
    value: str | None = key("pairs", "a")


def test_differences_lead_to_the_row_that_they_were_taken_from():
    chance, row = random.Random(3), Sample()
    for _ in range(2000):
        pairs = {name: chance.choice(["", "x", "y"]) for name in chance.sample("abc", chance.randrange(4))}
        members = tuple(sorted(chance.sample("uvw", chance.randrange(4))))
        after = Sample(chance.choice([None, "t"]), chance.randrange(2), members, pairs, pairs.get("a"))
        difference = {
            "text": after.text or ["set", []],
            "number": after.number or ["set", []],
            "members": as_set(set(row.members) ^ set(members)),
            "pairs": as_map({k: v for k, v in (row.pairs | pairs).items() if row.pairs.get(k) != pairs.get(k)}),
        }
        row = reader(Sample).read(difference, row)
        assert row == after


def test_names_on_a_further_network():
    on = Names("w0", "shop_blue-net")
    assert (on.cluster_router, on.gateway_router) == ("shop_blue.net_ovn_cluster_router", "GR_shop_blue.net_w0")
    assert (on.management_port, on.router_port) == ("k8s-shop_blue.net_w0", "rtos-shop_blue.net_w0")
    assert (on.transit_port, on.transit_router_port) == ("shop_blue.net_tstor-w0", "shop_blue.net_rtots-w0")
    assert names.node_of_gateway_router(on.gateway_router) == "w0"
    port = names.pod_port("shop", "web-1", "shop/blue-net")
    assert (port, names.pod_of_port(port)) == ("shop.blue.net_shop_web-1", "shop/web-1")


def test_ovnkubes_names_are_spelt_in_one_place():
    spelt = re.compile(
        r"""["'](GR_|k8s-[{"]|t?rto[a-z]+-|tstor-|etor-|ext_|Service_|ovn_cluster_router|ic-node|iface-id")"""
        r"""|udn-vrf|"ovn-udn|cluster_udn_|["']patch-(br|\{)|"ovn-k8s-(gw|mp\[)"""
    )
    package = Path(nodeagent.__file__).parent
    files = (file.relative_to(package) for file in package.rglob("*.py") if spelt.search(file.read_text()))
    assert [str(file) for file in files if file.parts[0] != "ovn"] == []
