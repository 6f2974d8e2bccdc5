"""Thousands of peers in one node's OVN databases, and a count of the pings that leave it."""

import json
import time
import uuid
from ipaddress import IPv4Network

from lab.addresses import MP0
from lab.node import Node
from lab.node.logical import CLUSTER_ROUTER, Commands

_SUBNETS, _MACHINES, _JOIN = map(IPv4Network, ("10.130.0.0/16", "198.18.0.0/16", "100.64.128.0/17"))
_AT_ONCE = 250
_COUNTER = f"""
table inet pings {{
    counter sent {{}}
    chain output {{ type filter hook output priority 0; oifname {MP0} icmp type echo-request counter name sent; }}
}}
"""


def add_peers(node: Node, number: int) -> None:
    """Each has its chassis, its tunnel and its two routes. The node's own router answers the pings in its place."""
    subnets, next_hop = list(_SUBNETS.subnets(new_prefix=27))[:number], node.plan.families[0].transit[999]
    for start in range(0, number, _AT_ONCE):
        routes: Commands = []
        chassis: Commands = []
        for index, subnet in enumerate(subnets[start : start + _AT_ONCE], start):
            name, chassis_id = f"ip-198-18-{index}.compute.internal", str(uuid.uuid4())
            for kind, prefix in (("subnet", str(subnet)), ("join", f"{_JOIN[index]}/32")):
                columns = [f'ip_prefix="{prefix}"', f'nexthop="{next_hop}"', f"external_ids:ic-node={name}"]
                routes.append([f"--id=@{kind}{index}", "create", "Logical_Router_Static_Route", *columns])
                routes.append(["add", "Logical_Router", CLUSTER_ROUTER, "static_routes", f"@{kind}{index}"])
            chassis.append(["chassis-add", chassis_id, "geneve", _MACHINES[index + 1]])
            chassis.append(["set", "Chassis", chassis_id, f"hostname={name}", "other_config:is-remote=true"])
        node.ovn.nbctl(*routes)
        node.ovn.sbctl(*chassis)
    node.ovn.nbctl(["lrp-add", CLUSTER_ROUTER, "stand-in", "0a:58:00:00:00:01", *(f"{net[1]}/32" for net in subnets)])
    node.wait_until_healthy()


class PingCounter:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._began = time.monotonic()
        node.run("nft", "-f", "-", stdin=_COUNTER)

    def per_minute(self) -> float:
        listing = json.loads(self._node.run("nft", "--json", "list counter inet pings sent").stdout)
        return 60 * float(listing["nftables"][-1]["counter"]["packets"]) / (time.monotonic() - self._began)
