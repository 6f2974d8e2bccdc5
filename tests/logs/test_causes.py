"""On a node, a logged fault is given as the cause only of what it is about."""

import time

import pytest
from msgspec.structs import replace

from nodeagent.model import facts as f
from nodeagent.model.facts import OVN_CONTROLLER
from nodeagent.model.snapshot import Event, Memory
from nodeagent.settings import Settings
from nodeagent.sources.logs.digests import DaemonDigest
from nodeagent.sources.logs.ovnkube import OvnkubeDigest
from tests.checks.test_audits import audited
from tests.checks.test_reasons import ANNOTATED, event
from tests.logs.messages import CHATTER, FLOW, HARMFUL, LOOP, OPENED, line
from tests.logs.saved import klog, stamped
from tests.logs.test_verdicts import logged, said
from tests.made_up import (
    MP0,
    NEW_SUBNET,
    NOW,
    VIP_DARK,
    answered,
    edit,
    facts,
    from_pod,
    mp0,
    peer,
    port,
    report,
    silent,
    story,
    unreadable,
    with_ports,
)

ELSEWHERE = "tcp,nw_src=10.41.6.4,nw_dst=10.42.0.9,tp_src=40112,tp_dst=8080"
NO_ROUTER = facts(routers=(silent("10.41.6.1", MP0, "echo"),))
UNBOUND = (ANNOTATED, event("timed out waiting for OVS port binding"))
SEGFAULT = "SIGSEGV detected, backtrace:\novs-vswitchd(+0x20ef96) [0x561815863f96]\n"


def looping(*flows, ago=30):
    return logged(*(line(LOOP.replace(FLOW, flow), NOW - ago + number) for number, flow in enumerate(flows)))


def traced(ending):
    verdict = "delivered" if ending == "uplink" else "dropped"
    trace = f.Trace("host", "172.30.0.1:443", "tcp", verdict, ending, "It ends there.")
    return facts(traces=(f.ProbeTrace("service_vip", "172.30.0.1", trace),))


def cause_of(reason, *steps):
    return next(finding.explained_by for finding in report(*steps).findings if finding.reason == reason)


@pytest.mark.parametrize(
    "flow",
    [
        ELSEWHERE,
        "tcp,nw_src=10.41.6.4,nw_dst=198.51.100.11,tp_dst=10250",
        "udp,nw_src=10.41.6.4,nw_dst=172.30.0.10,tp_dst=53",
        "arp,arp_spa=10.41.6.4,arp_tpa=10.41.6.9,arp_op=1",
        "icmp6,ipv6_src=fd69::2,ipv6_dst=ff02::1:ff00:4,nd_target=fd69::4",
    ],
)
def test_a_loop_of_another_packet_is_not_the_cause_of_a_dead_vip(flow):
    assert story(report(looping(flow), VIP_DARK)) == ["ServiceVIPUnreachable critical", "OVSTranslationLoop warning"]


@pytest.mark.parametrize(
    "flows",
    [
        [FLOW, ELSEWHERE],
        ["tcp,nw_src=169.254.0.2,nw_dst=198.51.100.11,tp_dst=6443"],
        ["tcp,nw_src=172.30.0.1,nw_dst=169.254.0.2,tp_src=443,tp_dst=40112"],
        ["arp,arp_spa=169.254.0.1,arp_tpa=169.254.7.33,arp_op=1"],
        ["arp,arp_spa=198.51.100.7,arp_tpa=198.51.100.1,arp_op=1"],
    ],
    ids=["before another", "load-balanced", "the reply", "a masquerade address", "the next hop"],
)
def test_a_loop_on_the_way_to_the_vip_is(flows):
    assert cause_of("ServiceVIPUnreachable", looping(*flows), VIP_DARK) == "OVSTranslationLoop"


def test_the_vips_loop_does_not_explain_a_silent_router():
    assert cause_of("ManagementPortUnreachable", looping(FLOW), VIP_DARK, NO_ROUTER) is None


def test_a_loop_that_only_the_canary_meets_is_its_cause():
    cut_off = edit("canary", vip=from_pod("172.30.0.1:443", failed_phase="connect"))
    assert cause_of("PodCannotReachVIP", looping(FLOW), cut_off) == "OVSTranslationLoop"
    assert cause_of("PodCannotReachVIP", looping(ELSEWHERE), cut_off) is None


def test_a_next_hop_is_blamed_only_while_nothing_else_explains_the_probe():
    for_mp0 = looping("arp,arp_spa=10.41.6.1,arp_tpa=10.41.6.2,arp_op=1")
    assert story(report(for_mp0, NO_ROUTER))[0] == "OVSTranslationLoop critical"
    assert "OVSTranslationLoop warning" in story(report(for_mp0, NO_ROUTER, NEW_SUBNET))


CONNTRACK_FULL = facts(sysctls=f.Sysctls(True, False, 2, 262144, 262144), drops=f.Drops(f.Count(9, 9)))


@pytest.mark.parametrize(
    ("ago", "now", "first"),
    [
        (213, [CONNTRACK_FULL, traced("uplink")], "ConntrackFull"),
        (30, [CONNTRACK_FULL, traced("uplink")], "ConntrackFull"),
        (213, [CONNTRACK_FULL, unreadable("traces")], "ConntrackFull"),
        (30, [traced("flow")], "OVSTranslationLoop"),
        (213, [traced("flow")], "PacketDroppedByFlow"),
        (213, [traced("uplink")], "ServiceVIPUnreachable"),
        (30, [traced("uplink")], "OVSTranslationLoop"),  # the reply may be what loops
        (213, [unreadable("traces")], "OVSTranslationLoop"),
        (213, [traced("loop")], "OVSTranslationLoop"),
    ],
)
def test_a_logged_loop_gives_way_to_what_the_node_shows_now(ago, now, first):
    told = story(report(looping(FLOW, ago=ago), VIP_DARK, *now))
    assert told[0] == f"{first} critical"
    assert first == "OVSTranslationLoop" or "OVSTranslationLoop warning" in told


def test_an_old_line_comes_after_a_fault_that_stands():
    assert story(report(looping(ELSEWHERE, ago=213), mp0(mtu=1500))) == [
        "MTUTooLarge warning",
        "OVSTranslationLoop warning",
    ]
    stopped = facts(ovn_controller=f.Daemon("dead"))
    assert cause_of("PodPortNotBound", said("openflow-refused", ago=213), stopped, *UNBOUND) == "OVNControllerDown"
    assert cause_of("PodPortNotBound", said("openflow-refused", ago=213), *UNBOUND) == "OVSFlowRejected"


HOSTS_OWN = "tcp,nw_src=169.254.0.2,nw_dst=172.30.0.1,tp_src=40112,tp_dst=443"
CANARYS_OWN = HOSTS_OWN.replace("169.254.0.2", "10.41.6.5")


@pytest.mark.parametrize(
    ("steps", "disrupts"),
    [
        ([looping(HOSTS_OWN)], False),
        ([looping(CANARYS_OWN)], False),
        ([looping(ELSEWHERE, ago=213)], False),
        ([said("chassis-row-conflict", ago=213)], False),
        ([said("node-port-failed")], False),
        ([looping(ELSEWHERE)], True),
        ([looping(HOSTS_OWN.replace("169.254.0.2", "10.41.6.9"))], True),
        ([looping(HOSTS_OWN, ago=0)], True),
        ([looping(HOSTS_OWN, ago=213), VIP_DARK, traced("loop")], True),
        ([looping(HOSTS_OWN, ago=213), VIP_DARK], True),
        ([said("chassis-row-conflict")], True),
        ([said("openflow-lost", ago=213)], True),
    ],
    ids=[
        "the host gets through again",
        "the canary gets through again",
        "an old loop",
        "an old conflict",
        "a port that works again",
        "a recent loop",
        "another pod's loop",
        "no probe since",
        "a trace shows it",
        "it explains a failing probe",
        "a recent conflict",
        "logged only once",
    ],
)
def test_a_disruptive_step_needs_a_sign_that_the_fault_stands(steps, disrupts):
    next_steps = report(*steps).findings[0].next_steps
    assert next_steps
    assert any(step.disruptive for step in next_steps) == disrupts


def test_a_failed_port_explains_only_probes_that_cross_it():
    patch = logged(line(HARMFUL["node-port-failed"][2].replace(MP0, "patch-br-ex_n7-to-br-int"), NOW - 30))
    for failed, of_vip, of_router in (
        (said("node-port-failed"), None, "OVSPortFailed"),
        (patch, "OVSPortFailed", None),
    ):
        steps = (unreadable("switch"), failed, VIP_DARK, NO_ROUTER)
        assert cause_of("ServiceVIPUnreachable", *steps) == of_vip
        assert cause_of("ManagementPortUnreachable", *steps) == of_router


@pytest.mark.parametrize(("port", "cause"), [("shop_new", "OVNChassisConflict"), ("shop_cart", None)])
def test_a_contested_port_explains_only_its_own_pod(port, cause):
    message = HARMFUL["port-contested"][2].replace("shop_cart", port)
    contested = logged(*[line(message, NOW - 30)] * 5, writer=OVN_CONTROLLER)
    assert cause_of("PodPortNotBound", contested, *UNBOUND) == cause


def test_only_a_refused_flow_of_br_int_explains_an_unbound_port():
    on_br_ex = logged(line(HARMFUL["openflow-refused"][2].replace("br-int", "br-ex"), NOW - 30))
    rejections = (said("openflow-refused"), on_br_ex, said("logical-flow-invalid"))
    assert [cause_of("PodPortNotBound", each, *UNBOUND) for each in rejections] == ["OVSFlowRejected", None, None]


def test_only_the_switchs_own_stall_explains_lost_upcalls():
    lost, stall = (line(HARMFUL[kind][2], NOW - 30) for kind in ("upcall-lost", "long-poll"))
    assert cause_of("OVSUpcallsLost", logged(lost, stall)) == "OVSOverloaded"
    assert cause_of("OVSUpcallsLost", logged(lost), logged(stall, writer=OVN_CONTROLLER)) is None


def test_a_bare_segfault_is_a_crash_at_the_time_of_the_restart_that_follows():
    now = time.time()

    def crashes(text):
        digest = DaemonDigest(f.VSWITCHD, Settings(node_name="n7"))
        digest.read(line(CHATTER, now - 9000) + text)
        return [(each.kind, each.healed) for each in digest.events()]

    assert crashes(SEGFAULT) == [("crashed", False)]
    assert crashes(SEGFAULT + line(OPENED, now - 5, 1)) == [("crashed", True)]
    assert crashes(SEGFAULT + line(OPENED, now - 8000, 1)) == []


@pytest.mark.parametrize(
    "error",
    [
        "Failed to add flows, error: exit status 1, stderr: ovs-ofctl: br-ex is not a bridge or a socket",
        'error in transact: constraint violation: Transaction causes multiple rows in "ACL" table',
    ],
)
@pytest.mark.parametrize(
    ("ages", "level", "expected"),
    [
        ((80, 45, 10), "E", ["OVSFlowRejected warning"]),
        ((40, 25, 10), "E", []),
        ((400, 350, 300), "E", ["OVSFlowRejected info"]),
        ((80, 45, 10), "I", []),
    ],
    ids=["it lasts", "a restart of OVS", "it has stopped", "a dump of an object"],
)
def test_an_error_of_ovnkube_counts_while_it_lasts(error, ages, level, expected):
    digest = OvnkubeDigest("ovnkube", Settings(node_name="n7", log_window=1e10))
    digest.read("".join(stamped(klog(error, -age, level), -age) for age in ages))
    assert story(report(facts(ovnkube_log=f.Log("the log", digest.events())))) == expected


@pytest.mark.parametrize(("ago", "first"), [(30, "OVSUpcallsLost"), (213, "MTUTooLarge")])
def test_upcalls_lost_minutes_ago_come_after_a_fault_that_stands(ago, first):
    def lost(snapshot):
        return replace(snapshot, memory=Memory(events={"OVSUpcallsLost": Event(NOW - ago, "warning", "Lost.", {})}))

    assert story(report(lost, mp0(mtu=1500)))[0] == f"{first} warning"


def from_stranger(sender, receiver="198.51.100.7"):
    flow = f"tcp,tun_id=0x3,tun_src={sender},tun_dst={receiver},tun_ipv6_src=::,tun_ipv6_dst=::"
    message = f"tunnel(handler1)|WARN|receive tunnel port not found ({flow})"
    return logged(*(line(message, NOW - age) for age in (110, 70, 30)))


DARK = silent("10.41.8.1", MP0)
N8_DOWN = edit(
    "tunnels",
    peers=(
        peer("n8", 8, small=DARK, full=DARK, underlay=answered("198.51.100.8"), word=f.PeerWord(answered=True)),
        peer("n9", 10),
    ),
)


@pytest.mark.parametrize(("sender", "cause"), [("198.51.100.8", "OVSTunnelTrafficDropped"), ("198.51.100.9", None)])
def test_dropped_tunnel_packets_explain_only_their_own_sender(sender, cause):
    assert cause_of("PeerTunnelDown", N8_DOWN, from_stranger(sender)) == cause


def test_a_stale_tunnel_address_explains_only_the_drops_of_that_peers_packets():
    stale = facts(peer_ends={"n8": ("198.51.100.88",)}), audited()
    assert cause_of("OVSTunnelTrafficDropped", *stale, from_stranger("198.51.100.88")) == "PeerRouteStale"
    assert cause_of("OVSTunnelTrafficDropped", *stale, from_stranger("198.51.100.99")) is None
    assert cause_of("OVSTunnelTrafficDropped", *stale, said("geneve-option-unmapped")) is None


@pytest.mark.parametrize(
    ("sender", "receiver", "severity"),
    [
        ("198.51.100.8", "198.51.100.7", "info"),
        ("198.51.100.9", "198.51.100.7", "warning"),
        ("198.51.100.8", "198.51.100.77", "warning"),  # that tunnel does not end there
    ],
)
def test_the_drops_are_over_once_the_sender_has_its_tunnel(sender, receiver, severity):
    tunnel = with_ports(port("ovn-n8-0", type="geneve", remote_ip="198.51.100.8"))
    found = report(edit("switch", encap_ips=("198.51.100.7",)), tunnel, from_stranger(sender, receiver))
    assert story(found) == [f"OVSTunnelTrafficDropped {severity}"]


def test_a_new_subnet_explains_the_lost_patch_port_and_no_other():
    gone = line("bridge|INFO|bridge br-ex: deleted interface patch-br-ex_n7-to-br-int on port 2", NOW - 30)
    assert cause_of("OVSPortFailed", NEW_SUBNET, logged(gone)) == "ManagementPortSubnetMismatch"
    failed = with_ports(port("ovn-n8-0", type="geneve", error="File exists"))
    refused = line("bridge|WARN|could not add network device ovn-n8-0 to ofproto (File exists)", NOW - 40)
    assert cause_of("OVSPortFailed", NEW_SUBNET, failed, logged(refused, gone)) is None
