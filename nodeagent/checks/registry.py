"""Every check, lowest layer first. A check's public name is its function's."""

from collections.abc import Callable

from nodeagent.checks import (
    control_plane,
    daemons,
    gateway,
    host,
    log_messages,
    management_port,
    management_port_in_ovn,
    node,
    running_pods,
    service_path,
    stuck_pods,
    switch,
)
from nodeagent.model.report import Outcome
from nodeagent.model.snapshot import Snapshot

Check = Callable[[Snapshot], Outcome]

CHECKS: tuple[Check, ...] = (
    daemons.ovs_vswitchd,
    daemons.ovsdb_server,
    daemons.ovs_processes,
    daemons.upcalls,
    log_messages.ovs_log,
    log_messages.ovsdb_log,
    gateway.gateway_bridge,
    gateway.uplink,
    gateway.gateway_mac,
    gateway.masquerade_address,
    daemons.ovn_controller,
    switch.chassis_id,
    switch.interface_ids,
    log_messages.ovn_controller_log,
    node.api_access,
    node.node_subnet,
    management_port.management_port,
    management_port_in_ovn.management_port_in_ovn,
    management_port.management_port_routes,
    service_path.service_route,
    host.mtu,
    host.forwarding,
    host.reverse_path_filter,
    host.conntrack,
    management_port.router,
    service_path.service_vip,
    stuck_pods.pods,
    running_pods.pod_addresses,
    running_pods.local_pod,
    control_plane.api_server,
    control_plane.api_backends,
    control_plane.etcd,
    control_plane.endpoints,
    control_plane.cluster_state,
)

# Without any one of these, "no finding" is not "healthy".
ESSENTIAL = frozenset({"service_vip", "node_subnet", "management_port", "ovs_log"})
