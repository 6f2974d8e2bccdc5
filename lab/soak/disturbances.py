"""What a round can do."""

from typing import NamedTuple

from lab.soak import on_cluster, on_node
from lab.soak.on_cluster import Action, fault, freeze, kill


class Trouble(NamedTuple):
    """Something that the agents must name."""

    reason: str
    begin: Action


class Disturbance(NamedTuple):
    """One that is no fault of the node is followed by a trouble, to prove that the agents still see."""

    trouble: Trouble
    first: Action | None = None
    afterwards: Trouble | None = None  # proves that a watch which the trouble broke is back


_BAD_NODE = Trouble("NodeSubnetInvalid", fault("subnet-malformed"))
_MP0_DOWN = Trouble("ManagementPortDown", fault("mp0-down"))
_DUPLICATE_PORT = Trouble("DuplicateInterfaceID", fault("duplicate-iface-id"))
_LOGGED_LOOP = Trouble("OVSTranslationLoop", on_node.log_a_loop)


def _outage(reason: str, begin: Action, afterwards: Trouble | None = None) -> Disturbance:
    return Disturbance(Trouble(reason, begin), afterwards=afterwards)


DISTURBANCES = {
    "api-restart": _outage("APIServerUnreachable", kill(lambda node: node.control_plane.api_servers[0]), _BAD_NODE),
    "api-freeze": _outage("APIServerUnreachable", freeze(lambda node: node.control_plane.api_servers[0]), _BAD_NODE),
    "etcd-restart": _outage("EtcdUnavailable", kill(lambda node: node.control_plane.etcd), _BAD_NODE),
    "etcd-freeze": _outage("EtcdUnavailable", fault("etcd-frozen"), _BAD_NODE),
    "vswitchd-restart": _outage("OVSDown", fault("vswitchd-killed")),
    "vswitchd-freeze": _outage("OVSStalled", fault("vswitchd-frozen")),
    "ovsdb-restart": _outage("OVSDown", fault("ovsdb-killed"), _DUPLICATE_PORT),
    "ovsdb-freeze": _outage("OVSStalled", freeze(lambda node: node.ovs.database), _DUPLICATE_PORT),
    "controller-restart": _outage("OVNControllerDown", fault("ovn-controller-killed")),
    "southbound-restart": _outage("OVNControllerDisconnected", kill(lambda node: node.ovn.southbound)),
    "watches-blackholed": Disturbance(_BAD_NODE, on_cluster.blackhole_watches),
    "api-credentials-rotated": Disturbance(_BAD_NODE, on_cluster.rotate_api_credentials),
    "logs-rotated": Disturbance(_LOGGED_LOOP, on_node.rotate_logs),
    "long-line": Disturbance(_LOGGED_LOOP, on_node.write_long_line),
    "netlink-storm": Disturbance(_MP0_DOWN, on_node.storm_netlink),
    "clock-step": Disturbance(_MP0_DOWN, on_node.step_clock),
    "kill-in-mid-write": Disturbance(_MP0_DOWN, on_node.kill_in_mid_write),
}

# One of these, or none, goes on beside each disturbance.
NUISANCES: dict[str, Action] = {
    "full-disk": on_node.fill_disk,
    "slow-callers": on_node.crowd_the_port,
    "web-credentials-rotated": on_node.rotate_web_credentials,
}
