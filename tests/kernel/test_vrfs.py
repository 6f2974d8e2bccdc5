"""Networks' real VRFs, as netlink, a sosreport and a ping show them. It needs no Open vSwitch."""

import sys
from contextlib import closing

import msgspec

from lab.host import Host
from nodeagent.inspection import command_output
from nodeagent.inspection.host_tables import SavedTables, rules_in, vrfs_in
from nodeagent.model.addresses import address
from nodeagent.model.facts import HostNetworks, NetworkPort, Probe
from nodeagent.sources.kernel.tables import Sought

EGRESS_IPS = ("198.51.100.77", "2001:db8:1::77", "198.51.100.78")
_ONLY_ITS_OWN_LINK = "echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore"
LOOK = f"""
import asyncio, msgspec
from nodeagent.model.addresses import address
from nodeagent.model.facts import NetworkPort
from nodeagent.sources.kernel.table_queries import read_host_networks
from nodeagent.sources.kernel.tables import Sought
from nodeagent.sources.probes.ping import ping

ports = NetworkPort("ovn-k8s-mp1"), NetworkPort("ovn-k8s-mp2")
host, _ = read_host_networks(Sought(ports, (), tuple(map(address, {EGRESS_IPS}))))
pings = [asyncio.run(ping(router, 5, port.vrf.name)) for port in host.ports for router in port.routers]
print(msgspec.json.encode([host, pings]).decode())
"""


def test_two_networks_with_the_same_addresses_of_which_one_router_answers():
    with closing(Host("node")) as node:
        node.ip("netns add router")
        for number, vrf in ((1, "mp1-udn-vrf"), (2, "blue")):
            port, table = f"ovn-k8s-mp{number}", 1000 + number
            node.ip(
                f"link add {vrf} up type vrf table {table}",
                f"link add {port} type veth peer name far{number} netns router",
                f"link set {port} master {vrf} up",
                f"address add 10.210.0.2/24 dev {port}",
                f"address add fd10:210::2/64 dev {port} nodad",
                f"route add 169.254.0.3 via 10.210.0.1 dev {port} onlink table {table} proto 85",
                f"route add fd69::3 via fd10:210::1 dev {port} onlink table {table} proto 85",
                f"route add unreachable default metric 4278198272 table {table}",
                f"rule add priority 2000 fwmark {0x1000 + number} lookup {table}",
            )
        far = ["link set far1 up", "link set far2 up", "address add 10.210.0.1/24 dev far1"]
        far += ["address add fd10:210::1/64 dev far1 nodad"]
        node.run("nsenter", "--net=/run/netns/router", "sh", "-ec", _ONLY_ITS_OWN_LINK + "; ip ".join(["", *far]))
        # A second NIC can be in a VRF too, and the route to its addresses is then not a local one.
        node.ip(*(f"address add {ip} dev ovn-k8s-mp2 nodad" for ip in EGRESS_IPS[:2]))
        output = node.run(sys.executable, "-c", LOOK, timeout=300).stdout
        links, routes, rules = (
            node.run("ip", *words.split()).stdout for words in ("-d address", "route show table all", "rule")
        )

    live, pings = msgspec.json.decode(output, type=tuple[HostNetworks, list[Probe]])
    assert [probe.ok for probe in pings] == [True, True, False, False]
    listed = [route for version in (4, 6) for route in command_output.routes_in(routes, version)]
    sought = Sought((NetworkPort("ovn-k8s-mp1"), NetworkPort("ovn-k8s-mp2")), (), tuple(map(address, EGRESS_IPS)))
    saved = SavedTables(command_output.links_in(links), vrfs_in(links), listed, rules_in(rules, 4))
    for host in (live, saved.host_networks(sought)):
        assert [(port.vrf.name, port.vrf.up, port.table) for port in host.ports] == [
            ("mp1-udn-vrf", True, 1001),
            ("blue", True, 1002),
        ]
        assert [port.routers for port in host.ports] == [["10.210.0.1", "fd10:210::1"]] * 2
        assert [[rule.mark for rule in port.rules] for port in host.ports] == [[0x1001], [0x1002]]
        assert (host.vrfs, host.absent_addresses) == (("mp1-udn-vrf",), EGRESS_IPS[2:])
        assert not any(route.destination == "0.0.0.0/0" for port in host.ports for route in port.routes)
