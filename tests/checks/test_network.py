"""Tunnels, the way out, and whose fault it is. The lab's scenarios show the faults for real."""

import re

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.model import facts as f
from nodeagent.render.npd import render_npd
from nodeagent.render.text import verdict_line
from tests.made_up import (
    API_DARK,
    CURRENT_ROUTES,
    MACHINE_ROUTES,
    MP0,
    MP0_DARK,
    NOW,
    annotated,
    answered,
    edit,
    facts,
    gateway_config,
    made,
    node,
    peer,
    report,
    routed,
    silent,
    story,
    unreadable,
)

SERVERS = tuple(f"198.51.100.{host}:6443" for host in (11, 12, 13))
A_THIRD = f.Loss(90, 30)


def sound(n):
    return peer(f"n{n}", 2 * n)


def off(n, **fields):
    lost = silent(f"10.41.{2 * n}.1", MP0, "echo")
    return replace(sound(n), **{"small": lost, "full": lost, "underlay": silent(f"198.51.100.{n}", None)} | fields)


def blocked(n):
    return off(n, underlay=answered(f"198.51.100.{n}", None))


def narrow(n):
    return replace(sound(n), full=off(n).full, largest=1342)


def lossy(n):
    return replace(sound(n), loss=A_THIRD)


def connected(n, **fields):
    return replace(sound(n), tcp=answered(f"10.41.{2 * n}.2:9068", MP0), **fields)


def no_tcp(n, **fields):
    controls = {"underlay_tcp": answered(f"198.51.100.{n}:9068", None), "host_ping": answered(f"10.41.{2 * n}.2", MP0)}
    return replace(sound(n), tcp=silent(f"10.41.{2 * n}.2:9068", MP0), **controls | fields)


def firewalled(n):
    return no_tcp(n, underlay_tcp=silent(f"198.51.100.{n}:9068", None))


def saying(probe, answered=True, **word):
    return replace(probe, word=f.PeerWord(answered, **word))


def hidden(n):
    return saying(blocked(n), answered=False, is_hidden=True)


def peers(*probes):
    return edit("tunnels", peers=probes)


def gateways(*probes):
    return edit("way_out", next_hops=tuple(map(f.NextHop, probes)))


def api_fails(phase, **fields):
    def probe(target):
        return replace(silent(target, phase=phase), **fields)

    vips, direct = (probe("172.30.0.1:443"),), probe("api-int.test:6443")
    return edit("api_paths", vips=vips, direct=direct, backends=tuple(map(probe, SERVERS)))


def tunnel_address(interface):
    ends = (f.TunnelEnd("198.51.100.77", interface, 1500 if interface else None),)
    return edit("switch", encap_ips=("198.51.100.77",)), edit("kernel", tunnel_ends=ends)


NEXT_HOP = annotated(l3_gateway_config=gateway_config(next_hops=["198.51.100.1"]))
NO_DEFAULT = facts(way_out=f.WayOut(unrouted_families=(4, 6)))
SILENT_GATEWAY = silent("198.51.100.1", phase="echo")
IMPOSTOR = edit("way_out", claims=(f.AddressClaim("198.51.100.7", "52:54:00:00:0b:ad", "br-ex"),))
BLACKHOLE = facts(api_wire=f.ApiWire(silent(SERVERS[0], phase="tls"), 536))
API_LOSS = facts(api_wire=f.ApiWire(loss=A_THIRD, lossy_servers=SERVERS))
NIC = edit("tunnels", nics=(f.Nic("ens5", "vmxnet3"),))
PEER_NOTE = ["PeerUnreachable info"]

# The first finding, what makes it, a look-alike, and all that the look-alike may show.
CASES = [
    ("TunnelsUnreachable critical", [peers(blocked(8), blocked(9))], [peers(blocked(8), sound(9))], PEER_NOTE),
    (
        "TunnelsUnreachable critical",
        [peers(off(8, ready=True), blocked(9))],
        [peers(off(8, ready=False), off(9))],
        PEER_NOTE,
    ),
    ("TunnelsDropTCP critical", [NIC, peers(no_tcp(8), no_tcp(9))], [peers(no_tcp(8), connected(9))], PEER_NOTE),
    ("TunnelsDropTCP critical", [NIC, peers(no_tcp(8), no_tcp(9))], [peers(firewalled(8), firewalled(9))], []),
    ("TunnelsDropTCP warning", [NIC, peers(no_tcp(8))], [peers(no_tcp(8, host_ping=off(8).small))], []),
    ("PeerTunnelDown warning", [peers(saying(blocked(8)))], [peers(blocked(8))], PEER_NOTE),
    (
        "PeerTunnelDown warning",
        [peers(saying(blocked(8), answered=False), sound(9))],
        [peers(saying(blocked(8), cause="TunnelsUnreachable"), sound(9))],
        PEER_NOTE,
    ),
    (
        "PeerTunnelDown warning",
        [peers(saying(blocked(8), ready=True), off(9))],
        [peers(saying(blocked(8), ready=False), sound(9))],
        PEER_NOTE,
    ),
    (
        "PeerTunnelDown warning",
        [peers(saying(no_tcp(8)), connected(9))],
        [peers(saying(no_tcp(8), has_sound_tcp=True), connected(9))],
        PEER_NOTE,
    ),
    (
        "PeerTunnelDown warning",
        [peers(saying(lossy(8)), sound(9))],
        [peers(saying(lossy(8), answered=False), sound(9))],
        PEER_NOTE,
    ),
    ("PathMTUBlackhole critical", [peers(narrow(8), narrow(9))], [peers(narrow(8), sound(9))], PEER_NOTE),
    ("PathMTUBlackhole warning", [peers(narrow(8))], [peers(sound(8))], []),
    ("PathMTUBlackhole critical", [BLACKHOLE, api_fails("tls")], [BLACKHOLE], []),
    ("PacketLoss warning", [peers(lossy(8), lossy(9))], [peers(lossy(8), sound(9))], PEER_NOTE),
    ("PacketLoss warning", [peers(lossy(8))], [peers(lossy(8), blocked(9))], PEER_NOTE),
    ("PeerTunnelDown warning", [peers(saying(lossy(8)), off(9))], [peers(lossy(8), off(9))], PEER_NOTE),
    ("PeerTunnelDown warning", [peers(hidden(8), hidden(9), sound(10))], [peers(hidden(8), sound(9))], PEER_NOTE),
    ("PeerTunnelDown warning", [peers(hidden(8))], [peers(hidden(8), off(9), sound(10))], PEER_NOTE),
    ("PacketLoss warning", [API_LOSS], [], []),
    ("PeerUnreachable info", [peers(off(8), sound(9))], [facts(tunnels=f.Tunnels())], []),
    ("EncapAddressWrong critical", tunnel_address(None), tunnel_address("ens6"), []),
    ("DefaultRouteMissing warning", [NEXT_HOP, NO_DEFAULT], [NO_DEFAULT], []),
    ("DefaultRouteMissing warning", [NEXT_HOP, NO_DEFAULT], [NEXT_HOP, edit("way_out", unrouted_families=(6,))], []),
    (
        "DefaultRouteMissing critical",
        [NEXT_HOP, NO_DEFAULT, api_fails("route")],
        [annotated(l3_gateway_config=gateway_config(next_hops=["169.254.0.4"])), NO_DEFAULT],
        [],
    ),
    (
        "GatewayUnreachable critical",
        [gateways(SILENT_GATEWAY)],
        [gateways(SILENT_GATEWAY, answered("198.51.100.2"))],
        [],
    ),
    ("NodeAddressConflict critical", [IMPOSTOR], [], []),
]


@pytest.mark.parametrize(("first", "fault", "look_alike", "notes"), CASES, ids=[case[0] for case in CASES])
def test_fires_spares_its_look_alike_and_clears(first, fault, look_alike, notes):
    broken = assess(made(*fault))
    assert story(broken.report)[0] == first
    steps = broken.report.findings[0].next_steps
    assert not steps[0].disruptive
    assert set(re.findall(r"(?<![\w-])[A-Z_]{4,}\b", " ".join(step.command or "" for step in steps))) == set()
    alike = report(*look_alike)
    assert (alike.status, story(alike)) == ("ok", notes)
    assert story(assess(replace(node(), memory=broken.memory, time=NOW + 5)).report) == []


def test_the_finding_says_what_the_underlay_does_and_names_the_port():
    [finding] = report(peers(blocked(8), blocked(9))).findings
    assert finding.evidence["underlay"] == "answers at 198.51.100.8, 198.51.100.9"
    assert "UDP 6081" in finding.summary
    assert "between n7 and n8" in report(peers(saying(blocked(8)))).findings[0].summary


def test_dropped_tcp_leads_to_the_nic():
    [finding] = report(NIC, peers(no_tcp(8), no_tcp(9))).findings
    assert "ens5 (driver vmxnet3)" in finding.summary
    assert any((step.command or "").startswith("ethtool -K ens5 tx-udp_tnl") for step in finding.next_steps)


def test_a_restart_of_the_agent_does_not_clear_a_split():
    before = assess(made(peers(saying(blocked(8)), sound(9))))
    restarted = replace(made(peers(blocked(8), sound(9))), memory=before.memory)
    assert story(assess(restarted).report) == ["PeerTunnelDown warning"]


def test_a_peer_that_cannot_own_up_is_not_passed_off_as_settled():
    verdict = report(peers(hidden(8), sound(9)))
    assert "whose fault a dead tunnel is" in verdict.not_tried
    assert "see its own report" in verdict.findings[0].summary


def test_loss_that_stands_holds_while_a_throttled_link_silences_a_peer():
    before = assess(made(peers(lossy(8), lossy(9))))
    after = assess(replace(made(peers(lossy(8), blocked(9))), memory=before.memory))
    assert story(after.report)[0] == "PacketLoss warning"


def test_a_peers_trouble_is_the_evidence():
    [finding] = report(peers(narrow(8), lossy(9), sound(10))).findings
    assert (finding.evidence["largest_passing"], finding.evidence["loss"]) == (1342, "33%")


@pytest.mark.parametrize(
    "step",
    [
        MP0_DARK,
        unreadable("tunnels"),
        facts(tunnels=f.Tunnels(other_nodes=5)),
        facts(tunnels=f.Tunnels(known=5, untried_families=(4,))),
        peers(off(8), off(9)),
        peers(blocked(8)),
    ],
    ids=["own router silent", "no pings allowed", "no routes", "router silent meanwhile", "all peers off", "booting"],
)
def test_tunnels_that_prove_nothing_are_not_tried(step):
    verdict = report(peers(blocked(8), blocked(9)), step)
    assert "traffic to other nodes" in verdict.not_tried
    assert "traffic to other nodes" in verdict_line(verdict)
    assert "TunnelsUnreachable" not in {finding.reason for finding in verdict.findings}


def test_a_single_node_leaves_nothing_untried():
    assert "traffic to other nodes" not in report(facts(tunnels=f.Tunnels())).not_tried


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([api_fails("tls"), BLACKHOLE], "PathMTUBlackhole"),
        ([api_fails("tls"), peers(narrow(8), narrow(9))], "PathMTUBlackhole"),
        ([API_DARK, API_LOSS], "PacketLoss"),
        ([API_DARK, gateways(SILENT_GATEWAY)], "GatewayUnreachable"),
        ([API_DARK, IMPOSTOR], "NodeAddressConflict"),
    ],
)
def test_a_fault_of_the_node_explains_the_api(steps, cause):
    verdict = report(*steps)
    assert {f"APIServerUnreachable < {cause}", f"ServiceVIPUnreachable < {cause}"} <= set(story(verdict))
    assert (verdict.node_status, render_npd(verdict)[1]) == ("critical", 1)


@pytest.mark.parametrize("loss", [API_LOSS, peers(lossy(8), lossy(9))], ids=["api", "peers"])
def test_lasting_loss_explains_a_silent_gateway(loss):
    assert story(report(loss, gateways(SILENT_GATEWAY))) == ["PacketLoss warning", "GatewayUnreachable < PacketLoss"]


def test_another_nodes_loss_does_not_excuse_the_gateway():
    assert story(report(peers(lossy(8), sound(9)), gateways(SILENT_GATEWAY)))[0] == "GatewayUnreachable critical"


def test_a_narrow_path_does_not_explain_a_connection_that_never_opens():
    assert "APIServerUnreachable critical" in story(report(API_DARK, peers(narrow(8), narrow(9))))


@pytest.mark.parametrize(
    ("steps", "node_status"),
    [
        ([API_DARK], "ok"),
        ([API_DARK, facts(tunnels=f.Tunnels())], "ok"),
        ([API_DARK, peers(off(8), sound(9))], "ok"),
        ([api_fails("connect", rejected=True), gateways(), unreadable("tunnels")], "ok"),
        ([API_DARK, facts(way_out=f.Facts().way_out, tunnels=f.Facts().tunnels)], "ok"),
        ([API_DARK, gateways()], "unknown"),
        ([API_DARK, edit("way_out", next_hops=(f.NextHop(answered("198.51.100.1"), retried=True),))], "unknown"),
        ([API_DARK, unreadable("way_out")], "unknown"),
        ([API_DARK, unreadable("tunnels")], "unknown"),
        ([API_DARK, peers(off(8), off(9))], "unknown"),
    ],
)
def test_the_node_is_cleared_only_by_a_sound_way_to_the_api(steps, node_status):
    verdict = report(*steps)
    assert (story(verdict)[0], verdict.node_status) == ("APIServerUnreachable critical", node_status)
    assert render_npd(verdict)[1] == {"ok": 0, "unknown": 2}[node_status]


@pytest.mark.parametrize(("remote", "node_status"), [("ssl:198.51.100.11:9642", "ok"), ("unix:/sb.sock", "critical")])
def test_a_central_southbound_database_goes_down_with_the_control_plane(remote, node_status):
    disconnected = edit("switch", southbound_remote=remote), edit("ovn_controller", southbound_connected=False)
    assert report(API_DARK, *disconnected).node_status == node_status


@pytest.mark.parametrize(
    ("steps", "broken"),
    [
        ([peers(blocked(8), blocked(9))], {"other nodes": "tunnels"}),
        ([peers(no_tcp(8), no_tcp(9))], {"other nodes": "tunnels"}),
        ([peers(saying(blocked(8)), sound(9))], {"other nodes": "tunnels"}),
        ([peers(lossy(8), lossy(9))], {"other nodes": "network"}),
        ([api_fails("tls"), BLACKHOLE], {"services": "network"}),
        ([peers(off(8), sound(9))], {}),
    ],
)
def test_the_paths_break_at_the_fault(steps, broken):
    paths = report(*steps).paths
    assert {path.name: hop.name for path in paths for hop in path.hops if hop.state == "broken"} == broken


def test_a_default_route_is_the_cause_only_while_its_gateway_can_be_reached():
    lost = NEXT_HOP, NO_DEFAULT, api_fails("route")
    assert "APIServerRouteMissing < DefaultRouteMissing" in story(report(*lost))
    no_network = routed(CURRENT_ROUTES.replace(MACHINE_ROUTES, ""))
    assert "DefaultRouteMissing < APIServerRouteMissing" in story(report(*lost, no_network))


@pytest.mark.parametrize(("phase", "cause"), [("route", " < APIServerRouteMissing"), ("echo", " critical")])
def test_a_lost_route_explains_the_tunnels_only_to_peers_that_it_led_to(phase, cause):
    cut_off = peers(*(off(n, ready=True, underlay=silent(f"198.51.100.{n}", None, phase)) for n in (1, 2)))
    no_network = routed(CURRENT_ROUTES.replace(MACHINE_ROUTES, ""))
    assert f"TunnelsUnreachable{cause}" in story(report(NEXT_HOP, NO_DEFAULT, api_fails("route"), no_network, cut_off))


def test_a_node_that_hears_nothing_of_its_peers_is_not_ok():
    verdict = report(peers(off(8), off(9), off(10)))
    assert (verdict.status, verdict.node_status, story(verdict)) == ("unknown", "unknown", PEER_NOTE)


def test_loss_does_not_explain_a_refusal():
    verdict = report(peers(lossy(8)), api_fails("connect", rejected=True))
    assert ("APIServerUnreachable critical" in story(verdict), verdict.node_status) == (True, "warning")
