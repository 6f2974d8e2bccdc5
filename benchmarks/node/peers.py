"""Thousands of peers in one node's OVN databases, and a count of the pings that leave it."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network
from typing import NamedTuple

from benchmarks.node.bulk import Operation, hold, insert, transact, uuids_by
from lab.addresses import MP0, derived_mac
from lab.node import Node
from lab.node.logical import CLUSTER_ROUTER

_SUBNETS, _MACHINES, _JOIN = map(IPv4Network, ("10.130.0.0/16", "198.18.0.0/16", "100.64.128.0/17"))
_FIRST_ID = 1000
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


def made_up_peer(number: int) -> MadeUpPeer:
    return MadeUpPeer(number, str(uuid.uuid4()), IPv4Network((_SUBNETS[32 * number], 27)))


def add_peers(node: Node, number: int) -> list[MadeUpPeer]:
    """Each has its chassis, tunnel, transit port and two routes. The node's own router answers pings in its place."""
    peers = [made_up_peer(index) for index in range(number)]
    # Its router and its mp0, and those of one that may join later.
    answered = (f"{peer.subnet[place]}/32" for peer in (*peers, made_up_peer(number)) for place in (1, 2))
    node.ovn.nbctl(["lrp-add", CLUSTER_ROUTER, "stand-in", "0a:58:00:00:00:01", *answered])
    join(node, peers, [""])
    node.wait_until_healthy()
    return peers


def join(node: Node, peers: Sequence[MadeUpPeer], prefixes: Sequence[str]) -> None:
    """The peers become nodes of the cluster."""
    transact(node, "sb", (operation for peer in peers for operation in _chassis(peer)))
    connect(node, peers, prefixes)


def _chassis(peer: MadeUpPeer) -> Iterator[Operation]:
    end = f"end{peer.number}"
    yield insert("Encap", end, type="geneve", ip=str(_MACHINES[peer.number + 1]), chassis_name=peer.chassis_id)
    columns = {"name": peer.chassis_id, "hostname": peer.name, "other_config": {"is-remote": "true"}}
    yield insert("Chassis", f"chassis{peer.number}", encaps=["named-uuid", end], **columns)


def connect(node: Node, peers: Sequence[MadeUpPeer], prefixes: Sequence[str]) -> None:
    """On the networks whose names have those prefixes. All at once, since ovn-northd starts over at each change."""
    transact(node, "nb", (operation for prefix in prefixes for operation in _ways_to(node, peers, prefix)))
    node.ovn.wait_for_flows()
    chassis, bindings = uuids_by(node, "Chassis", "name"), uuids_by(node, "Port_Binding", "logical_port")
    updates = (
        {
            "op": "update",
            "table": "Port_Binding",
            "where": [["_uuid", "==", bindings[f"{prefix}tstor-{peer.name}"]]],
            "row": {"chassis": chassis[peer.chassis_id]},
        }
        for prefix in prefixes
        for peer in peers
    )
    transact(node, "sb", updates)


def _ways_to(node: Node, peers: Sequence[MadeUpPeer], prefix: str) -> Iterator[Operation]:
    ports, routes = [], []
    for peer in peers:
        key = _FIRST_ID + peer.number
        hop = node.plan.families[0].transit[key]
        port = {"name": f"{prefix}tstor-{peer.name}", "type": "remote", "addresses": f"{derived_mac(hop)} {hop}/16"}
        ports.append(
            insert("Logical_Switch_Port", f"{prefix}port{key}", options={"requested-tnl-key": str(key)}, **port)
        )
        for kind, destination in (("subnet", str(peer.subnet)), ("join", f"{_JOIN[peer.number]}/32")):
            route = {"ip_prefix": destination, "nexthop": str(hop), "external_ids": {"ic-node": peer.name}}
            routes.append(insert("Logical_Router_Static_Route", f"{prefix}{kind}{key}", **route))
    yield from hold("Logical_Switch", f"{prefix}transit_switch", "ports", ports)
    yield from hold("Logical_Router", prefix + CLUSTER_ROUTER, "static_routes", routes)


class PingCounter:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._began = time.monotonic()
        node.run("nft", "-f", "-", stdin=_COUNTER)

    def per_minute(self) -> float:
        listing = json.loads(self._node.run("nft", "--json", "list counter inet pings sent").stdout)
        return 60 * float(listing["nftables"][-1]["counter"]["packets"]) / (time.monotonic() - self._began)
