"""From the text of a live log to the report."""

import pytest
from msgspec.structs import replace

from nodeagent.logs import catalogue
from nodeagent.logs.entries import Routine
from nodeagent.logs.matching import look_up, sieve
from nodeagent.logs.vlog import records
from nodeagent.model import facts as f
from nodeagent.model.facts import OVN_CONTROLLER, OVS_PROCESSES, OVSDB_SERVER, VSWITCHD
from nodeagent.settings import Settings
from nodeagent.sources.logs.digests import DaemonDigest
from tests.logs.messages import (
    CHATTER,
    DATABASE,
    FLOW,
    HARMFUL,
    HARMLESS,
    LOOP,
    OPENED,
    OPENFLOW,
    UNLISTED,
    dropped,
    line,
)
from tests.made_up import (
    API_DARK,
    MP0,
    NOW,
    VIP_DARK,
    check,
    edit,
    facts,
    port,
    report,
    story,
    unreadable,
    with_ports,
)

SLOTS = {VSWITCHD: "vswitchd_log", OVSDB_SERVER: "ovsdb_log", OVN_CONTROLLER: "ovn_controller_log"}
ONLY_LOGS = unreadable("switch", "ovsdb_server", "ovn_controller")
NOTES = {"other-port-failed", "port-deleted", "slow-revalidation", "mapping-missing", "port-of-another-pod"}


def logged(*lines, writer=VSWITCHD):
    # A window so wide that the digest keeps all, and it is for the check to let lines expire.
    digest = DaemonDigest(writer, Settings(node_name="n7", log_window=1e10))
    for text in lines:
        digest.read(text)
    return facts(**{SLOTS[writer]: f.Log("the log", digest.events())})


def said(kind, *then, ago=30):
    """One line of this kind, or a run where it takes one, followed by other messages."""
    writer, _, message = HARMFUL[kind]
    ages = range(80, -1, -20) if catalogue.BY_KIND[kind].persists else [0]
    lines = [line(message, NOW - ago - age) for age in ages]
    return logged(*lines, *(line(later, NOW - ago + 1) for later in then), writer=writer)


def test_every_kind_has_an_example():
    assert sorted(HARMFUL) == sorted(harm.kind for harm in catalogue.HARMFUL)


@pytest.mark.parametrize("kind", HARMFUL)
def test_a_harmful_message_fires_until_the_window_has_passed(kind):
    reason = HARMFUL[kind][1]
    verdict = report(ONLY_LOGS, said(kind, ago=599))
    assert story(verdict) == [f"{reason} {'info' if kind in NOTES else 'warning'}"]
    assert "  " not in verdict.findings[0].summary, "a placeholder was left empty"
    assert story(report(ONLY_LOGS, said(kind, ago=601))) == []


@pytest.mark.parametrize("message", HARMLESS + UNLISTED)
def test_a_look_alike_is_no_finding_however_long_it_goes_on(message):
    lines = [line(message, NOW - age) for age in range(300, 20, -10)]
    assert story(report(ONLY_LOGS, *(logged(*lines, writer=writer) for writer in OVS_PROCESSES))) == []
    assert not sieve(*OVS_PROCESSES).search(lines[0]), "a flood of these would be slow"
    found = look_up(next(records(lines[0])))
    assert isinstance(found[0], Routine) if message in HARMLESS else found is None


@pytest.mark.parametrize("kind", [harm.kind for harm in catalogue.HARMFUL if harm.persists])
def test_a_message_that_must_persist_is_no_finding_now_and_then(kind):
    writer, _, message = HARMFUL[kind]
    assert story(report(logged(*(line(message, NOW - age) for age in range(1000, 0, -190)), writer=writer))) == []


def test_a_burst_does_not_persist_but_suppressed_lines_count_towards_a_run():
    message = HARMFUL["geneve-option-unmapped"][2]
    assert story(report(logged(*[line(message, NOW - 30)] * 5))) == []
    run = (line(message, NOW - 90, 7), line(dropped(40), NOW - 30, 8), line(message, NOW - 30, 9))
    assert story(report(logged(*run))) == ["OVSTunnelTrafficDropped warning"]


def test_a_loop_is_counted_once_with_its_trace_and_its_suppressed_lines():
    text = (
        line(HARMFUL["translation-trace"][2], NOW - 70, 1)
        + '\nbridge("br-int")\n 0. tcp, priority 9\n     >>>> over max translation depth 64 <<<<\n\n'
        + line(LOOP, NOW - 70, 2)
        + line(dropped(30), NOW - 10, 3)
        + line(CHATTER, NOW - 10, 4)
        + line(LOOP.replace("handler3", "handler4"), NOW - 10, 4)
    )
    (finding,) = report(logged(text, line(LOOP, NOW - 10, 4))).findings
    assert finding.summary == (
        "OVS dropped a packet (tcp, 10.41.6.2 to 172.30.0.1:443) that loops in the flow tables of br-int."
    )
    assert finding.evidence == {
        "bridge": "br-int",
        "daemon": "ovs-vswitchd",
        "protocol": "tcp",
        "source": "10.41.6.2",
        "destination": "172.30.0.1",
        "destination_port": "443",
        "in_port": "2",
        "count": 3,
        "suppressed_at_most": 30,
        "flow": FLOW,
    }
    assert (finding.since.timestamp(), finding.last_seen.timestamp()) == (NOW - 70, NOW - 10)
    short_lived = FLOW.replace("nw_ttl=64", "nw_ttl=6")  # or the step could stall OVS
    assert f"ovs-appctl ofproto/trace br-int '{short_lived}'" in [step.command for step in finding.next_steps]


def test_the_trace_of_a_resubmit_limit_is_not_taken_for_a_loop():
    assert story(report(said("translation-trace", HARMFUL["resubmit-limit"][2]))) == ["OVSResubmitLimit warning"]


@pytest.mark.parametrize(
    ("flow", "packet"),
    [
        ("arp,in_port=1,dl_src=0a:58:0a:29:06:02,arp_spa=10.41.6.2,arp_tpa=10.41.6.9", "arp, 10.41.6.2 to 10.41.6.9"),
        ("ct_nw_dst=10.0.0.1,udp6,ipv6_src=fd01::2,ipv6_dst=fd02::a,tp_dst=53", "udp6, fd01::2 to [fd02::a]:53"),
        ("icmp6,ipv6_src=fd01::2,ipv6_dst=ff02::1:ff00:9,nd_target=fd01::9", "icmp6, fd01::2 to fd01::9"),
    ],
)
def test_the_packet_is_named(flow, packet):
    assert f"({packet})" in report(logged(line(LOOP.replace(FLOW, flow), NOW))).findings[0].summary


def test_a_loop_is_a_likely_cause_only_beside_a_failing_probe():
    assert story(report(said("translation-loop"))) == ["OVSTranslationLoop warning"]
    assert story(report(said("translation-loop"), VIP_DARK)) == [
        "OVSTranslationLoop critical",
        "ServiceVIPUnreachable < OVSTranslationLoop",
    ]


def test_a_loop_of_other_traffic_is_not_blamed_for_a_dead_api():
    elsewhere = logged(line(LOOP.replace("172.30.0.1", "10.42.0.9"), NOW - 30))
    told = story(report(elsewhere, API_DARK))
    assert told[0] == "APIServerUnreachable critical"
    assert "OVSTranslationLoop warning" in told


def test_lines_from_before_the_writer_started_do_not_count():
    loop = line(LOOP, NOW - 60)
    assert story(report(logged(loop, line(OPENED, NOW - 50, 1)))) == []
    torn = loop[:140] + line(OPENED, NOW - 50, 1)
    assert story(report(logged(loop, torn))) == []
    young = edit("processes", running=(f.Process(VSWITCHD, 7, NOW - 50, False, 1, 1),))
    assert story(report(logged(loop), young)) == []


@pytest.mark.parametrize(
    ("message", "sequence"), [(OPENED, 77), ("ofproto_dpif_upcall(handler9)|INFO|received packet on", 1)]
)
def test_a_rotation_or_a_new_thread_is_no_restart(message, sequence):
    assert story(report(logged(line(LOOP, NOW - 60), line(message, NOW - 50, sequence)))) == [
        "OVSTranslationLoop warning"
    ]


def test_a_crash_is_a_note_after_the_restart_unless_it_keeps_happening():
    once = line(HARMFUL["fatal"][2], NOW - 60) + line(OPENED, NOW - 59, 1)
    assert story(report(logged(once))) == ["OVSCrashed info"]
    assert story(report(logged(once * 3))) == ["OVSCrashed warning"]


@pytest.mark.parametrize(
    ("kind", "recovery"),
    [
        ("southbound-lost", "reconnect|INFO|ssl:198.51.100.12:9642: connected"),
        ("southbound-certificate", "reconnect|INFO|ssl:198.51.100.11:9642: connected"),
        ("database-lost", f"reconnect|INFO|{DATABASE}: connected"),
        ("openflow-lost", f"rconn(ovn_pinctrl0)|INFO|{OPENFLOW}: connected"),
        ("node-port-failed", f"bridge|INFO|bridge br-int: added interface {MP0} on port 3"),
        ("tunnel-failed", "bridge|INFO|bridge br-int: added interface ovn-7be210-0 on port 3"),
    ],
)
def test_a_later_line_makes_it_a_note(kind, recovery):
    reason = HARMFUL[kind][1]
    assert story(report(ONLY_LOGS, said(kind, recovery))) == [f"{reason} info"]
    others = (
        "reconnect|INFO|tcp:198.51.100.11:6641: connected",
        "bridge|INFO|bridge br-ex: added interface x on port 3",
    )
    assert story(report(ONLY_LOGS, said(kind, *others))) == [f"{reason} warning"]


def test_a_connection_gets_time_to_come_back_each_time_it_is_lost():
    lost, back = HARMFUL["openflow-lost"][2], f"rconn|INFO|{OPENFLOW}: connected"
    for age, severity in ((5, "info"), (20, "warning")):
        lines = line(lost, NOW - 200), line(back, NOW - 199), line(lost, NOW - age)
        assert story(report(logged(*lines, writer=OVN_CONTROLLER))) == [f"OVNOpenFlowDisconnected {severity}"]


def test_a_userspace_datapath_needs_no_module():
    assert (
        story(report(said("module-missing", "bridge|INFO|bridge br-int: added interface br-int on port 65534"))) == []
    )


def with_uplink_remembered(snapshot):
    return replace(snapshot, memory=replace(snapshot.memory, uplinks=("ens5",)))


def without(name):
    return lambda s: edit("switch", interfaces=tuple(p for p in s.facts.switch.value.interfaces if p.name != name))(s)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("southbound-lost", [edit("ovn_controller", southbound_connected=False)]),
        ("database-lost", [facts(ovsdb_server=f.Daemon("dead", "refused"))]),
        ("node-port-failed", [without(MP0), with_ports(port(MP0, error="no such device"))]),
        ("tunnel-duplicate", [with_ports(port("ovn-7be210-0", type="geneve", error="File exists"))]),
        ("port-deleted", [with_uplink_remembered, without("ens5")]),
        ("other-port-failed", [without("ens5"), with_ports(port("ens5", "br-ex", error="File exists"))]),
        ("mapping-missing", [edit("switch", physical_bridge=None)]),
        ("mapped-bridge-missing", [edit("switch", bridges=("br-int",))]),
        ("interface-id-shared", [with_ports(port("d4e5f6", iface_id="shop_cart"))]),
    ],
)
def test_a_line_about_state_follows_that_state(kind, fault):
    writer, reason, _ = HARMFUL[kind]
    name = {VSWITCHD: "ovs_log", OVN_CONTROLLER: "ovn_controller_log"}[writer]
    assert story(report(said(kind))) == [f"{reason} info"]
    assert check(report(said(kind), *fault), name).status == "failing"


def test_what_this_node_does_not_need_is_no_finding():
    user_network = "bridge|INFO|bridge br-int: deleted interface patch-br-int-to-br-ex_blue_n7 on port 8"
    assert story(report(logged(line(user_network, NOW - 30)))) == []
    other_node = HARMFUL["mapping-missing"][2].replace("_n7", "_n8")
    assert story(report(logged(line(other_node, NOW - 30), writer=OVN_CONTROLLER))) == []


def test_a_log_that_cannot_be_read_keeps_its_findings_but_is_never_ok():
    def lost(snapshot):
        return facts(vswitchd_log=f.Fact(snapshot.facts.vswitchd_log.value, 1, "deleted", "reopen it"))(snapshot)

    assert story(report(said("translation-loop"), lost)) == ["OVSTranslationLoop warning"]
    assert (report(lost).status, check(report(lost), "ovs_log").detail) == ("unknown", "deleted; reopen it")


def test_a_run_of_lines_outlasts_a_window_shorter_than_its_pauses(monkeypatch):
    """OVS lets one such line a minute through."""
    writer, _, message = HARMFUL["tunnel-peer-unknown"]
    digest = DaemonDigest(writer, Settings(node_name="n7", log_window=15))

    def at(second, *messages):
        monkeypatch.setattr("time.time", lambda: NOW + second)
        digest.read("".join(line(each, NOW + second) for each in messages))
        return len(digest.short_runs()), len(digest.events())

    assert [at(0, message, message), at(30), at(61, message), at(80)] == [(1, 0), (0, 0), (0, 1), (0, 0)]
