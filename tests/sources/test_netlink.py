"""The netlink source against the real kernel."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace
from pyroute2.netlink.marshal import Marshal
from pyroute2.netlink.rtnl.rtmsg import rtmsg

from lab import programs
from lab.waiting import wait_until
from nodeagent.inspection.command_output import links_in
from nodeagent.model.addresses import address
from nodeagent.model.facts import ApiPaths, Probe, Route, Switch, TunnelEnd
from nodeagent.sources.base import until
from nodeagent.sources.kernel import queries, sieve
from nodeagent.sources.kernel.netlink import NetlinkSource
from nodeagent.sources.kernel.sysctls import read_sysctls

MP0 = "ovn-k8s-mp0"
MAKE_MP0 = (
    f"link add {MP0} address 0a:58:0a:29:06:02 mtu 1400 type veth peer name inside",
    f"link set {MP0} up",
    "link set inside up",
    f"address add 10.41.6.2/23 dev {MP0}",
    f"address add fd10::2/64 dev {MP0} nodad",
    "route add 10.40.0.0/14 via 10.41.6.1",
    "route add 172.30.0.0/16 via 10.41.6.1 table 7",
    "route add fd02::/112 via fd10::1 mtu 1360",
    "route add 10.99.0.0/16 via 10.41.6.1 table 1005",
    "route add 10.98.0.0/16 via 10.41.6.1 proto bgp",
    f"neigh add 10.41.6.1 lladdr 0a:58:0a:29:06:01 dev {MP0}",
)
WANTED = queries.Wanted(("br-ex",), (), ())


def pods(first, last):
    for n in range(first, last):
        yield f"link add pod{n} up type veth peer name peer{n}"
        yield f"address add 10.50.{n // 250}.{n % 250 + 1}/32 dev pod{n}"
        yield f"route add 10.60.{n // 250}.{n % 250}/32 dev pod{n}"


async def sees(board, condition):
    assert await until(lambda: board.kernel.value and condition(board.kernel.value), 30), board.kernel.fact()


def test_a_dadfailed_address_is_told_apart_live_and_in_a_sosreport(ip):
    ip(*MAKE_MP0, "address add fd69::2/112 dev inside nodad", f"address add fd69::2/112 dev {MP0}")
    wait_until(lambda: queries.read_kernel(WANTED)[0].management_port.dad_failed, "duplicate address detection")
    port = queries.read_kernel(WANTED)[0].management_port
    assert (port.addresses, port.dad_failed) == (("10.41.6.2/23", "fd10::2/64"), ("fd69::2/112",))
    assert links_in(subprocess.check_output([programs.find("ip"), "-d", "address"], text=True))[MP0] == port
    ip(f"address flush dev {MP0} dadfailed")  # the runbooks' step
    assert queries.read_kernel(WANTED)[0].management_port == replace(port, dad_failed=())


def test_reads_mp0_and_only_its_own_routes(ip):
    ip(*MAKE_MP0, *pods(0, 3))
    kernel, _ = queries.read_kernel(WANTED)
    port = kernel.management_port
    assert (port.up, port.mac, port.mtu) == (True, "0a:58:0a:29:06:02", 1400)
    assert port.addresses == ("10.41.6.2/23", "fd10::2/64")
    assert set(kernel.routes) == {
        Route("10.41.6.0/23", MP0),
        Route("10.40.0.0/14", MP0, "10.41.6.1"),
        Route("172.30.0.0/16", MP0, "10.41.6.1", table=7),
        Route("fd10::/64", MP0),
        Route("fd02::/112", MP0, "fd10::1", mtu=1360),
    }
    assert [(entry.address, entry.mac) for entry in kernel.router_neighbours] == [("10.41.6.1", "0a:58:0a:29:06:01")]
    assert kernel.gateway_bridge is None


def many_routes(kind):
    return (f"route add 10.1.{n >> 8}.{n & 255} dev {MP0} {kind}" for n in range(10_000))


@pytest.fixture
def routes_parsed(monkeypatch):
    parsed = []
    decode = rtmsg.decode
    monkeypatch.setattr(rtmsg, "decode", lambda message: parsed.append(1) or decode(message))
    return parsed


@pytest.mark.parametrize("kind", ["table 99", "proto bgp"])
def test_other_programs_routes_are_not_parsed_and_hide_none_of_ours(ip, routes_parsed, kind):
    ip(*MAKE_MP0)
    alone, _ = queries.read_kernel(WANTED)
    ip(*many_routes(kind))
    assert queries.read_kernel(WANTED)[0].routes == alone.routes
    assert 0 < len(routes_parsed) < 200


@pytest.mark.parametrize("kind", ["proto static", "via 10.41.6.9", "mtu 1200", "table 7"])
def test_a_crowd_of_routes_is_left_unparsed_and_hides_none_of_ours(ip, routes_parsed, kind):
    ip(*MAKE_MP0, "route add 172.30.0.0/16 via 10.41.6.1", "route add default via 10.41.6.1 proto bgp")
    wanted = WANTED._replace(vips=(address("172.30.0.1"),))
    alone, _ = queries.read_kernel(wanted)
    ip(*many_routes(kind))
    crowded, _ = queries.read_kernel(wanted)
    assert set(alone.routes) < set(crowded.routes)
    assert (alone.crowded_links, crowded.crowded_links) == ((), (MP0,))
    assert len(routes_parsed) < sieve.QUOTA + 200


@pytest.mark.parametrize("prefix", [16, 32])
def test_a_crowd_of_addresses_hides_none_of_ours(ip, prefix):
    crowd = (f"address add 10.1.{n >> 8}.{n & 255}/{prefix} dev br-ex" for n in range(2500))
    ours = ("198.51.100.7/24", "169.254.0.2/17")
    ip("link add br-ex up type bridge", *crowd, *(f"address add {text} dev br-ex" for text in ours))
    kernel, _ = queries.read_kernel(WANTED)
    assert set(ours) < set(kernel.gateway_bridge.addresses)
    assert len(kernel.gateway_bridge.addresses) < sieve.QUOTA + 10
    assert kernel.crowded_links == ("br-ex",)


async def test_follows_the_links_with_the_tunnel_addresses(ip, settings, board, start):
    ip("link add fast up mtu 9000 type veth peer name far", "link set far up", "address add 192.0.2.7/24 dev fast")
    board.switch.set(Switch(encap_ips=("192.0.2.7", "192.0.2.8", "2001:db8::7")), valid_for=None)
    source = start(NetlinkSource(settings, board))
    await sees(board, bool)
    on_fast = TunnelEnd("192.0.2.7", "fast", 9000)
    assert board.kernel.value.tunnel_ends == (on_fast, TunnelEnd("192.0.2.8"), TunnelEnd("2001:db8::7"))
    await asyncio.sleep(1.5)  # the kernel announces a link's carrier up to a second late
    assert await until(lambda: not source.busy, 30)
    ip("address add 2001:db8::7/64 dev far nodad")
    await sees(board, lambda kernel: kernel.tunnel_ends[2].interface == "far")
    ip("link set fast mtu 1300")
    await sees(board, lambda kernel: kernel.tunnel_ends[0].mtu == 1300)


VF_MAC = "52:54:00:00:00:f0"
ACCELERATED = WANTED._replace(uplinks=("p0",), gateway_ips=(address("198.51.100.7"),), gateway_mac=VF_MAC)


@pytest.mark.parametrize(
    ("commands", "wanted", "expected"),
    [
        (["address add 169.254.0.2/17 dev vf0"], WANTED, "vf0"),
        (["address add 198.51.100.7/24 dev vf0"], ACCELERATED, "vf0"),
        (["address add 198.51.100.7/24 dev vf0", f"link set br-ex address {VF_MAC}"], ACCELERATED, None),
        (["address add 198.51.100.7/24 dev vf0", "address add 169.254.0.2/17 dev br-ex"], ACCELERATED, None),
        (["address add 198.51.100.7/24 dev p0", f"link set p0 address {VF_MAC}"], ACCELERATED, None),
    ],
    ids=["by the masquerade address", "by the Node", "the bridge has the MAC", "the bridge masquerades", "an uplink"],
)
def test_finds_an_accelerated_gateway_interface(ip, commands, wanted, expected):
    ip("link add br-ex type bridge", f"link add vf0 up address {VF_MAC} type veth peer name p0", "link set p0 up")
    ip(*commands)
    kernel, _ = queries.read_kernel(wanted)
    assert (kernel.gateway_interface and kernel.gateway_interface.name) == expected
    assert {route.interface for route in kernel.routes} - {"br-ex"} == {expected} - {None}


def test_the_kernel_does_the_filtering(ip, monkeypatch):
    received = []
    parse = Marshal.parse

    def counting(self, data, *arguments, **keywords):
        received.append(len(data))
        return parse(self, data, *arguments, **keywords)

    monkeypatch.setattr(Marshal, "parse", counting)
    ip(*MAKE_MP0)
    queries.read_kernel(WANTED)
    alone = sum(received)
    received.clear()
    ip(*pods(0, 100))
    queries.read_kernel(WANTED)
    assert 0 < sum(received) < 1.3 * alone


@pytest.mark.parametrize(
    ("command", "seen"),
    [
        (f"link set {MP0} down", lambda kernel: not kernel.management_port.up),
        (f"link set {MP0} mtu 1300", lambda kernel: kernel.management_port.mtu == 1300),
        (f"link delete {MP0}", lambda kernel: kernel.management_port is None),
        (f"address delete fd10::2/64 dev {MP0}", lambda kernel: len(kernel.management_port.addresses) == 1),
        ("route delete 10.40.0.0/14", lambda kernel: len(kernel.routes) == 4),
        ("route delete fd02::/112", lambda kernel: len(kernel.routes) == 4),
        ("link add breth0 type bridge", lambda kernel: kernel.gateway_bridge),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_hears_of_a_change(ip, settings, board, start, command, seen):
    ip(*MAKE_MP0)
    source = start(NetlinkSource(settings, board))
    assert await until(lambda: not source.busy, 30)
    assert not seen(board.kernel.value)
    ip(command)
    await sees(board, seen)


async def test_other_links_cause_no_read(ip, settings, board, start, monkeypatch):
    ip(*MAKE_MP0, f"link set {MP0} addrgenmode none", f"address flush dev {MP0} scope link")
    source = start(NetlinkSource(settings, board))
    await asyncio.sleep(1.5)  # the kernel announces a link's carrier up to a second late
    assert await until(lambda: not source.busy, 30)
    looks = []
    monkeypatch.setattr(source, "wake", lambda: looks.append("woken"))
    for n in range(10):
        ip(*pods(n, n + 1))
        await asyncio.sleep(0.02)
    assert looks == []


async def test_a_change_lost_in_an_overflow_is_found(ip, settings, board, start):
    ip(*MAKE_MP0, *pods(0, 1))
    source = start(NetlinkSource(settings, board))
    assert await until(lambda: not source.busy, 30)
    # The event loop is blocked meanwhile, so the socket overflows before the last notice.
    ip(*(f"route add 10.70.{n // 250}.{n % 250}/32 dev pod0" for n in range(10_000)), "route delete 10.40.0.0/14")
    drops = [int(line.split()[8]) for line in Path("/proc/thread-self/net/netlink").read_text().splitlines()[1:]]
    assert max(drops) > 0
    await sees(board, lambda kernel: len(kernel.routes) == 4)
    ip(f"link set {MP0} down")
    await sees(board, lambda kernel: not kernel.management_port.up)


async def test_follows_the_route_to_the_vip(ip, settings, board, start):
    ip(*MAKE_MP0, *pods(0, 1))
    source = start(NetlinkSource(settings, board))
    await sees(board, bool)
    with pytest.raises(OSError, match="unreachable"):
        await asked(source, "172.30.0.1")
    ip("route add 172.30.0.0/16 dev pod0")
    await asyncio.sleep(0.01)
    assert await asked(source, "172.30.0.1") == "pod0"
    assert await asked(source, "fd02::1") == MP0
    board.api_paths.set(ApiPaths((Probe("172.30.0.1:443", interface="pod0"),), "default"), valid_for=None)
    await sees(board, lambda kernel: Route("172.30.0.0/16", "pod0") in kernel.routes)


async def test_tells_a_proxy_on_lo_from_a_server_on_this_node(ip, settings, board, start):
    ip(*MAKE_MP0, *pods(0, 1), "address add 192.0.2.7/24 dev pod0")
    ip("address add 172.20.0.1/32 dev lo", "address add fd00::1/128 dev lo")
    start(NetlinkSource(settings, board))
    targets = ("192.0.2.7:6443", "127.0.0.1:6443", "172.20.0.1:6443", "[fd00::1]:6443")
    backends = tuple(Probe(target, interface="lo") for target in targets)
    board.api_paths.set(ApiPaths((), "service", backends=backends), valid_for=None)
    await sees(board, lambda kernel: kernel.api_on_loopback == ("172.20.0.1", "fd00::1"))


async def asked(source, address):
    """A busy machine may make the source give up on its first try."""
    for _ in range(100):
        if interface := await source.interface_toward(address):
            return interface
    return None


def test_the_stricter_looking_filter_is_not_always_the_one_in_effect(ip):
    assert read_sysctls().reverse_path_filter is None
    ip(*MAKE_MP0)
    for everywhere, own, in_effect in [(1, 2, 2), (1, 0, 1), (2, 1, 2), (0, 0, 0)]:
        Path("/proc/sys/net/ipv4/conf/all/rp_filter").write_text(str(everywhere))
        Path(f"/proc/sys/net/ipv4/conf/{MP0}/rp_filter").write_text(str(own))
        assert read_sysctls().reverse_path_filter == in_effect
