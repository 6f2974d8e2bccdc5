"""The API servers, etcd, and the way to them."""

import time
from contextlib import ExitStack
from functools import partial

from lab.addresses import API_PORT
from lab.control_plane import objects
from lab.daemon import Daemon
from lab.faults import pods
from lab.faults.fault import API, VIP, Fault
from lab.faults.firewall import filter_from_node, silence
from lab.node import Node
from lab.node.pod import Pod
from lab.waiting import wait_until

# More than the cluster writes while a test looks, so that resource versions stay behind after the restore.
_LOST_WRITES = 200
# Nothing tells the lab when a watcher has seen a change.
_WATCH_DELAY = 1


def unresolve_api_name(node: Node, undo: ExitStack) -> None:
    node.resolve_api_name(False)
    undo.callback(node.resolve_api_name)


def firewall_api(node: Node, undo: ExitStack) -> None:
    filter_from_node(node, undo, f"tcp dport {API_PORT} drop")


def refuse_second_backend(node: Node, undo: ExitStack) -> None:
    backend = node.control_plane.addresses[1]
    protocol = node.plan.families[0].nft
    filter_from_node(node, undo, f"{protocol} daddr {backend} tcp dport {API_PORT} reject with tcp reset")


def freeze_second_backend(node: Node, undo: ExitStack) -> None:
    server = node.control_plane.api_servers[1]
    server.freeze()
    undo.callback(wait_until, server.ready, "the API server to be ready")
    undo.callback(server.thaw)


def stop_second_server(node: Node, undo: ExitStack) -> None:
    """It stays among the Service's endpoints, as it does until its lease ends."""
    _kill(node.control_plane.api_servers[1:], undo)


def stop_everything(node: Node, undo: ExitStack) -> None:
    """The machines stay up, and refuse connections."""
    _reconnect_later(node, undo)
    _kill(node.control_plane.api_servers, undo)
    if node.plan.options.central_databases:
        _kill([node.ovn.southbound], undo)


def power_off(node: Node, undo: ExitStack) -> None:
    """Its addresses answer nothing, not even a neighbour's request. The gateway and the switch stay up."""
    _reconnect_later(node, undo)
    for each in (node, *node.peers):
        silence(each, undo, node.control_plane.addresses)


def _kill(daemons: list[Daemon], undo: ExitStack) -> None:
    for daemon in daemons:
        daemon.kill()
        undo.callback(daemon.start)


def _reconnect_later(node: Node, undo: ExitStack) -> None:
    for peer in node.peers:
        undo.callback(wait_until, peer.ovn.controller_is_connected, f"{peer.name}'s ovn-controller to connect")


def freeze_etcd(node: Node, undo: ExitStack) -> None:
    node.control_plane.etcd.freeze()
    undo.callback(wait_until, partial(node.api.answers, "/readyz"), "the API to be ready")
    undo.callback(node.control_plane.etcd.thaw)


def restore_etcd(node: Node, undo: ExitStack) -> Pod:
    snapshot = node.control_plane.snapshot_etcd()
    for number in range(_LOST_WRITES):
        node.annotate({"lab.test/write": str(number)})
    node.api.patch(node.check_target.path, {"metadata": {"labels": {"written": "after-the-snapshot"}}})
    time.sleep(_WATCH_DELAY)
    node.control_plane.restore_etcd(snapshot)
    return pods.hide_from_cni(node, undo)


def recreate_etcd_endpoints(node: Node, _: ExitStack) -> None:
    for path in (objects.ETCD_ENDPOINTS, objects.ETCD_CONFIG_MAP):
        node.api.delete(path)
    objects.create_etcd_objects(node.api, node.plan.families[0].node(0))


def recreate_kubernetes_endpoints(node: Node, _: ExitStack) -> None:
    node.api.delete(objects.KUBERNETES_ENDPOINTS)
    objects.create_kubernetes_endpoints(node.api, node.control_plane.addresses)


FAULTS = {
    "etcd-restore": Fault(
        "etcd is restored from a snapshot, and the CNI then cannot find a pod",
        "ClusterStateRolledBack",
        restore_etcd,
        symptoms=("PodUnknownToCNI",),
    ),
    "etcd-endpoints-recreated": Fault(
        "etcd's Endpoints and ConfigMap are deleted and created again",
        "EndpointsRecreated",
        recreate_etcd_endpoints,
        {"control_plane_node": True},
    ),
    "api-name-unresolved": Fault(
        "The API server's name does not resolve", "APIServerNameUnresolved", unresolve_api_name
    ),
    "api-firewalled": Fault(
        "A firewall drops this node's packets to the API port", "APIServerUnreachable", firewall_api, symptoms=(VIP,)
    ),
    "api-backend-down": Fault(
        "One of two API servers refuses this node's connections",
        "APIServerBackendDown",
        refuse_second_backend,
        {"api_servers": 2},
    ),
    "api-backend-frozen": Fault(
        "One of two API servers is frozen", "APIServerBackendDown", freeze_second_backend, {"api_servers": 2}
    ),
    "api-server-stopped": Fault(
        "One of two API servers is stopped",
        "APIServerBackendDown",
        stop_second_server,
        {"api_servers": 2},
        has_own_test=True,
    ),
    "control-plane-stopped": Fault(
        "Every API server is stopped, and a central southbound database", API, stop_everything, has_own_test=True
    ),
    "control-plane-off": Fault("The control plane's machines are off", API, power_off, has_own_test=True),
    "etcd-frozen": Fault("etcd is frozen", "EtcdUnavailable", freeze_etcd),
    "kubernetes-endpoints-recreated": Fault(
        "The kubernetes Endpoints are deleted and created again",
        "EndpointsRecreated",
        recreate_kubernetes_endpoints,
    ),
}
