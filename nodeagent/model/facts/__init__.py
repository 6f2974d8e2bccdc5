"""What the sources learn. These types are the snapshot format: a new field needs a default.

Times are seconds since the epoch, by the node's clock unless a field says that the cluster's clock applies.
"""

from nodeagent.model.facts.audits import Audited as Audited
from nodeagent.model.facts.audits import LearntMac as LearntMac
from nodeagent.model.facts.canary import Canary as Canary
from nodeagent.model.facts.canary import CanaryPod as CanaryPod
from nodeagent.model.facts.counters import Bond as Bond
from nodeagent.model.facts.counters import Count as Count
from nodeagent.model.facts.counters import Drops as Drops
from nodeagent.model.facts.counters import TunnelIntake as TunnelIntake
from nodeagent.model.facts.fact import NOT_READ as NOT_READ
from nodeagent.model.facts.fact import Fact as Fact
from nodeagent.model.facts.fact import Value as Value
from nodeagent.model.facts.kernel import MAIN_TABLE as MAIN_TABLE
from nodeagent.model.facts.kernel import MANAGEMENT_PORT as MANAGEMENT_PORT
from nodeagent.model.facts.kernel import SERVICE_TABLE as SERVICE_TABLE
from nodeagent.model.facts.kernel import Kernel as Kernel
from nodeagent.model.facts.kernel import Link as Link
from nodeagent.model.facts.kernel import Neighbour as Neighbour
from nodeagent.model.facts.kernel import Process as Process
from nodeagent.model.facts.kernel import Processes as Processes
from nodeagent.model.facts.kernel import Route as Route
from nodeagent.model.facts.kernel import Sysctls as Sysctls
from nodeagent.model.facts.kernel import TunnelEnd as TunnelEnd
from nodeagent.model.facts.kubernetes import ApiAddress as ApiAddress
from nodeagent.model.facts.kubernetes import ApiService as ApiService
from nodeagent.model.facts.kubernetes import ApiSession as ApiSession
from nodeagent.model.facts.kubernetes import Condition as Condition
from nodeagent.model.facts.kubernetes import Node as Node
from nodeagent.model.facts.kubernetes import NodeLookup as NodeLookup
from nodeagent.model.facts.kubernetes import Pod as Pod
from nodeagent.model.facts.kubernetes import PodEvent as PodEvent
from nodeagent.model.facts.kubernetes import Pods as Pods
from nodeagent.model.facts.kubernetes import TrackedObject as TrackedObject
from nodeagent.model.facts.logs import Log as Log
from nodeagent.model.facts.logs import LogEvent as LogEvent
from nodeagent.model.facts.network import AddressClaim as AddressClaim
from nodeagent.model.facts.network import ApiWire as ApiWire
from nodeagent.model.facts.network import Loss as Loss
from nodeagent.model.facts.network import NextHop as NextHop
from nodeagent.model.facts.network import Nic as Nic
from nodeagent.model.facts.network import PeerProbe as PeerProbe
from nodeagent.model.facts.network import PeerWord as PeerWord
from nodeagent.model.facts.network import Tunnels as Tunnels
from nodeagent.model.facts.network import WayOut as WayOut
from nodeagent.model.facts.ovnkube import Container as Container
from nodeagent.model.facts.ovnkube import FatalError as FatalError
from nodeagent.model.facts.ovnkube import NetworkPod as NetworkPod
from nodeagent.model.facts.ovnkube import Northd as Northd
from nodeagent.model.facts.ovnkube import OvnDatabase as OvnDatabase
from nodeagent.model.facts.ovnkube import Run as Run
from nodeagent.model.facts.ovs import INTEGRATION_BRIDGE as INTEGRATION_BRIDGE
from nodeagent.model.facts.ovs import OVN_CONTROLLER as OVN_CONTROLLER
from nodeagent.model.facts.ovs import OVS_PROCESSES as OVS_PROCESSES
from nodeagent.model.facts.ovs import OVSDB_SERVER as OVSDB_SERVER
from nodeagent.model.facts.ovs import VSWITCHD as VSWITCHD
from nodeagent.model.facts.ovs import Daemon as Daemon
from nodeagent.model.facts.ovs import Interface as Interface
from nodeagent.model.facts.ovs import OvnNetwork as OvnNetwork
from nodeagent.model.facts.ovs import PortRecord as PortRecord
from nodeagent.model.facts.ovs import Southbound as Southbound
from nodeagent.model.facts.ovs import Switch as Switch
from nodeagent.model.facts.probes import MAX_BACKENDS as MAX_BACKENDS
from nodeagent.model.facts.probes import ApiPaths as ApiPaths
from nodeagent.model.facts.probes import ApiRound as ApiRound
from nodeagent.model.facts.probes import Phase as Phase
from nodeagent.model.facts.probes import Probe as Probe
from nodeagent.model.facts.probes import ProbeCount as ProbeCount
from nodeagent.model.facts.probes import Readiness as Readiness
from nodeagent.model.facts.probes import Vantage as Vantage
from nodeagent.model.facts.probes import VipOrigin as VipOrigin
from nodeagent.model.facts.traces import DroppingFlow as DroppingFlow
from nodeagent.model.facts.traces import Ending as Ending
from nodeagent.model.facts.traces import Policy as Policy
from nodeagent.model.facts.traces import ProbeTrace as ProbeTrace
from nodeagent.model.facts.traces import Trace as Trace
from nodeagent.model.facts.traces import TracedProbe as TracedProbe
from nodeagent.model.facts.traces import Translations as Translations
from nodeagent.model.facts.traces import Verdict as Verdict
from nodeagent.model.facts.user_networks import HostNetworks as HostNetworks
from nodeagent.model.facts.user_networks import NetworkPort as NetworkPort
from nodeagent.model.facts.user_networks import Rule as Rule


class Facts(Value, frozen=True):
    kernel: Fact[Kernel] = Fact(problem=NOT_READ)
    sysctls: Fact[Sysctls] = Fact(problem=NOT_READ)
    processes: Fact[Processes] = Fact(problem=NOT_READ)

    api_paths: Fact[ApiPaths] = Fact(problem=NOT_READ)
    routers: Fact[tuple[Probe, ...]] = Fact(problem=NOT_READ)
    local_pod: Fact[tuple[Probe, ...]] = Fact(problem=NOT_READ)
    readiness: Fact[Readiness] = Fact(problem=NOT_READ)

    api_address: Fact[ApiAddress] = Fact(problem=NOT_READ)
    api_session: Fact[ApiSession] = Fact(problem=NOT_READ)
    # The cluster's revision as the API last gave it. It falls only if the API's own did.
    api_revision: Fact[int] = Fact(problem=NOT_READ)
    node: Fact[NodeLookup] = Fact(problem=NOT_READ)
    api_service: Fact[ApiService] = Fact(problem=NOT_READ)
    tracked_objects: Fact[tuple[TrackedObject, ...]] = Fact(problem=NOT_READ)
    pods: Fact[Pods] = Fact(problem=NOT_READ)
    pod_events: Fact[tuple[PodEvent, ...]] = Fact(problem=NOT_READ)

    vswitchd: Fact[Daemon] = Fact(problem=NOT_READ)
    ovsdb_server: Fact[Daemon] = Fact(problem=NOT_READ)
    ovn_controller: Fact[Daemon] = Fact(problem=NOT_READ)
    switch: Fact[Switch] = Fact(problem=NOT_READ)
    southbound: Fact[Southbound] = Fact(problem=NOT_READ)

    vswitchd_log: Fact[Log] = Fact(problem=NOT_READ)
    ovsdb_log: Fact[Log] = Fact(problem=NOT_READ)
    ovn_controller_log: Fact[Log] = Fact(problem=NOT_READ)
    # Its events have a CniFault as their kind, and namespace/pod as their subject.
    ovnkube_log: Fact[Log] = Fact(problem=NOT_READ)

    # New fields go last, since a program may pass the released ones by position.
    probe_counts: Fact[dict[str, ProbeCount]] = Fact(problem=NOT_READ)
    # For these two, a dead one's `silent_for` counts from when it was seen to die, and is 0 if it was found dead.
    ovnkube: Fact[Daemon] = Fact(problem=NOT_READ)
    multus: Fact[Daemon] = Fact(problem=NOT_READ)
    northd: Fact[Northd] = Fact(problem=NOT_READ)
    northbound_database: Fact[OvnDatabase] = Fact(problem=NOT_READ)
    southbound_database: Fact[OvnDatabase] = Fact(problem=NOT_READ)
    unplugged_veths: Fact[int] = Fact(problem=NOT_READ)  # named as a pod's, and in no OVS bridge

    canary_pod: Fact[CanaryPod] = Fact(problem=NOT_READ)
    canary: Fact[Canary] = Fact(problem=NOT_READ)

    traces: Fact[tuple[ProbeTrace, ...]] = Fact(problem=NOT_READ)
    translations: Fact[Translations] = Fact(problem=NOT_READ)
    tunnels: Fact[Tunnels] = Fact(problem=NOT_READ)
    way_out: Fact[WayOut] = Fact(problem=NOT_READ)
    api_wire: Fact[ApiWire] = Fact(problem=NOT_READ)
    networks: Fact[tuple[OvnNetwork, ...]] = Fact(problem=NOT_READ)  # besides the default one
    northbound_log: Fact[Log] = Fact(problem=NOT_READ)
    southbound_log: Fact[Log] = Fact(problem=NOT_READ)
    drops: Fact[Drops] = Fact(problem=NOT_READ)
    bonds: Fact[tuple[Bond, ...]] = Fact(problem=NOT_READ)  # the kernel's, beneath the uplink or the tunnels
    tunnel_intake: Fact[TunnelIntake] = Fact(problem=NOT_READ)
    audits: Fact[dict[str, Audited]] = Fact(problem=NOT_READ)  # by name
    peer_ends: Fact[dict[str, tuple[str, ...]]] = Fact(problem=NOT_READ)  # of a few silent peers, by their Nodes
    learnt_macs: Fact[tuple[LearntMac, ...]] = Fact(problem=NOT_READ)  # read only while the API's VIP fails
    host_networks: Fact[HostNetworks] = Fact(problem=NOT_READ)
    silent_routers: Fact[tuple[Probe, ...]] = Fact(problem=NOT_READ)  # the failed pings of other networks' routers
    passes_elsewhere: Fact[tuple[str, ...]] = Fact(problem=NOT_READ)  # the canary's probes, on some other node
