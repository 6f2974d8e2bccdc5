"""Which standing UDP flows count as stale, and when OVS may be asked for them."""

import random
from contextlib import suppress
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from nodeagent.model.facts import Trace
from nodeagent.render.trace import render_trace
from nodeagent.sources.trace import standing as source
from nodeagent.trace import branches
from nodeagent.trace.datapath import KERNEL_DATAPATH, USERSPACE_DATAPATH, datapath_name
from nodeagent.trace.journey import Balanced, follow
from nodeagent.trace.packet import Headers
from nodeagent.trace.reader import Unreadable, read_trace
from nodeagent.trace.standing import Flows
from nodeagent.trace.wiring import CannotTrace
from tests.trace.test_reader import RECORDED, WIRING

POD, VIP, LIVE, GONE = "10.128.0.3", "172.30.0.10", "10.128.0.9", "10.129.0.7"
NEW = Trace("a/b", f"{VIP}:53", "udp", "delivered", "port", "", ("Enters br-int",), backend=f"{LIVE}:5353")
LISTING = f"ovs-appctl dpctl/dump-conntrack zone=17 | grep -F 'udp,orig=(src={POD},dst={VIP},'"


def entry(backend, sport=40000, protocol="udp", src=POD, dst=VIP, dport=53):
    reply = f"src={backend},dst={src},sport=5353,dport={sport}"
    return f"{protocol},orig=(src={src},dst={dst},sport={sport},dport={dport}),reply=({reply}),zone=17,mark=2\n"


class Node:
    """Stands for ovs-vswitchd and the northbound database."""

    def __init__(self, dump="", datapath=USERSPACE_DATAPATH, count=10, has_time_left=True, backends=()):
        self.dump, self.datapath, self.count, self.has_time_left = dump, datapath, count, has_time_left
        self.backends, self.was_dumped = backends, False

    async def count_connections(self):
        return self.count

    async def connections(self, zone, in_table):
        self.was_dumped = True
        return self.dump

    async def udp_backends(self, vip):
        if self.backends is None:
            raise CannotTrace("the northbound database does not answer")
        return self.backends

    async def trace(self, protocol="udp", is_by_the_host=False):
        journey = SimpleNamespace(balanced=Balanced(17, Headers(ip_address(POD), ip_address(VIP), 45001, 53)))
        story = SimpleNamespace(request=SimpleNamespace(protocol=protocol), journey=journey, wiring=WIRING)
        return branches.gathered(
            await source.with_standing_flows([NEW], story, self, self, is_by_the_host=is_by_the_host)
        )


@pytest.mark.parametrize(
    "dump",
    [
        entry(LIVE),
        entry("10.130.0.4"),  # a backend that was not followed
        entry(GONE, protocol="tcp"),
        entry(GONE, src=f"{POD}0"),
        entry(GONE, dst=f"{VIP}0"),
        entry(GONE, dport=530),
    ],
)
async def test_a_sound_flow_or_anothers_is_not_stale(dump):
    trace = await Node(dump, backends={"10.130.0.4:5353"}).trace()
    assert (trace.verdict, trace.next_steps) == ("delivered", ())


async def test_many_flows_to_one_backend_have_one_fix():
    trace = await Node(entry(LIVE) + "".join(entry(GONE, port) for port in range(50005, 50000, -1))).trace()
    assert trace.summary.endswith(
        f"from source ports 50001, 50002, 50003 and 2 more to the backend {GONE}:5353, which is gone."
        " For a new flow, 1 of 1 backends gets through."
    )
    fix = f"zone=17 ct_nw_src={POD},ct_nw_dst={VIP},ct_nw_proto=17,ct_tp_dst=53 ct_nw_src={GONE},ct_tp_src=5353"
    assert f"[on the node, DISRUPTIVE]\n    ovs-appctl dpctl/flush-conntrack {fix}\n" in render_trace(trace)


async def test_a_flow_that_is_older_than_the_load_balancer_is_stale_too():
    trace = await Node(entry(VIP).replace("5353", "53")).trace()
    assert (trace.ending, "stays untranslated from source port 40000" in trace.summary) == ("stale_flow", True)


@pytest.mark.parametrize(
    ("options", "sysctls", "why"),
    [
        ({"count": source.MAX_ENTRIES + 1}, {}, "has 10,001 entries"),
        ({"has_time_left": False}, {}, "their share"),
        ({"datapath": KERNEL_DATAPATH}, {"count": source.MAX_ENTRIES + 1, "buckets": 1024}, "has 10,001 entries"),
        ({"datapath": KERNEL_DATAPATH}, {"count": 1, "buckets": source.MAX_BUCKETS + 1}, "buckets"),
        ({"datapath": KERNEL_DATAPATH}, {}, "cannot be read"),
    ],
)
async def test_ovs_is_not_asked_unless_the_cost_is_known_and_small(monkeypatch, options, sysctls, why):
    monkeypatch.setattr(source, "read_sysctl", lambda name: sysctls.get(name.removeprefix("netfilter/nf_conntrack_")))
    node = Node(entry(GONE), **options)
    trace = await node.trace()
    assert (node.was_dumped, trace.verdict) == (False, "delivered")
    assert trace.notes[0].startswith("Standing UDP flows were not checked") and why in trace.notes[0]
    assert [step.command for step in trace.next_steps] == [LISTING]


async def test_tcp_and_the_hosts_nat_cost_no_dump():
    node = Node(entry(GONE))
    assert await node.trace("tcp") == NEW
    assert "not checked" in (await node.trace(is_by_the_host=True)).notes[0]
    assert not node.was_dumped


@pytest.mark.parametrize("options", [{"dump": entry(GONE), "backends": None}, {"dump": "{}"}])
async def test_what_cannot_be_judged_is_neither_stale_nor_checked(options):
    trace = await Node(**options).trace()
    assert (trace.verdict, "not checked" in trace.notes[0]) == ("delivered", True)


async def test_the_word_on_standing_flows_outlasts_the_tunnel():
    first = await Node(has_time_left=False).trace()
    (whole,) = branches.joined(first, replace(NEW, backend=""))
    assert (whole.notes, whole.next_steps) == (first.notes, first.next_steps)


@pytest.mark.parametrize(
    ("name", "vip"), [("ovs-3.1-pod-to-vip-ipv6", "fd02::1"), ("ovs-4.0-pod-to-far-pod", None)], ids=["vip", "pod"]
)
def test_the_zone_is_the_load_balancers(name, vip):
    balanced = follow(read_trace(RECORDED[name])).balanced
    assert (balanced and (balanced.zone, str(balanced.headers.destination))) == (vip and (17, vip))


def test_the_datapath_is_br_ints():
    listing = "{}:\n  port 1: br-phy (tap)\n{}:\n  port 1: br-int (internal)\n"
    for other, own in (USERSPACE_DATAPATH, KERNEL_DATAPATH), (KERNEL_DATAPATH, USERSPACE_DATAPATH):
        assert datapath_name(listing.format(other, own)) == own


def test_no_damage_to_a_dump_is_a_crash_or_reaches_a_command():
    dice, flows = random.Random(4), Flows("ovs-appctl", 17, ip_address(POD), ip_address(VIP), 53)
    for _ in range(2000):
        text = list(entry(GONE) * 2)
        text[dice.randrange(len(text))] = dice.choice(["", ":", ".", "9999", "';", "\n", "f"])
        with suppress(Unreadable):
            for backend, ports in flows.by_backend("".join(text)).items():
                assert not set(flows.deletion(backend, ports).command) & set("';\n")
