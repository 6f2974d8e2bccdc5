"""Whether this machine is the node that it is to judge, told without sending anything."""

import os
import socket

from nodeagent.kube.discovery import SERVICE_ACCOUNT, has_credentials, kubelet_kubeconfigs, kubelet_node_name
from nodeagent.logs.writers import OVNKUBE
from nodeagent.model.facts import MANAGEMENT_PORT, VSWITCHD
from nodeagent.settings import Settings
from nodeagent.sources.logs import has_log
from nodeagent.sources.ovs import has_ovs_socket


def may_send(settings: Settings) -> bool:
    """Off a cluster, the default VIP is somebody else's address. A user's kubeconfig is no sign of a node."""
    is_given = settings.name_origin == "given"
    if is_given and kubelet_node_name(settings.host_root) not in (None, settings.node_name):
        return False
    if _has_management_port() or kubelet_kubeconfigs(settings.host_root) or _is_the_agents_pod(settings):
        return True
    if is_given and _short(socket.gethostname()) != _short(settings.node_name):
        # A workstation can have OVS too. With credentials, its links would be compared with that Node.
        return bool(settings.service_vips) and not has_credentials(settings)
    if settings.service_vips or has_log(OVNKUBE, settings):
        return True
    # OVS and OVN run on many machines that are no nodes, so they count only on one that is said to be a node.
    return is_given and (has_ovs_socket(settings) or has_log(VSWITCHD, settings) or has_credentials(settings))


def _is_the_agents_pod(settings: Settings) -> bool:
    return os.environ.get("NODE_NAME") == settings.node_name and os.path.exists(SERVICE_ACCOUNT / "token")


def _short(name: str) -> str:
    return name.lower().partition(".")[0]


def _has_management_port() -> bool:
    try:
        return socket.if_nametoindex(MANAGEMENT_PORT) > 0
    except OSError:
        return False
