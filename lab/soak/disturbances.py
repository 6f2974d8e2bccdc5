"""What a round can do."""

from typing import NamedTuple

from lab.faults import pod_loads
from lab.soak import loads, on_cluster, on_node
from lab.soak.on_cluster import Action, fault, freeze, kill, on_the_node


class Trouble(NamedTuple):
    """Something that the agents must name."""

    reason: str
    begin: Action


class Load(NamedTuple):
    """Something that must neither hide a trouble nor pass for one."""

    begin: Action
    raises: tuple[str, ...] = ()  # the reasons that it may rightly add


class Disturbance(NamedTuple):
    """One that is no fault of the node is followed by a trouble, to prove that the agents still see."""

    trouble: Trouble
    first: Action | None = None
    afterwards: Trouble | None = None  # proves that a watch which the trouble broke is back
    load: Load | None = None  # comes once the trouble is named


_BAD_NODE = Trouble("NodeSubnetInvalid", fault("subnet-malformed"))
_MP0_DOWN = Trouble("ManagementPortDown", fault("mp0-down"))
_DUPLICATE_PORT = Trouble("DuplicateInterfaceID", fault("duplicate-iface-id"))
_LOGGED_LOOP = Trouble("OVSTranslationLoop", on_node.log_a_loop)
_NO_POD_ROUTE = Trouble("ManagementPortRouteMissing", fault("mp0-route-gone"))
_STUCK_POD = Trouble("PodAnnotationMissing", fault("annotation-lost"))


def _under(trouble: Trouble, begin: Action, *raises: str) -> Disturbance:
    return Disturbance(trouble, load=Load(begin, raises))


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
    "starved": _under(_DUPLICATE_PORT, loads.starve),
    "out-of-descriptors": _under(_DUPLICATE_PORT, loads.take_descriptors),
    "many-routes": _under(_NO_POD_ROUTE, loads.add_routes),
    "dpu-label": _under(_NO_POD_ROUTE, loads.label_as_dpu),
    "many-callers": _under(_STUCK_POD, loads.call_all_at_once),
    "flapping": _under(_STUCK_POD, loads.flap_a_finding, "ReversePathFilterStrict"),
    "second-run": _under(_STUCK_POD, loads.run_a_second_time),
    "many-events": _under(_STUCK_POD, on_the_node(pod_loads.add_pod_with_many_events)),
    "many-namespaces": _under(_STUCK_POD, on_the_node(pod_loads.add_pods_in_many_namespaces)),
    "large-pod": _under(_STUCK_POD, on_the_node(pod_loads.add_large_pod)),
    "stale-ports": _under(_STUCK_POD, on_the_node(pod_loads.leak_ports), "StalePodPorts", "OVSPortFailed"),
}

# One of these, or none, goes on beside each disturbance that has no load.
NUISANCES: dict[str, Action] = {
    "full-disk": on_node.fill_disk,
    "slow-callers": on_node.crowd_the_port,
    "web-credentials-rotated": on_node.rotate_web_credentials,
}
