"""The one table of which reason explains which: a cause that breaks a part explains the symptoms that need it."""

from nodeagent.checks.dns_servers import about_cut_off_dns_pods, some_dns_pod_is_cut_off
from nodeagent.checks.layout import is_local_gateway, services_cross_management_port
from nodeagent.checks.log_subjects import drops_are_of_known_senders, only_a_patch_port_is_gone
from nodeagent.checks.subjects import about_the_api, about_the_underlay
from nodeagent.checks.traces import SYMPTOMS
from nodeagent.diagnosis import conditions as c
from nodeagent.diagnosis.parts import Breaks, Needs, Rule
from nodeagent.diagnosis.parts import Part as P
from nodeagent.logs.ovnkube import TROUBLES
from nodeagent.model.reasons import Reason as R
from nodeagent.model.report import Trait

LAYER = {reason: index for index, reason in enumerate(R)}

_OVS_OUT = (R.OVSDown, R.OVSStalled)
_BRIDGE_GONE = (R.GatewayBridgeMissing, R.GatewayBridgeDown)
_CONTROLLER_OUT = (R.OVNControllerDown, R.OVNControllerStalled, R.OVNControllerDisconnected)
_NO_FLOWS = (R.OVNOpenFlowDisconnected, R.OVNControllerUnconfigured, R.OVNVersionMismatch, R.ChassisIDMismatch)
_MP0_GONE = (R.ManagementPortMissing, R.ManagementPortDown, R.ManagementPortAddressMissing)
_OLD_SUBNET = (R.ManagementPortSubnetMismatch, R.ManagementPortStaleInOVN)
TRACED = (R.PacketDroppedByFlow, R.PacketDroppedByPolicy)

BREAKS = (
    Breaks(_OVS_OUT, P.OVS),
    Breaks(_OVS_OUT, P.DATAPATH, c.stops_the_datapath),
    Breaks((R.OVSTranslationLoop, R.OVSResubmitLimit, R.OVSDatapathUnsupported, R.OVSPortFailed), P.FLOWS, c.critical),
    Breaks((R.OVSDatabaseWriteFailed, R.OVNNorthdDown), P.PORT_SETUP),
    Breaks((R.OVSFlowRejected,), P.PORT_SETUP, c.lacks(Trait.SPARES_NEW_PORTS)),
    Breaks((R.OVSTunnelTrafficDropped, R.EncapAddressWrong), P.TUNNELS),
    Breaks((R.TunnelDeviceDown, R.HostFirewallDropsTunnels), P.TUNNELS | P.OVERLAY),
    Breaks((R.IPsecFailing,), P.TUNNELS | P.OVERLAY, c.is_critical_or_about_peers),
    Breaks(_BRIDGE_GONE, P.BRIDGE | P.UPLINK),
    Breaks((R.UplinkDetached, R.UplinkDown, R.UplinkHoldsAddress, R.GatewayMACMismatch), P.UPLINK),
    Breaks((R.MasqueradeAddressMissing,), P.MASQUERADE),
    Breaks((R.NodeAddressConflict, R.GatewayUnreachable, R.PacketLoss), P.UNDERLAY),
    Breaks((R.PathMTUBlackhole,), P.FULL_SIZE),
    Breaks((R.OVNDatabaseDown,), P.OVN_DATABASES, c.lacks(Trait.NO_POD)),
    Breaks(_CONTROLLER_OUT, P.CONTROLLER),
    Breaks(_NO_FLOWS, P.CONTROLLER | P.TUNNELS),
    Breaks((R.OVNChassisConflict,), P.BINDING | P.TUNNELS),
    Breaks((R.DuplicateInterfaceID,), P.BINDING),
    Breaks((R.OVNBridgeMappingMissing,), P.PATCH_PORT),
    Breaks((R.NodeNotFound, R.NodeSubnetMissing, R.NodeSubnetInvalid), P.SUBNET),
    Breaks((*_MP0_GONE, R.ManagementPortSubnetMismatch), P.MP0_ADDRESS),
    Breaks(
        (*_MP0_GONE, *_OLD_SUBNET, R.ManagementPortMACMismatch, R.ManagementPortUnreachable), P.MP0, any_packet=True
    ),
    Breaks((*_OLD_SUBNET, R.PodOutsideSubnet), P.POD_PORT),
    Breaks((R.ManagementPortRouteMissing,), P.POD_ROUTES),
    Breaks((R.APIServerRouteMissing,), P.API_ROUTE),
    Breaks((R.ForwardingDisabled,), P.FORWARDING),
    Breaks((R.ConntrackFull, R.NeighbourTableFull), P.KERNEL_TABLES, c.critical),
    Breaks((R.ServiceLoadBalancerStale,), P.LOAD_BALANCER, c.critical),
    Breaks((R.PodSNATMissing, R.GatewayRouterRouteMissing), P.EGRESS),
    Breaks((R.PodPortBroken, R.DuplicatePodAddress), P.POD_PORT),
    Breaks((R.EgressIPStale,), P.EGRESS, c.is_critical_or_about_pods),
    Breaks((R.PacketDroppedByFlow,), P.EGRESS, c.cuts_off_the_bridge),
    Breaks((R.TunnelsUnreachable,), P.OVERLAY, any_packet=True),
    Breaks((R.OVNKubeDown,), P.OVNKUBE),
    Breaks((R.OVNKubeOutOfSync,), P.SYNC, c.critical),
    Breaks((R.APIServerUnreachable, R.APIServerProxyDown), P.API, c.critical),
)

# The ways that packets take.
_OFF_THE_NODE = P.DATAPATH | P.KERNEL_TABLES | P.UPLINK
_THROUGH_OVN = P.DATAPATH | P.KERNEL_TABLES | P.FLOWS | P.SUBNET
_TO_A_POD = _THROUGH_OVN | P.CONTROLLER | P.BINDING | P.POD_PORT
_TO_THE_VIP = _THROUGH_OVN | _OFF_THE_NODE | P.CONTROLLER | P.LOAD_BALANCER | P.PATCH_PORT | P.API

_VIP, _POD_VIP, _DNS = (R.ServiceVIPUnreachable,), (R.PodCannotReachVIP,), (R.ClusterDNSUnreachable,)
_API_SILENT = (R.APIServerUnreachable, R.APIServerBackendDown)
_API = (*_API_SILENT, R.APIServerRouteMissing, R.APIServerNameUnresolved)
_PEERS = (R.TunnelsUnreachable, R.TunnelsDropTCP, R.PeerTunnelDown, R.PeerUnreachable)
_AUDITED = (R.PodPortBroken, R.DuplicatePodAddress, R.PeerRouteStale, R.GatewayRouterRouteMissing)
_STUCK_PODS = (R.CNIServerDown, R.PodAnnotationMissing, R.PodPortNotBound, R.CNIRequestFailed)

NEEDS = (
    # Daemons
    Needs((*_CONTROLLER_OUT, R.OVNOpenFlowDisconnected, R.OVSCrashed, R.OVSOverloaded, R.OVSUpcallsLost), P.OVS),
    Needs(
        (R.OVNControllerDisconnected,),
        P.UPLINK | P.UNDERLAY | P.API_ROUTE | P.API,
        c.southbound_is_central,
        about_the_underlay,
    ),
    Needs((R.OVNNorthdDown,), P.OVN_DATABASES),
    Needs((R.OVNKubeDown,), P.OVN_DATABASES | P.SUBNET),
    Needs((R.OVNKubeOutOfSync,), P.OVN_DATABASES | P.OVNKUBE),
    Needs((R.OVNKubeDown, R.OVNKubeOutOfSync), P.KERNEL_TABLES, about=about_the_api),
    Needs((R.MultusDown, R.NodeNetworkNotReady), P.OVNKUBE),
    # Links, addresses, routes and records
    Needs(_BRIDGE_GONE, P.DATAPATH),
    Needs((R.UplinkDetached, R.MasqueradeAddressMissing, R.OVNBridgeMappingMissing), P.BRIDGE),
    Needs((R.OVSPortFailed,), P.BRIDGE | P.PATCH_PORT),
    Needs((R.EncapAddressWrong,), P.DATAPATH | P.BRIDGE),
    Needs((R.TunnelDeviceDown,), P.DATAPATH),
    Needs((R.HostFirewallDropsTunnels,), P.DATAPATH | P.KERNEL_TABLES, about=about_the_underlay),
    Needs((R.DefaultRouteMissing,), P.DATAPATH | P.UPLINK | P.API_ROUTE),
    Needs((*_MP0_GONE, R.ServiceRouteMissing), P.DATAPATH | P.SUBNET),
    Needs((R.ManagementPortRouteMissing,), P.MP0_ADDRESS),
    Needs((R.ServiceRouteMissing,), P.MP0_ADDRESS, services_cross_management_port),
    Needs((R.ServiceRouteMissing, *_VIP), P.BRIDGE | P.MASQUERADE, c.services_cross_the_bridge),
    # With its Node, ovnkube deletes the gateway router and its patch port, which the bridge's flows go on naming.
    Needs((R.ServiceLoadBalancerStale, R.PodSNATMissing), P.SUBNET),
    Needs((R.OVSPortFailed,), P.SUBNET, only_a_patch_port_is_gone),
    Needs((R.ServiceLoadBalancerStale,), P.SYNC),
    Needs(_AUDITED, P.SUBNET | P.SYNC | P.OVNKUBE | P.OVN_DATABASES),
    Needs((R.PodPortBroken,), P.OVS | P.CONTROLLER | P.PORT_SETUP | P.BINDING | P.POD_PORT),
    Needs((R.PeerRouteStale,), P.PORT_SETUP),
    Needs((R.UserDefinedNetworkBroken,), _THROUGH_OVN | P.CONTROLLER | P.OVN_DATABASES | P.OVNKUBE | P.BRIDGE),
    Needs((R.EgressIPStale,), P.SUBNET | P.BRIDGE | P.OVNKUBE | P.SYNC),
    # The host's probes
    Needs((R.ManagementPortUnreachable,), _THROUGH_OVN | P.CONTROLLER | P.MP0),
    Needs((R.LocalPodUnreachable,), _TO_A_POD | P.MP0 | P.POD_ROUTES),
    Needs(_VIP, _TO_THE_VIP | P.API_ROUTE),
    Needs(_VIP, P.MP0 | P.FORWARDING, services_cross_management_port),
    Needs((*_VIP, *_POD_VIP), P.UNDERLAY, c.api_does_not_refuse),
    Needs(_VIP, P.FULL_SIZE, c.api_stalls),
    Needs(_API, _OFF_THE_NODE),
    Needs(_API, P.UNDERLAY, c.api_does_not_refuse, about_the_api),
    Needs(_API_SILENT, P.FULL_SIZE, c.api_stalls, about_the_api),
    Needs((R.APIServerNameUnresolved,), P.API_ROUTE),
    Needs((R.GatewayUnreachable,), _OFF_THE_NODE | P.UNDERLAY),  # behind a gateway that stays dead, loss ends
    Needs((R.PacketLoss,), _OFF_THE_NODE | P.FLOWS),
    Needs(_PEERS, _THROUGH_OVN | _OFF_THE_NODE | P.MP0 | P.POD_ROUTES | P.TUNNELS),
    Needs(_PEERS, P.UNDERLAY | P.KERNEL_TABLES, about=about_the_underlay),
    # The canary's
    Needs(_POD_VIP, _TO_A_POD | _TO_THE_VIP | P.EGRESS),
    Needs(_POD_VIP, P.MP0 | P.POD_ROUTES | P.FORWARDING | P.API_ROUTE, is_local_gateway),
    Needs(_POD_VIP, P.FULL_SIZE, c.canary_stalls),
    Needs((R.OutsideUnreachable,), _TO_A_POD | _OFF_THE_NODE | P.PATCH_PORT | P.EGRESS),
    Needs((R.OutsideUnreachable,), P.UNDERLAY, about=about_the_underlay),
    Needs((R.OutsideUnreachable,), P.MP0 | P.POD_ROUTES | P.FORWARDING, is_local_gateway),
    Needs(_DNS, _TO_A_POD),
    Needs(_DNS, P.UPLINK | P.OVERLAY, c.dns_is_elsewhere),
    Needs(_DNS, P.UNDERLAY, c.dns_is_elsewhere, about_the_underlay),
    Needs((R.ClusterDNSDegraded,), _TO_A_POD, c.dns_queries_are_lost),
    Needs((R.ClusterDNSDegraded,), P.UPLINK | P.OVERLAY, c.dns_queries_are_lost_elsewhere),
    Needs((R.ClusterDNSDegraded,), P.UNDERLAY, c.dns_queries_are_lost_elsewhere, about_the_underlay),
    # New pods
    Needs(_STUCK_PODS, P.OVNKUBE | P.OVN_DATABASES),
    Needs((R.CNIServerDown, R.PodAnnotationMissing), P.OVS | P.SUBNET),
    Needs((R.PodPortNotBound,), P.OVS | P.CONTROLLER | P.PORT_SETUP | P.BINDING | P.POD_PORT),
)

_STOPS_OVNKUBE = tuple(dict.fromkeys(reason for trouble in TROUBLES.values() for reason in trouble.caused_by))

EXCEPTIONS = (
    # One fault, seen from two sides
    Rule((R.OVSTranslationLoop, R.OVSResubmitLimit, R.OVSOverloaded), (R.OVSUpcallsLost,), c.is_the_switchs),
    Rule((R.StalePodPorts,), (R.OVSOverloaded,)),
    Rule((R.UplinkDetached, R.ManagementPortMissing), (R.OVSPortFailed,)),
    Rule((R.UplinkDetached,), (R.GatewayMACMismatch,)),
    Rule((R.UplinkHoldsAddress,), (R.MasqueradeAddressMissing,)),
    Rule((R.NodeAddressConflict,), (R.PacketLoss, R.EncapAddressWrong), about=about_the_underlay),
    Rule((R.MTUTooLarge,), (R.PathMTUBlackhole,)),
    Rule((R.EncapAddressWrong,), (R.OVSTunnelTrafficDropped, R.OVSUpcallsLost, R.OVNChassisConflict)),
    Rule((R.OVNControllerDown,), (R.OVNControllerDisconnected, R.OVNOpenFlowDisconnected, R.CNIServerDown)),
    Rule((R.ChassisIDMismatch,), (R.OVNChassisConflict, R.OVNControllerDisconnected)),
    Rule((R.OVNDatabaseDown,), (R.OVNControllerDisconnected,), c.is_the_southbounds),
    Rule((R.NodeSubnetInvalid, R.ManagementPortSubnetMismatch), (*_OLD_SUBNET, R.PodOutsideSubnet)),
    Rule((R.ManagementPortStaleInOVN,), (R.PodOutsideSubnet,)),
    Rule(
        (R.DefaultRouteMissing,),
        (R.APIServerRouteMissing, R.APIServerNameUnresolved),
        c.lacks(Trait.UNROUTED),
        about=about_the_api,
    ),
    Rule((R.APIServerBackendDown,), (R.APIServerUnreachable,)),
    Rule(_OLD_SUBNET, (R.PeerRouteStale,)),
    Rule((R.ManagementPortSubnetMismatch,), (R.OVSPortFailed,), where=only_a_patch_port_is_gone),
    Rule((R.PeerRouteStale,), (R.OVSTunnelTrafficDropped,), where=drops_are_of_known_senders),
    # From a record to the probes that it breaks
    Rule((R.PeerRouteStale,), _PEERS),
    Rule((R.GatewayRouterRouteMissing, R.GatewayMACBindingStale), (*_VIP, *_POD_VIP)),
    Rule((R.EgressIPStale,), (R.PodSNATMissing,), c.is_critical_or_about_pods),
    # From one probe to the next
    Rule((R.ServiceRouteMissing,), _VIP),
    Rule(_VIP, _POD_VIP, c.pods_share_the_failure),
    Rule(_POD_VIP, _DNS, where=c.only_pods_are_cut_off, any_packet=True),
    Rule(_POD_VIP, (R.OutsideUnreachable,), any_packet=True, where=c.api_answers_the_host),
    Rule((R.DefaultRouteMissing,), (R.OutsideUnreachable,)),
    Rule(
        (R.APIServerRouteMissing, R.DefaultRouteMissing),
        _PEERS,
        where=c.silent_peers_have_no_route,
        about=about_the_underlay,
    ),
    Rule(
        (R.PeerTunnelDown, R.PeerRouteStale),
        (*_DNS, R.ClusterDNSDegraded),
        where=some_dns_pod_is_cut_off,
        about=about_cut_off_dns_pods,
    ),
    # Traces. Whatever explains a probe also explains the drop of its packet.
    *(Rule(TRACED, (each,), c.stopped_the_probe_of(each), intended=True) for each in dict.fromkeys(SYMPTOMS.values())),
    Rule((R.ManagementPortSubnetMismatch,), (R.PacketDroppedByFlow,)),
    # ovnkube and new pods
    Rule((R.OVSDown, R.NodeCertificateExpired), (R.OVNKubeDown,)),
    Rule(_STOPS_OVNKUBE, (R.NodeCertificateExpired, R.OVNKubeDown), c.named_by_ovnkube),
    Rule((R.OVNKubeDown,), (*_MP0_GONE, R.ManagementPortRouteMissing), c.critical),  # it would have repaired them
    Rule((R.OVNKubeDown,), (R.OVNDatabaseDown, R.OVNNorthdDown, *_CONTROLLER_OUT), c.has(Trait.NO_POD)),
    Rule((R.APIServerUnreachable, R.EtcdUnavailable), (R.OVNKubeOutOfSync,)),
    Rule((R.OVNKubeOutOfSync,), _STUCK_PODS, c.is_critical_or_about_pods, any_network=True),
    Rule((R.MultusDown,), (R.NodeNetworkNotReady,)),
    Rule((R.NodeNetworkNotReady,), (R.CNIServerDown,)),
    Rule((R.NodeSubnetExhausted,), (R.PodAnnotationMissing,), c.critical),
    Rule((R.NodeNotFound, R.EtcdUnavailable, R.ClusterStateRolledBack), (R.PodAnnotationMissing,), any_network=True),
    Rule((R.ClusterStateRolledBack,), (R.PodUnknownToCNI, R.EndpointsRecreated, R.NodeRecreated)),
)
