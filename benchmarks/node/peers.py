"""Thousands of peers in one node's OVN databases, and a count of the pings that leave it."""

import json
import time
import uuid
from ipaddress import IPv4Network
from typing import NamedTuple

from lab.addresses import MP0, derived_mac
from lab.node import Node
from lab.node.logical import CLUSTER_ROUTER, Commands

_SUBNETS, _MACHINES, _JOIN = map(IPv4Network, ("10.130.0.0/16", "198.18.0.0/16", "100.64.128.0/17"))
_AT_ONCE, _FIRST_ID = 500, 1000
_COUNTER = f"""
table inet pings {{
    counter sent {{}}
    chain output {{ type filter hook output priority 0; oifname {MP0} icmp type echo-request counter name sent; }}
}}
"""


class MadeUpPeer(NamedTuple):
    number: int
    chassis_id: str
    subnet: IPv4Network

    @property
    def name(self) -> str:
        return f"ip-198-18-{self.number}.compute.internal"


def add_peers(node: Node, number: int) -> list[MadeUpPeer]:
    """Each has its chassis, tunnel, transit port and two routes. The node's own router answers pings in its place."""
    subnets = list(_SUBNETS.subnets(new_prefix=27))[:number]
    peers = [MadeUpPeer(index, str(uuid.uuid4()), subnet) for index, subnet in enumerate(subnets)]
    for start in range(0, number, _AT_ONCE):
        chassis: Commands = []
        for peer in peers[start : start + _AT_ONCE]:
            chassis.append(["chassis-add", peer.chassis_id, "geneve", _MACHINES[peer.number + 1]])
            chassis.append(["set", "Chassis", peer.chassis_id, f"hostname={peer.name}", "other_config:is-remote=true"])
        node.ovn.sbctl(*chassis)
    connect(node, peers)
    answered = (f"{subnet[place]}/32" for subnet in subnets for place in (1, 2))  # its router and its mp0
    node.ovn.nbctl(["lrp-add", CLUSTER_ROUTER, "stand-in", "0a:58:00:00:00:01", *answered])
    node.wait_until_healthy()
    return peers


def connect(node: Node, peers: list[MadeUpPeer], prefix: str = "") -> None:
    """On the network whose names have that prefix."""
    for start in range(0, len(peers), _AT_ONCE):
        batch, routes = peers[start : start + _AT_ONCE], []
        rows: Commands = []
        for peer in batch:
            hop = node.plan.families[0].transit[_FIRST_ID + peer.number]
            port = [f'name="{prefix}tstor-{peer.name}"', "type=remote", f'addresses="{derived_mac(hop)} {hop}/16"']
            port.append(f"options:requested-tnl-key={_FIRST_ID + peer.number}")
            rows.append([f"--id=@port{peer.number}", "create", "Logical_Switch_Port", *port])
            for kind, destination in (("subnet", str(peer.subnet)), ("join", f"{_JOIN[peer.number]}/32")):
                columns = [f'ip_prefix="{destination}"', f'nexthop="{hop}"', f"external_ids:ic-node={peer.name}"]
                routes.append(f"@{kind}{peer.number}")
                rows.append([f"--id={routes[-1]}", "create", "Logical_Router_Static_Route", *columns])
        node.ovn.nbctl(
            *rows,
            ["add", "Logical_Router", prefix + CLUSTER_ROUTER, "static_routes", *routes],
            ["add", "Logical_Switch", f"{prefix}transit_switch", "ports", *(f"@port{peer.number}" for peer in batch)],
        )
        node.ovn.sbctl(*(["lsp-bind", f"{prefix}tstor-{peer.name}", peer.chassis_id] for peer in batch))


class PingCounter:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._began = time.monotonic()
        node.run("nft", "-f", "-", stdin=_COUNTER)

    def per_minute(self) -> float:
        listing = json.loads(self._node.run("nft", "--json", "list counter inet pings sent").stdout)
        return 60 * float(listing["nftables"][-1]["counter"]["packets"]) / (time.monotonic() - self._began)
