"""The kernel's counters and taps, on the real kernel where a namespace allows it."""

import random
import socket
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from nodeagent.model import facts as f
from nodeagent.model.addresses import address
from nodeagent.sources.kernel import proc_net
from nodeagent.sources.kernel.drops import Spell
from nodeagent.sources.kernel.neighbour_tables import overflow_totals
from nodeagent.sources.kernel.tap import tap_datagrams

FILES = {
    "stat/nf_conntrack": "entries insert_failed drop early_drop\n00000010 00000002 00000012 00000900\n00000010 0 1 0\n",
    "stat/arp_cache": "entries allocs table_fulls\n00000004 00000020 0000000a\n",
    "xfrm_stat": "XfrmInError             \t0\nXfrmInNoStates          \t7\nXfrmOutNoStates         \t3\n",
    "vlan/config": "VLAN Dev name\t | VLAN ID\nName-Type: X\nbond0.100      | 100  | bond0\n",
    "bonding/bond0": "MII Status: up\n\nSlave Interface: a\nMII Status: up\n\nSlave Interface: b\nMII Status: down\n",
}


def test_races_for_an_entry_are_not_drops_for_want_of_room():
    assert proc_net.drop_totals(FILES.get) == {"conntrack": 17, "ipv4_neighbours": 10, "ipsec_in": 7, "ipsec_out": 3}


def test_a_bond_is_found_beneath_a_vlan():
    kernel = f.Kernel(uplinks=(f.Link("bond0.100", True, True, "", 1500),))
    assert proc_net.bonds_under(kernel, FILES.get) == (f.Bond("bond0", ("a",), ("b",)),)


def test_damaged_files_raise_only_value_error():
    chance = random.Random(1)
    for _ in range(2000):
        name = chance.choice(list(FILES))
        start, end = sorted(chance.choices(range(len(FILES[name])), k=2))
        damaged = FILES[name][:start] + chance.choice(["", "\n", " ", "x", "\0"]) + FILES[name][end:]
        with suppress(ValueError):
            assert all(isinstance(total, int) for total in proc_net.drop_totals({name: damaged}.get).values())


def test_the_real_kernel_gives_its_counts():
    assert "ipv4_neighbours" in overflow_totals()
    assert proc_net.packets_received(proc_net.read_live, "lo") is not None
    assert proc_net.refused_datagrams(proc_net.read_live) >= 0


def test_a_spell_lasts_until_the_counter_has_stood_still():
    spell = Spell(100, pause=10)
    readings = [(100, 1000), (103, 1005), (104, 1010), (104, 1019), (104, 1021), (106, 1030)]
    assert [spell.count(*reading).recent for reading in readings] == [0, 3, 4, 4, 0, 2]


@pytest.mark.parametrize(("family", "own"), [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")])
def test_a_tap_counts_its_own_packets_however_many(family, own):
    with closing(tap_datagrams("lo", address(own), 6081)) as tap, socket.socket(family, socket.SOCK_DGRAM) as sender:
        for port in (6081, 6082) * 300:
            sender.sendto(b"x", (own, port))
        assert (tap.count(), tap.count()) == (300, 300)


@pytest.mark.parametrize(("then", "status"), [("time.sleep(60)", 1), ("await asyncio.sleep(3)", 0)])
def test_only_a_stuck_agent_ends_itself(then, status):
    program = f"""
import asyncio, time
from nodeagent.watchdog import end_if_stuck
async def main():
    watchdog = asyncio.create_task(end_if_stuck(lambda: True, after=2))
    await asyncio.sleep(0)
    {then}
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == status
