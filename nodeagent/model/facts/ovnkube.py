"""The pods that give other pods their network, and the OVN daemons that run beside ovnkube."""

from nodeagent.model.facts.fact import Value
from nodeagent.model.facts.ovs import Daemon

OVNKUBE_NAMESPACES = ("openshift-ovn-kubernetes", "ovn-kubernetes")
OVNKUBE_NODE_APPS = ("ovnkube-node", "ovnkube-node-smart-nic", "ovnkube-node-dpu-host", "ovnkube-node-dpu")
OVNKUBE_MASTER_APP = "ovnkube-master"  # MicroShift's ovnkube. On OpenShift before 4.14 it serves the whole cluster
IPSEC_APP = "ovn-ipsec"
MULTUS_NAMESPACES = ("openshift-multus", "kube-system")
MULTUS_APP = "multus"
MULTUS_PLUGINS_APP = "multus-additional-cni-plugins"  # OpenShift runs it on just the nodes that should have Multus


class FatalError(Value, frozen=True):
    """What a program said as it exited."""

    kind: str  # of logs/ovnkube.py
    error: str


class Run(Value, frozen=True):
    """One start of a container, to its exit."""

    started_at: float
    finished_at: float
    exit_code: int
    reason: str = ""  # the runtime's, such as OOMKilled
    fatal: FatalError | None = None


class Container(Value, frozen=True):
    name: str
    running_since: float | None = None
    waiting: str = ""  # the kubelet's reason, such as CrashLoopBackOff
    restarts: int = 0
    runs: tuple[Run, ...] = ()  # the last one or two that ended, latest first


class NetworkPod(Value, frozen=True):
    """A pod of ovnkube, IPsec or Multus."""

    namespace: str
    name: str
    app: str
    started_at: float  # when the kubelet took it on, or else its creation
    containers: tuple[Container, ...] = ()
    deleted_at: float | None = None  # cluster's clock


class OvnDatabase(Daemon, frozen=True):
    """ovnkube writes the time to the northbound database every 30 s, and northd copies it to the southbound one."""

    heartbeat: float | None = None
    previous_heartbeat: float | None = None
    recovered_at: float | None = None  # when it answered again after it was seen dead or frozen


class Northd(Daemon, frozen=True):
    paused: bool = False
