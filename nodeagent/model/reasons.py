"""Every reason that a finding can have. The names are public and never change."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """Declared lowest layer first, which is how findings of equal standing are ordered."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name

    # Open vSwitch
    OVSDown = auto()
    OVSStalled = auto()
    OVSCrashed = auto()
    OVSDatapathUnsupported = auto()
    OVSTranslationLoop = auto()
    OVSResubmitLimit = auto()
    OVSDatabaseWriteFailed = auto()
    OVSPortFailed = auto()
    OVSFlowRejected = auto()
    OVSTunnelTrafficDropped = auto()
    OVSUpcallsLost = auto()
    OVSOverloaded = auto()

    # Uplink and gateway
    GatewayBridgeMissing = auto()
    GatewayBridgeDown = auto()
    UplinkDetached = auto()
    UplinkDown = auto()
    UplinkDegraded = auto()
    UplinkHoldsAddress = auto()
    GatewayMACMismatch = auto()
    MasqueradeAddressMissing = auto()
    DefaultRouteMissing = auto()
    NodeAddressConflict = auto()
    GatewayUnreachable = auto()

    # OVN's daemons
    OVNDatabaseDown = auto()
    OVNNorthdDown = auto()
    OVNControllerDown = auto()
    OVNControllerStalled = auto()
    OVNControllerDisconnected = auto()
    OVNOpenFlowDisconnected = auto()
    OVNControllerUnconfigured = auto()
    OVNVersionMismatch = auto()
    ChassisIDMismatch = auto()
    DuplicateChassisID = auto()
    OVNChassisConflict = auto()
    OVNBridgeMappingMissing = auto()
    DuplicateInterfaceID = auto()
    EncapAddressWrong = auto()
    TunnelDeviceDown = auto()
    HostFirewallDropsTunnels = auto()
    IPsecFailing = auto()

    # The Node object
    NodeNotFound = auto()
    NodeSubnetMissing = auto()
    NodeSubnetInvalid = auto()
    NodeSubnetOverlap = auto()
    NodeRecreated = auto()
    NodeCertificateExpired = auto()
    NodeSubnetExhausted = auto()

    # ovn-k8s-mp0
    ManagementPortMissing = auto()
    ManagementPortDown = auto()
    ManagementPortAddressMissing = auto()
    ManagementPortSubnetMismatch = auto()
    ManagementPortStaleInOVN = auto()
    ManagementPortMACMismatch = auto()
    MTUTooLarge = auto()

    # Routes and sysctls
    ManagementPortRouteMissing = auto()
    ServiceRouteMissing = auto()
    APIServerRouteMissing = auto()
    ForwardingDisabled = auto()
    ReversePathFilterStrict = auto()
    ConntrackFull = auto()
    NeighbourTableFull = auto()

    # OVN's records, and traces
    ServiceLoadBalancerStale = auto()
    ServiceStaleInOVN = auto()
    EgressIPConflict = auto()
    EgressIPStale = auto()
    PodSNATMissing = auto()
    GatewayRouterRouteMissing = auto()
    GatewayMACBindingStale = auto()
    PeerRouteStale = auto()
    DuplicatePodAddress = auto()
    PodPortBroken = auto()
    UserDefinedNetworkBroken = auto()
    LocalnetMappingMissing = auto()
    PacketDroppedByFlow = auto()
    PacketDroppedByPolicy = auto()

    # Probes
    ManagementPortUnreachable = auto()
    PathMTUBlackhole = auto()
    PacketLoss = auto()
    TunnelsUnreachable = auto()
    TunnelsDropTCP = auto()
    PeerTunnelDown = auto()
    PeerUnreachable = auto()
    APIServerNameUnresolved = auto()
    APIServerProxyDown = auto()
    ServiceVIPUnreachable = auto()
    PodCannotReachVIP = auto()
    OutsideUnreachable = auto()
    ClusterDNSUnreachable = auto()
    ClusterDNSDegraded = auto()

    # Pods
    OVNKubeDown = auto()
    OVNKubeOutOfSync = auto()
    MultusDown = auto()
    NodeNetworkNotReady = auto()
    CNIServerDown = auto()
    PodUnknownToCNI = auto()
    PodAnnotationMissing = auto()
    PodPortNotBound = auto()
    CNIRequestFailed = auto()
    PodOutsideSubnet = auto()
    LocalPodUnreachable = auto()
    StalePodPorts = auto()

    # Control plane
    APIServerUnreachable = auto()
    APIServerBackendDown = auto()
    EtcdUnavailable = auto()
    ClusterStateRolledBack = auto()
    EndpointsRecreated = auto()
