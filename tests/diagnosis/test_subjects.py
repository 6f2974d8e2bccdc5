"""A cause explains only what it is about."""

import pytest

from nodeagent.diagnosis.report import rank_findings
from nodeagent.model import facts as f
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Subject
from tests.made_up import MP0, NOW, answered, edit, facts, pod, port, report, silent, story, with_ports

UNBOUND = (
    facts(pods=f.Pods(waiting=(pod("new", "10.41.6.20"),))),
    with_ports(port("new0", iface_id="shop_new")),
)


@pytest.mark.parametrize(
    ("doubled", "verdict"),
    [
        ("shop_new", "PodPortNotBound < DuplicateInterfaceID"),
        ("shop_cart", "PodPortNotBound critical"),
        ("k8s-n7", "PodPortNotBound critical"),
    ],
)
def test_a_doubled_port_explains_only_its_own_pod(doubled, verdict):
    assert verdict in story(report(*UNBOUND, with_ports(port("twin", iface_id=doubled))))


@pytest.mark.parametrize(
    ("doubled", "verdict"),
    [
        ("shop_target", "LocalPodUnreachable < DuplicateInterfaceID"),
        ("k8s-n7", "LocalPodUnreachable < DuplicateInterfaceID"),
        ("shop_cart", "LocalPodUnreachable critical"),
    ],
)
def test_a_silent_pod_is_explained_by_its_own_port_or_the_hosts(doubled, verdict):
    target = facts(pods=f.Pods((pod("target", "10.41.6.4"),)), local_pod=(silent("10.41.6.4:8080", MP0),))
    ports = with_ports(port("target0", iface_id="shop_target"), port("twin", iface_id=doubled))
    assert verdict in story(report(target, ports))


def test_a_fault_of_one_family_leaves_the_other_unexplained():
    both_silent = edit("api_paths", vips=(silent("[fd02::1]:443"), silent("172.30.0.1:443")))
    findings = report(both_silent).findings
    assert [(finding.reason, finding.explained_by) for finding in findings] == [
        (Reason.ServiceRouteMissing, None),
        (Reason.ServiceVIPUnreachable, None),
    ]
    assert [finding.evidence["address"] for finding in findings] == ["fd02::1", "172.30.0.1"]


def test_two_observations_of_a_cause_explain_a_family_each():
    seen = [
        Observation(reason, "critical", "", about=Subject(families=frozenset({family})))
        for reason, families in ((Reason.ServiceRouteMissing, (4, 6)), (Reason.ServiceVIPUnreachable, (6, 4)))
        for family in families
    ]
    assert [(finding.reason, finding.explained_by) for finding in rank_findings(seen, NOW, None)] == [
        (Reason.ServiceRouteMissing, None),
        (Reason.ServiceVIPUnreachable, Reason.ServiceRouteMissing),
    ]


@pytest.mark.parametrize(("families", "cause"), [((4, 6), Reason.ManagementPortSubnetMismatch), ((4,), None)])
def test_a_symptom_of_both_families_needs_a_cause_in_each(families, cause):
    mismatches = [
        Observation(Reason.ManagementPortSubnetMismatch, "critical", "", about=Subject(families=frozenset({family})))
        for family in families
    ]
    symptom = Observation(Reason.ManagementPortUnreachable, "critical", "", about=Subject(families=frozenset({4, 6})))
    assert rank_findings([*mismatches, symptom], NOW, None)[1].explained_by == cause


def _peers_of_ipv6(**trouble):
    pings = {name: answered(f"fd01:0:0:{name[1]}::1", MP0) for name in ("n8", "n9")}
    return edit("tunnels", peers=tuple(f.PeerProbe(name, ping, ping, 1400, **trouble) for name, ping in pings.items()))


IPV6_FAULTS = {
    "PacketLoss": _peers_of_ipv6(loss=f.Loss(sent=40, lost=12)),
    "PathMTUBlackhole": _peers_of_ipv6(largest=1300),
    "GatewayUnreachable": facts(way_out=f.WayOut((f.NextHop(silent("2001:db8::1", phase="echo")),))),
    "NodeAddressConflict": edit("way_out", claims=(f.AddressClaim("2001:db8::7", "52:54:00:00:00:09", "br-ex"),)),
}


@pytest.mark.parametrize("reason", IPV6_FAULTS)
@pytest.mark.parametrize(
    ("vip", "server", "is_explained"),
    [("172.30.0.1:443", "198.51.100.11:6443", False), ("[fd02::1]:443", "[2001:db8::11]:6443", True)],
)
def test_a_fault_of_ipv6_explains_only_an_api_of_ipv6(reason, vip, server, is_explained):
    vip, by_name, server = (silent(target, phase="tls") for target in (vip, "api-int.test:6443", server))
    api_dark = edit("api_paths", vips=(vip,), direct=by_name, backends=(server,))
    verdict = report(IPV6_FAULTS[reason], api_dark)
    causes = {finding.reason: finding.explained_by for finding in verdict.findings}
    assert any(hop.reason == reason for hop in verdict.paths[0].hops) == is_explained
    assert causes[reason] is None
    assert causes["APIServerUnreachable"] == (reason if is_explained else None)
    assert is_explained or causes["ServiceVIPUnreachable"] == "APIServerUnreachable"


@pytest.mark.parametrize(("gateway", "cause"), [("198.51.100.1", "GatewayUnreachable"), ("2001:db8::1", None)])
def test_tunnels_of_either_family_need_the_underlays(gateway, cause):
    peers = (f.PeerProbe(f"n{n}", *[silent(f"fd01:0:0:{n}::1", MP0, "echo")] * 2, 1400, ready=True) for n in (8, 9))
    found = report(
        edit("switch", encap_ips=("198.51.100.7",)),
        edit("tunnels", peers=tuple(peers)),
        facts(way_out=f.WayOut((f.NextHop(silent(gateway, phase="echo")),))),
    ).findings
    assert next(finding.explained_by for finding in found if finding.reason == "TunnelsUnreachable") == cause
