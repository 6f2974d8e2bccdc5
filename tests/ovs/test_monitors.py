"""The monitors against OVN's real databases, with no node around them."""

import json
import socket
from contextlib import closing

import pytest

from lab.host import Host
from lab.node.ovn import Databases
from lab.node.ovs import Ovs
from lab.waiting import wait_until
from nodeagent.ovn.views import MAX_ROWS
from nodeagent.sources.ovs import database
from nodeagent.sources.ovs.framing import Framer


@pytest.fixture
def zone():
    with closing(Host("databases")) as host:
        switch, host.ovn = Ovs(host).database, Databases(host, "/run/ovn-ic")
        for server in (switch, host.ovn.northbound, host.ovn.southbound):
            server.start()
        host.run("ovs-vsctl", "--no-wait", "init")
        yield host


def add_network(host, prefix, first_octet, peers):
    """Its routes do not name it, as on OpenShift 4.14 to 4.17. Returns each peer with its subnet."""
    subnets = [(f"w{n}", f"{first_octet}.{n // 256}.{n % 256}.0/24") for n in range(peers)]
    routes = [*subnets, *((name, subnet.replace("0/24", "1/32")) for name, subnet in subnets)]
    rows = [{"ip_prefix": prefix, "external_ids": ["map", [["ic-node", name]]]} for name, prefix in routes]
    held = ["set", [["named-uuid", f"r{n}"] for n in range(len(rows))]]
    ids = ["map", [["k8s.ovn.org/network", prefix[:-1]]] if prefix else []]
    router = {"name": f"{prefix}ovn_cluster_router", "static_routes": held, "external_ids": ids}
    inserts = [{"table": "Logical_Router_Static_Route", "uuid-name": f"r{n}", "row": row} for n, row in enumerate(rows)]
    operations = ({"op": "insert"} | each for each in (*inserts, {"table": "Logical_Router", "row": router}))
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(str(host.path("/run/ovn-ic/ovnnb_db.sock")))
        server.sendall(json.dumps({"id": 1, "method": "transact", "params": ["OVN_Northbound", *operations]}).encode())
        framer, answers = Framer(), []
        while not answers:
            answers += framer.feed(server.recv(1 << 20))
    assert not any("error" in result for result in json.loads(answers[0])["result"])
    return sorted(subnets)


def peers_become(sources, expected):
    wait_until(lambda: sources.board.peer_subnets.value == expected, "the peers to be known", interval=0.02)


def test_the_peers_are_known_among_more_routes_than_a_view_can_hold(zone, watch):
    peers = add_network(zone, "", 10, 2000)
    for number in range(MAX_ROWS // 4000):
        add_network(zone, f"net{number}_", 11 + number, 2000)
    peers_become(watch(zone.path("/")), peers)


def test_peers_are_followed_as_they_come_and_go_and_after_a_restart(zone, watch):
    sources = watch(zone.path("/"))
    peers_become(sources, [])
    peers = add_network(zone, "", 10, 3)
    add_network(zone, "blue_", 11, 3)
    peers_become(sources, peers)
    zone.run("ovn-nbctl", "lr-route-del", "ovn_cluster_router", peers[0][1])
    peers_become(sources, peers[1:])
    zone.ovn.northbound.kill()
    sources.problem("translations", "is not running")
    zone.ovn.northbound.start()
    zone.run("ovn-nbctl", "lr-route-del", "ovn_cluster_router", peers[1][1])
    peers_become(sources, peers[2:])


def test_each_database_has_one_connection_and_a_central_one_is_spared(zone, watch):
    def monitors(side):
        return zone.run("ovs-appctl", "-t", f"/run/ovn-ic/ovn{side}_db.ctl", "memory/show").stdout.split()

    sources = watch(zone.path("/"))
    wait_until(lambda: "monitors:5" in monitors("nb") and "monitors:4" in monitors("sb"), "all monitors")
    assert "sessions:1" in monitors("nb")
    assert "sessions:1" in monitors("sb")
    zone.run("ovs-vsctl", "--no-wait", "set", "Open_vSwitch", ".", 'external_ids:ovn-remote="ssl:192.0.2.2:9642"')
    wait_until(lambda: "monitors:1" in monitors("nb") and "monitors:2" in monitors("sb"), "the zone's monitors to end")
    zone.ovn.northbound.kill()
    sources.state("northbound_database", "dead")
    assert sources.fact("translations").absent


def test_after_a_changed_query_the_database_rests_and_the_last_whole_answer_stands(zone, watch, monkeypatch):
    monkeypatch.setattr(database, "REST_FACTOR", 10**9)
    monkeypatch.setattr(database, "LONGEST_REST", 3600)
    sources = watch(zone.path("/"))
    peers_become(sources, [])
    peers = add_network(zone, "", 10, 3)
    peers_become(sources, peers)
    zone.run("ovn-nbctl", "lr-route-del", "ovn_cluster_router", peers[0][1])
    for heartbeat in (1, 2):  # each is posted after what came before it
        sources.refresh()
        zone.run("ovn-nbctl", "set", "NB_Global", ".", f"options:e2e_timestamp={heartbeat}")
        sources.value("northbound_database", lambda health, heartbeat=heartbeat: health.heartbeat == heartbeat)
    assert sources.board.peer_subnets.value == peers


def test_a_view_can_be_turned_to_another_network(zone, watch):
    default, blue = add_network(zone, "", 10, 3), add_network(zone, "blue_", 11, 2)
    sources = watch(zone.path("/"))
    peers_become(sources, default)
    monitors = (monitor for source in sources.sources for monitor in getattr(source, "monitors", ()))
    view = next(monitor.view for monitor in monitors if monitor.slot is sources.board.peer_subnets)
    sources.call(lambda: setattr(view, "network", "blue"))
    sources.refresh()
    peers_become(sources, blue)


def test_a_lost_snat_is_dated(zone, watch):
    zone.run("ovn-nbctl", "lr-add", "GR_w0", "--", "lr-nat-add", "GR_w0", "snat", "192.0.2.7", "10.0.0.5")
    sources = watch(zone.path("/"))
    assert sources.value("translations", lambda found: found.snat_sources).lost_sources == ()
    zone.run("ovn-nbctl", "lr-nat-del", "GR_w0")
    [(source, _)] = sources.value("translations", lambda found: not found.snat_sources).lost_sources
    assert source == "10.0.0.5"
