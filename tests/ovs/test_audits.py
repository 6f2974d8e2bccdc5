"""When the daemon reads OVN's real databases, and when a difference counts."""

import json
import time

import pytest

from lab import programs
from lab.waiting import wait_until
from nodeagent.model.facts import Daemon
from nodeagent.ovn.audits.rows import Route
from nodeagent.sources.ovs.audit_rows import AuditedDatabase
from nodeagent.sources.ovs.audits import INTERVALS_TO_LAST
from nodeagent.sources.ovs.zone import NorthboundSource
from tests.ovs.test_monitors import add_network, peers_become, zone  # noqa: F401

INTERVAL = 0.1


def add_stray_route(host, router):
    columns = 'ip_prefix="10.9.0.0/24"', 'nexthop="100.88.0.9"', "external_ids:ic-node=gone"
    held = "add", "Logical_Router", router, "static_routes", "@route"
    host.run("ovn-nbctl", "--id=@route", "create", "Logical_Router_Static_Route", *columns, "--", *held)


def peer_routes(sources, condition):
    return sources.value("audits", lambda audits: condition(audits["peer_routes"]))["peer_routes"]


@pytest.fixture
def audited(zone, watch):  # noqa: F811
    for prefix in ("", "blue_"):
        add_network(zone, prefix, 10, 0)
    ids = 'external_ids:"k8s.ovn.org/network"=blue', 'external_ids:"k8s.ovn.org/topology"=layer3'
    zone.run("ovn-nbctl", "create", "Logical_Switch", "name=blue_w0", *ids)
    sources = watch(zone.path("/"), interval=INTERVAL)
    sources.call(lambda: sources.board.peer_ends.set({}, valid_for=None))
    peer_routes(sources, lambda found: not found.untried)
    return zone, sources


def test_only_the_network_that_changed_is_read_again(audited, monkeypatch):
    (host, sources), asked, read = audited, [], AuditedDatabase.read
    monkeypatch.setattr(
        AuditedDatabase, "read", lambda self, query, **how: asked.append(query) or read(self, query, **how)
    )
    time.sleep(5 * INTERVAL)
    assert asked == []
    add_stray_route(host, "blue_ovn_cluster_router")
    [difference] = peer_routes(sources, lambda found: found.differences).differences
    assert (difference.network, difference.peers) == ("blue", ("gone",))
    assert {value for query in asked for column, _, value in query.any_of if column == "name"} == {
        "blue_ovn_cluster_router"
    }
    host.run("ovn-nbctl", "lr-route-del", "blue_ovn_cluster_router")
    peer_routes(sources, lambda found: not found.differences and not found.waiting)


def test_only_the_rows_that_changed_are_read_again_until_a_difference_is_to_count(zone, watch, monkeypatch):  # noqa: F811
    add_network(zone, "", 10, 50)
    sources, routes_read, read = watch(zone.path("/"), interval=2 * INTERVAL), [], AuditedDatabase.read
    sources.call(lambda: sources.board.peer_ends.set({}, valid_for=None))
    peer_routes(sources, lambda found: found.more == 50 - 32)  # none of the peers has a transit port

    async def counting(self, query, **how):
        rows = await read(self, query, **how)
        routes_read.extend([len(rows)] if query.row is Route and rows else [])
        return rows

    monkeypatch.setattr(AuditedDatabase, "read", counting)
    zone.run("ovn-nbctl", "lr-route-del", "ovn_cluster_router", "10.0.49.0/24")
    [changed] = zone.run(
        "ovn-nbctl", "--bare", "--columns=_uuid", "find", Route.table, "ip_prefix=10.0.0.0/24"
    ).stdout.split()
    zone.run("ovn-nbctl", "set", Route.table, changed, "nexthop=100.88.0.77")
    peer_routes(sources, lambda found: "100.88.0.77" in found.differences[0].actual)
    add_stray_route(zone, "ovn_cluster_router")
    peer_routes(sources, lambda found: found.differences[0].peers == ("gone",))
    assert routes_read == [1, 1, 100]


def test_a_column_that_ovn_lacks_stops_only_the_audits_that_read_it(zone, watch):  # noqa: F811
    schema = json.loads((programs.folder("ovn") / "root/usr/share/ovn/ovn-nb.ovsschema").read_text())
    del schema["tables"]["Logical_Router"]["columns"]["policies"], schema["cksum"]
    zone.write("/run/lab/older.ovsschema", json.dumps(schema))
    zone.run("ovsdb-client", "convert", zone.ovn.remote("nb"), "/run/lab/older.ovsschema")
    add_network(zone, "", 10, 0)
    sources = watch(zone.path("/"), interval=INTERVAL)
    sources.call(lambda: sources.board.peer_ends.set({}, valid_for=None))
    sources.value("audits", lambda audits: "no column policies" in audits["egress_ips"].untried.get("default", ""))
    add_stray_route(zone, "ovn_cluster_router")
    peer_routes(sources, lambda found: found.differences)


def test_a_difference_must_last_and_anew_once_ovnkube_has_come_up(audited):
    host, sources = audited
    sources.call(lambda: sources.board.ovnkube.set(Daemon("dead"), valid_for=None))
    for change in (
        lambda: add_stray_route(host, "ovn_cluster_router"),
        lambda: sources.call(lambda: sources.board.ovnkube.set(Daemon("answering"), valid_for=None)),
    ):
        began = time.monotonic()
        change()
        peer_routes(sources, lambda found: found.waiting and not found.differences)
        peer_routes(sources, lambda found: found.differences)
        assert time.monotonic() - began >= INTERVALS_TO_LAST * INTERVAL


def test_an_audit_that_is_given_up_leaves_the_connection_to_the_views(audited):
    host, sources = audited
    north = next(each for each in sources.sources if isinstance(each, NorthboundSource))
    audits, connection = sources.sources[-1], north.connection
    host.ovn.northbound.freeze()
    sources.call(lambda: (setattr(audits, "deadline", 0.3), audits._stop(), audits.wake()))
    sources.problem("audits", "no answer within")
    sources.call(lambda: setattr(audits, "deadline", 60))
    host.ovn.northbound.thaw()
    add_stray_route(host, "ovn_cluster_router")
    peer_routes(sources, lambda found: found.differences)
    assert north.connection is connection


def test_a_peer_whose_route_is_lost_is_listed_for_as_long_as_it_has_a_chassis(zone, watch):  # noqa: F811
    peers = add_network(zone, "", 10, 2)
    remote = "set", "Chassis", "c0", "hostname=w0", "other_config:is-remote=true"
    zone.run("ovn-sbctl", "chassis-add", "c0", "geneve", "192.0.2.1", "--", *remote)
    sources = watch(zone.path("/"), interval=INTERVAL)
    wait_until(lambda: sources.board.peer_addresses.value, "the chassis to be known")
    peers_become(sources, peers)
    zone.run("ovn-nbctl", "lr-route-del", "ovn_cluster_router")
    peers_become(sources, peers[:1])
    zone.run("ovn-sbctl", "chassis-del", "c0")
    peers_become(sources, [])
