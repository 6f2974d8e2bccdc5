"""Traces that OVS 3.1 and 4.0 really gave, whole and damaged."""

import random
import re
from ipaddress import ip_address, ip_interface
from pathlib import Path

import pytest

from nodeagent.model import facts as f
from nodeagent.sources.trace.following import follow_packet
from nodeagent.trace import pipeline
from nodeagent.trace.datapath import effects, port_names
from nodeagent.trace.dead_tunnels import dead_tunnels
from nodeagent.trace.journey import follow
from nodeagent.trace.reader import Unreadable, read_trace
from nodeagent.trace.request import PodName, Request
from nodeagent.trace.telling import Records, Story
from nodeagent.trace.wiring import Port, Wiring
from tests.made_up import from_pod, routes

RECORDED = {path.stem: path.read_text() for path in sorted((Path(__file__).parent / "recorded").glob("*.txt"))}
ENDS = {
    "ovs-3.1-egress-denied": ("drop", "br-int", 25),
    "ovs-3.1-pod-to-vip-ipv6": ("output", "br-ex", 0),
    "ovs-4.0-egress-denied": ("drop", "br-int", 30),
    "ovs-4.0-host-to-vip-resumed": ("output", "br-ex", 0),
    "ovs-4.0-ingress-denied": ("drop", "br-int", 56),
    "ovs-4.0-next-hop": ("next_hop", "br-int", 35),
    "ovs-4.0-no-route": ("drop", "br-int", 24),
    "ovs-4.0-old-uplink": ("missing_port", "br-ex", 0),
    "ovs-4.0-pod-to-far-pod": ("output", "br-ex", 0),
    "ovs-4.0-pod-to-own-node": ("output", "br-int", 65),
}
HEALTHY = [name for name, (end, *_) in ENDS.items() if end == "output"]

WEB = Port("veth", 4, "default_web", "0a:58:0a:80:00:03", (ip_interface("10.128.0.3/23"),))
WIRING = Wiring(
    f.Kernel(
        management_port=f.Link(f.MANAGEMENT_PORT, True, True, "0a:58:0a:80:00:02", 1400, ("10.128.0.2/23",)),
        gateway_bridge=f.Link("br-ex", True, True, "52:54:00:00:00:20", 1500, ("192.168.123.20/24", "169.254.0.2/17")),
        routes=routes("172.30.0.0/16 via 169.254.0.4 dev br-ex mtu 1400"),
    ),
    [WEB],
)
HOST_TO_VIP = Request("host", ip_address("172.30.0.1"), 443)
POD_TO_POD = Request(PodName("default", "web"), ip_address("10.129.0.3"), 8080)


def journey(name):
    return follow(read_trace(RECORDED[name], "br-int" if "resumed" in name else None))


def told(followed, **outer):
    return Story(POD_TO_POD, WIRING.from_pod(WEB, POD_TO_POD), followed, WIRING, Records(), **outer).tell()


@pytest.mark.parametrize("name", ENDS)
def test_finds_the_end(name):
    found = journey(name)
    assert (found.end, found.last.bridge, found.last.table) == ENDS[name]


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_traces_hold_false_drops(name):
    assert re.search(r"^ +drop$", RECORDED[name], re.MULTILINE)
    assert told(journey(name)).verdict == "delivered"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ovs-3.1-egress-denied", ("ingress", 17, 2000)),
        ("ovs-4.0-egress-denied", ("ingress", 20, 2000)),
        ("ovs-4.0-ingress-denied", ("egress", 6, 2000)),
    ],
)
def test_finds_the_acl_that_set_the_verdict(name, expected):
    found = journey(name)
    assert pipeline.logical_flow(pipeline.denying_acl(found.last, found.hops), found.hops)[:3] == expected
    assert told(found).ending == "policy"


def renumbered(text):
    """As releases after 26.03 do, which move egress to table 62 and output to 88. Ingress moves too, for the test."""

    def moved(found):
        table = int(found[2])
        return f"{found[1]}{table + (23 if table >= 64 else 14 if table >= 42 else 2 if table else 0)}"

    text = re.sub(r"(resubmit\(,|table[= ])(\d+)", moved, text)
    text = re.sub(r"^( *)(\d+)(?=\. )", moved, text, flags=re.MULTILINE)
    return re.sub(r"^((?:    )*) (?=\d\d\. )", r"\1", text, flags=re.MULTILINE)


@pytest.mark.parametrize("name", [name for name in ENDS if "resumed" not in name])
def test_the_tables_numbers_come_from_the_trace(name):
    def gist(found):
        deciding = pipeline.denying_acl(found.last, found.hops) or found.last
        flow = pipeline.logical_flow(deciding, found.hops) if found.end == "drop" else None
        return found.end, [hop.cookie for hop in found.hops], flow

    assert gist(follow(read_trace(renumbered(RECORDED[name])))) == gist(journey(name))


@pytest.mark.parametrize("name", [name for name in ENDS if "4.0" in name])
def test_lookups_on_the_side_are_left_out(name):
    """In these releases they are the tables beyond 65."""
    assert max(hop.table for hop in journey(name).hops) <= 65


def test_ports_are_named_by_the_datapath_of_br_int():
    listing = "netdev@ovs-netdev:\n  port 2: dpdk0 (dpdk)\n"
    listing += "system@ovs-system:\n  port 1: br-int (internal)\n  port 2: eth0\n"
    done = effects("ct_clear,2")
    done.name_outputs(port_names(listing))
    assert done.outputs == ["eth0"]
    with pytest.raises(Unreadable):
        effects("3").name_outputs(port_names(listing))


def test_a_missing_route_is_no_policy():
    assert told(journey("ovs-4.0-no-route")).ending == "flow"


def test_the_branch_for_large_packets_is_left_out():
    crossed = [step for step in told(journey("ovs-4.0-pod-to-own-node")).steps if step.startswith("Crosses")]
    assert crossed == [f"Crosses OVN's datapath {key}" for key in (3, 1, 3)]


class Replay:
    def __init__(self, *texts):
        self.texts, self.asked = list(texts), []

    async def trace(self, packet):
        self.asked.append(packet.flow())
        return self.texts.pop(0)


async def test_the_hosts_false_drop_is_traced_again_with_its_connection():
    first = RECORDED["ovs-4.0-host-to-vip"]
    with pytest.raises(Unreadable, match="lost the packet's connection"):
        follow(read_trace(first))
    vswitchd = Replay(first, RECORDED["ovs-4.0-host-to-vip-resumed"])
    found = await follow_packet(vswitchd, WIRING.from_host(HOST_TO_VIP, "br-ex"))
    assert (found.end, found.effects.outputs, str(found.headers.destination)) == ("output", ["eth0"], "192.168.123.10")
    assert "dl_dst=0a:58:a9:fe:00:04,nw_src=169.254.0.2," in vswitchd.asked[0]
    assert re.search(r"ct_tp_dst=443,recirc_id=0x\w+,ct_zone=0x", vswitchd.asked[1])


async def test_a_recirculation_that_has_expired_is_no_drop():
    first, resumed = RECORDED["ovs-4.0-host-to-vip"], RECORDED["ovs-4.0-host-to-vip-resumed"]
    expired = f"""{resumed.splitlines()[0]}

bridge("br-ex")
---------------
     >>>> Recirculation context not found for ID 1 <<<<

Final flow: unchanged
Megaflow: recirc_id=0x1,eth,ip,in_port=LOCAL,nw_frag=no
Datapath actions: drop
Translation failed (No recirculation context), packet is dropped.
"""
    packet = WIRING.from_host(HOST_TO_VIP, "br-ex")
    assert (await follow_packet(Replay(first, expired, first, resumed), packet)).end == "output"
    with pytest.raises(Unreadable, match="No recirculation context"):
        await follow_packet(Replay(first, expired, first, expired), packet)


@pytest.mark.parametrize(
    ("tunnel", "far_end"),
    [("src=192.0.2.10,dst=192.0.2.11", "192.0.2.11"), ("ipv6_src=2001:db8::a,ipv6_dst=2001:db8::b", "2001:db8::b")],
)
def test_reads_the_kernels_tunnel(tunnel, far_end):
    """In the form of lib/odp-util.c. The lab has no kernel datapath to record it from."""
    options = "ttl=64,tp_dst=6081,geneve({class=0x102,type=0x80,len=4,0x20003}),flags(df|csum|key)"
    done = effects(f"ct_clear,set(tunnel(tun_id=0xff0003,{tunnel},{options})),set(ipv4(ttl=63)),genev_sys_6081")
    assert (str(done.tunnel_to), done.encapsulated, done.outputs) == (far_end, False, ["genev_sys_6081"])
    assert done.tunnel_keys == (0xFF0003, 0x20003)


def test_the_far_node_is_told_the_tunnels_header():
    onward = told(journey("ovs-4.0-pod-to-far-pod"), tunnel_address=ip_address("192.168.123.20")).onward
    assert (onward.address, onward.tunnel) == (
        "192.168.123.21",
        "192.168.123.20,ff0003,20003,0a5864580002,0a5864580003",
    )


def test_a_drop_of_the_outer_packet_is_the_end():
    trace = told(journey("ovs-4.0-pod-to-far-pod"), outer=journey("ovs-4.0-old-uplink"))
    assert (trace.ending, trace.flow.bridge) == ("missing_port", "br-ex")
    assert "port 1, which br-ex no longer has" in trace.summary


def test_a_flow_that_drops_geneve_is_blamed_and_not_the_search_for_a_local_port():
    text = re.sub(r"output:1\n.*Nonexistent output port", "drop", RECORDED["ovs-4.0-old-uplink"])
    found = follow(read_trace(text))
    assert (found.end, found.last.bridge, found.last.priority) == ("drop", "br-ex", 200)


def peer(name, tunnel_address, *, answers, router="10.129.0.1"):
    ping = from_pod(router, failed_phase=None if answers else "connect")
    return f.PeerProbe(name, ping, ping, 1400, underlay=None if answers else from_pod(tunnel_address))


W1, W2 = ("w1", "192.168.123.21"), ("w2", "192.168.123.22")  # the recorded packet goes to the first


@pytest.mark.parametrize(
    ("tunnels", "ending"),
    [
        (f.Fact(f.Tunnels((peer(*W1, answers=False), peer(*W2, answers=True)))), "dead_tunnel"),
        (f.Fact(f.Tunnels((peer(*W2, answers=False),))), "dead_tunnel"),
        (f.Fact(f.Tunnels((peer(*W1, answers=True), peer(*W2, answers=False)))), "tunnel"),
        (f.Fact(f.Tunnels((peer(*W1, answers=False, router="fd01::1"),))), "tunnel"),
        (f.Fact(f.Tunnels((peer(*W1, answers=False),), untried_families=(4,))), "tunnel"),
        (f.Fact(f.Tunnels((peer(*W1, answers=False),)), 60, "no update"), "tunnel"),
    ],
    ids=["that peer", "all that were asked", "another peer", "another family", "the own router", "long ago"],
)
def test_a_tunnel_whose_pings_are_lost_delivers_nothing(tunnels, ending):
    assert told(journey("ovs-4.0-pod-to-far-pod"), dead_tunnels=dead_tunnels(tunnels)).ending == ending


def end_of(text):
    try:
        found = follow(read_trace(text))
    except Unreadable:
        return "unknown"
    told(found)
    return found.end


@pytest.mark.parametrize("name", HEALTHY)
def test_a_trace_that_is_cut_short_is_never_a_drop(name):
    text, chance = RECORDED[name], random.Random(name)
    section_ends = [found.end() for found in re.finditer("Datapath actions: .*", text)]
    lines = [found.start() for found in re.finditer("\n", text)]
    cuts = [*section_ends, *chance.sample(lines, 40), *chance.sample(range(len(text)), 40)]
    cuts += range(text.rindex("Datapath actions: "), len(text), 3)
    assert {end_of(text[:cut]) for cut in cuts} == {"unknown", "output"}


@pytest.mark.parametrize("name", RECORDED)
def test_damage_never_crashes_the_reader(name):
    chance = random.Random(name)
    junk = ["", "(", ")", ",", "=", " ", "\n", "0x", "9" * 5000, "Flow: ", "thaw", "\x1b", "%", "recirc(", "le(" * 50]
    ends = set()
    for _ in range(40):
        lines = RECORDED[name].splitlines()
        telling = [at for at, line in enumerate(lines) if not line.startswith(" ")]
        for _ in range(chance.randrange(1, 12)):
            at = chance.choice(telling) if chance.random() < 0.7 else chance.randrange(len(lines))
            cut = chance.randrange(len(lines[at]) + 1)
            lines[at] = lines[at][:cut] + chance.choice(junk) + lines[at][cut + chance.randrange(40) :]
        ends.add(end_of("\n".join(lines)))
    assert "unknown" in ends


@pytest.mark.parametrize("text", ["", "br-int: unknown bridge", "Flow: tcp\nDatapath actions: drop\n"])
def test_other_text_is_unknown(text):
    assert end_of(text) == "unknown"
