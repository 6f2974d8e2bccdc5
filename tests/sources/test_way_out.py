"""The gateway and the node's address, asked for on real links. The far machines are a network namespace."""

from contextlib import closing

import pytest

from lab.host import Host
from nodeagent.model import facts as f
from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.kernel.netlink import NetlinkSource
from nodeagent.sources.probes.way_out import WayOutSource
from tests.made_up import answered, silent

OWN, GATEWAY = "192.0.2.10", "192.0.2.1"
GATEWAY_MAC, OTHER_MAC = "52:54:00:00:00:01", "52:54:00:00:0b:ad"


@pytest.fixture
def lan(ip):
    """A switch that is also the gateway, with two more ports: `nic`, to this node, and `other`, to a neighbour."""
    with closing(Host("lan")) as far:
        ip(
            "link add br-ex up type veth peer name node",
            "link add nic2 type veth peer name nic",
            f"link set node netns {far.pid}",
            f"link set nic netns {far.pid}",
            f"address add {OWN}/24 dev br-ex",
            "address add 2001:db8::10/64 dev br-ex nodad",
            f"route add default via {GATEWAY}",
            "route add default via fe80::1 dev br-ex",
        )
        far.ip(
            f"link add lan up address {GATEWAY_MAC} type bridge",
            *(f"link set {port} master lan up" for port in ("node", "nic")),
            f"address add {GATEWAY}/24 dev lan",
            "address add fe80::1/64 dev lan nodad",
        )
        yield far


@pytest.fixture
def way_out(board, start):
    async def once_it_shows(condition):
        settings = Settings(node_name="n7", interval=0.2, probe_timeout=0.5)
        netlink = start(NetlinkSource(settings, board))
        start(WayOutSource(settings, board, netlink.interface_toward))
        assert await until(lambda: board.way_out.value and condition(board.way_out.value), 60), board.way_out.fact()
        return board.way_out.value

    return once_it_shows


def all_answer(way):
    return len(way.next_hops) == 2 and all(hop.probe.ok for hop in way.next_hops)


def api_is_silent(board):
    board.api_round.set(f.ApiRound((), (silent("192.0.2.2:6443"),)), valid_for=None)


async def test_the_gateway_gives_its_mac_in_both_families(lan, way_out):
    way = await way_out(all_answer)
    assert {hop.probe.target: hop.mac for hop in way.next_hops} == {GATEWAY: GATEWAY_MAC, "fe80::1": GATEWAY_MAC}


async def test_a_gateway_with_a_static_entry_need_not_answer_arp(ip, lan, way_out):
    lan.sysctl({"ipv4/conf/lan/arp_ignore": 8})
    ip(f"neighbour add {GATEWAY} lladdr {GATEWAY_MAC} dev br-ex")
    assert (await way_out(all_answer)).next_hops[0].probe.detail == "answered a ping"


async def test_a_default_route_on_another_link_counts(ip, lan, way_out):
    ip("route delete default", "route delete ::/0", "link set nic2 up", "route add default dev nic2")
    assert (await way_out(lambda way: not way.next_hops)).unrouted_families == (6,)


async def test_only_a_stranger_that_answers_for_the_address_is_a_conflict(ip, lan, board, way_out):
    ip("link set nic2 up")  # it answers for the node's address, as Linux does on every link
    # The gateway answers for it too, as with proxy ARP.
    lan.ip(f"address add {OWN}/32 dev lo", f"link add other link lan up address {OTHER_MAC} type macvlan")
    api_is_silent(board)
    way = await way_out(lambda way: way.claims)
    assert way.claims == (f.AddressClaim(OWN, OTHER_MAC, "br-ex"),)


@pytest.fixture
def stranger(lan):
    """It has the node's address, and the gateway still answers the node."""
    lan.ip(f"link add other link lan up address {OTHER_MAC} type macvlan", f"address add {OWN}/32 dev other")
    lan.sysctl({"ipv4/conf/all/accept_local": 1, "ipv4/conf/all/rp_filter": 0})


async def test_nobody_is_asked_for_the_address_while_the_way_out_works(stranger, way_out):
    assert (await way_out(all_answer)).claims == ()


async def test_a_conflict_stands_while_traffic_gets_through_and_ends_with_the_stranger(lan, stranger, board, way_out):
    api_is_silent(board)
    await way_out(lambda way: all_answer(way) and way.claims)
    board.api_round.set(f.ApiRound((), (answered("192.0.2.2:6443"),)), valid_for=None)
    asked = board.probe_counts.value["next_hop"].attempts
    assert await until(lambda: board.probe_counts.value["next_hop"].attempts > asked + 6, 60)
    assert board.way_out.value.claims
    lan.ip("link delete other")
    assert await until(lambda: not board.way_out.value.claims, 60)


async def test_loss_is_a_reason_to_ask_for_the_address(stranger, board, way_out):
    board.api_wire.set(f.ApiWire(loss=f.Loss(72, 30)), valid_for=None)
    assert [claim.mac for claim in (await way_out(all_answer)).claims] == [OTHER_MAC]
