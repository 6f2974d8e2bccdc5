"""What the kernel knows, against its look-alikes. tests/kernel has the same faults for real."""

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.model import facts as f
from tests.made_up import (
    MP0,
    MP0_DARK,
    NOW,
    VIP_DARK,
    absent,
    answered,
    edit,
    facts,
    made,
    peer,
    report,
    silent,
    story,
    unreadable,
)

DEVICE = f.Link("genev_sys_6081", True, True, "02:00:00:00:00:01", 65000)
RISING, STILL, ARCHIVED = f.Count(900, 40), f.Count(900, 0), f.Count(900)


def tunnelled(snapshot):
    sought = (*snapshot.facts.kernel.value.links_sought, DEVICE.name)
    kernel = edit("kernel", tunnel_device=DEVICE, has_datapath=True, links_sought=sought)
    return made(edit("switch", geneve_port=6081), kernel, start=snapshot)


def lost(name, octet, is_up=True):
    pings, beneath = silent(f"10.41.{octet}.1", MP0, "echo"), (answered if is_up else silent)(f"198.51.100.{octet}")
    return peer(name, octet, small=pings, full=pings, underlay=beneath)


def ipsec_pod(**container):
    pod = f.NetworkPod("ns", "ovn-ipsec-host-x", "ovn-ipsec", NOW - 9000, (f.Container("ovn-ipsec", **container),))
    return edit("pods", network=(pod,))


def intake(*counts):
    return facts(tunnel_intake=f.TunnelIntake(*counts))


CUT_OFF = edit("tunnels", peers=(lost("n8", 8), lost("n9", 10)))
ONE_LOST = edit("tunnels", peers=(lost("n8", 8), peer("n9", 10)))
ONE_OFF = edit("tunnels", peers=(lost("n8", 8, is_up=False), peer("n9", 10)))
IPSEC = edit("switch", has_ipsec=True)
LOOPING = ipsec_pod(waiting="CrashLoopBackOff")
FULL = edit("sysctls", conntrack_count=262144)
FILTERED = facts(routers=(replace(silent("10.41.6.1", MP0, "echo"), filtered=True),))
NO_DEVICE = edit("kernel", tunnel_device=None)
VAGUE = ["TunnelsUnreachable critical"]
NOTE = ["PeerUnreachable info"]


def explains(reason):
    return [f"{reason} critical", f"TunnelsUnreachable < {reason}"]


STORIES = {
    "healthy": ([], []),
    "device down": ([edit("kernel", tunnel_device=replace(DEVICE, up=False)), CUT_OFF], explains("TunnelDeviceDown")),
    "device gone": ([NO_DEVICE, CUT_OFF], explains("TunnelDeviceDown")),
    "device not made yet": ([NO_DEVICE], []),
    "userspace has no device": ([NO_DEVICE, edit("kernel", has_datapath=False), CUT_OFF], VAGUE),
    "another port's device is not looked up yet": ([NO_DEVICE, edit("switch", geneve_port=7), CUT_OFF], VAGUE),
    "firewall": ([CUT_OFF, intake(30, 0, 1)], explains("HostFirewallDropsTunnels")),
    "nothing arrives": ([CUT_OFF], VAGUE),
    "Geneve is delivered": ([CUT_OFF, intake(30, 30)], VAGUE),
    "bad checksums": ([CUT_OFF, intake(30, 0, 30)], VAGUE),
    "an old count, and the peers answer": ([intake(30, 0)], []),
    "all keys lost": ([IPSEC, CUT_OFF, edit("drops", ipsec_out=RISING)], explains("IPsecFailing")),
    "one key lost": (
        [IPSEC, ONE_LOST, edit("drops", ipsec_in=RISING)],
        ["IPsecFailing warning", "PeerUnreachable < IPsecFailing"],
    ),
    "a peer's IPsec is down": ([IPSEC, ONE_LOST, edit("drops", ipsec_out=RISING)], ["IPsecFailing info", *NOTE]),
    "a peer is off": ([IPSEC, ONE_OFF, edit("drops", ipsec_out=RISING)], NOTE),
    "keys are renewed": ([IPSEC, edit("drops", ipsec_in=RISING)], []),
    "keys were lost long ago": ([IPSEC, CUT_OFF, edit("drops", ipsec_in=STILL)], VAGUE),
    "IPsec is for the outside only": ([CUT_OFF, edit("drops", ipsec_out=RISING), LOOPING], VAGUE),
    "the IPsec pod loops": ([IPSEC, LOOPING], ["IPsecFailing warning"]),
    "it loops, and a peer is off": ([IPSEC, LOOPING, ONE_OFF], ["IPsecFailing warning", *NOTE]),
    "it loops, and no tunnel works": ([IPSEC, LOOPING, CUT_OFF], explains("IPsecFailing")),
    "it has just started": ([IPSEC, ipsec_pod(running_since=NOW - 5)], []),
    "conntrack drops": (
        [FULL, edit("drops", conntrack=RISING), VIP_DARK],
        ["ConntrackFull critical", "ServiceVIPUnreachable < ConntrackFull"],
    ),
    "conntrack evicts": ([FULL, edit("drops", conntrack=STILL)], ["ConntrackFull warning"]),
    "conntrack has room": ([edit("drops", conntrack=RISING)], []),
    "conntrack in an archive": ([FULL, edit("drops", conntrack=ARCHIVED)], ["ConntrackFull critical"]),
    "conntrack has no counter": ([FULL, unreadable("drops")], ["ConntrackFull warning"]),
    "neighbours overflow": ([edit("drops", ipv4_neighbours=RISING), CUT_OFF], explains("NeighbourTableFull")),
    "they overflow, and probes pass": ([edit("drops", ipv4_neighbours=RISING)], ["NeighbourTableFull warning"]),
    "they overflowed long ago": ([edit("drops", ipv4_neighbours=STILL), CUT_OFF], VAGUE),
    "neighbours in an archive": ([edit("drops", ipv6_neighbours=ARCHIVED)], ["NeighbourTableFull info"]),
    "a bond lost a member": ([facts(bonds=(f.Bond("bond0", ("eno1",), ("eno2",)),))], ["UplinkDegraded warning"]),
    "a bond of one": ([facts(bonds=(f.Bond("bond0", ("eno1",)),))], []),
    "pings are filtered": ([FILTERED], []),
    "with no pod to try": ([FILTERED, absent("local_pod", "canary")], ["ManagementPortUnreachable info"]),
    "TCP is filtered too": (
        [MP0_DARK, FILTERED, absent("canary")],
        ["ManagementPortUnreachable critical", "LocalPodUnreachable < ManagementPortUnreachable"],
    ),
}
CASES = {name: ([tunnelled, *steps], expected) for name, (steps, expected) in STORIES.items()}


@pytest.mark.parametrize(("steps", "expected"), CASES.values(), ids=CASES)
def test_story(steps, expected):
    assert story(report(*steps)) == expected


def test_upcalls_that_were_lost_while_ovs_was_dead_do_not_count():
    snapshot = made()
    for daemon in (f.Daemon("answering", lost_upcalls=3), f.Daemon("dead"), f.Daemon("answering", lost_upcalls=9000)):
        assessment = assess(made(facts(vswitchd=daemon), start=snapshot))
        snapshot = replace(snapshot, memory=assessment.memory)
    assert story(assessment.report) == []


@pytest.mark.parametrize(("case", "state"), [("one key lost", "broken"), ("it loops, and a peer is off", "good")])
def test_the_path_shows_one_tunnel_that_this_node_broke(case, state):
    (path,) = (path for path in report(*CASES[case][0]).paths if path.name == "other nodes")
    assert path.hops[-1].state == state
