"""The kinds of lab."""

from dataclasses import dataclass
from typing import Literal

from lab.addresses import FAMILIES, Family
from lab.errors import LabError
from lab.kernel import IN_GUEST

MAX_NODES = 20


@dataclass(frozen=True)
class Options:
    # "current" reaches services through br-ex and has a southbound database on each node. "old" goes through mp0.
    layout: Literal["current", "old"] = "current"
    families: Literal["ipv4", "ipv6", "dual"] = "ipv4"
    nodes: int = 1
    api_servers: Literal[1, 2] = 1
    # Gives the first node the control-plane role, and the cluster OpenShift's etcd objects.
    control_plane_node: bool = False
    # A /23 holds 509 pods.
    ipv4_prefix: int = 23
    # Joins the nodes by Geneve. Without it each node takes itself for the only one.
    tunnels: bool = False
    # One set of OVN databases, on the control plane, as before OpenShift 4.14. Otherwise each node has its own.
    central_databases: bool = False
    # Pods' packets leave by the gateway router in "shared" mode, and by mp0 and the host in "local" mode.
    gateway_mode: Literal["shared", "local"] = "shared"
    # The gateway router has one SNAT row for the cluster's range, or, as on OpenShift, one for each pod.
    snat: Literal["subnet", "pod"] = "subnet"
    # Runs `nodeagent canary` and a DNS server on each node, both in pods.
    canary: bool = False
    # It goes by where the lab runs, and is here so that a fault can need it.
    kernel_datapath: bool = IN_GUEST

    def __post_init__(self) -> None:
        if self.layout not in ("current", "old"):
            raise LabError(f"The layout is current or old, not {self.layout}.")
        if self.families not in FAMILIES:
            raise LabError(f"The families are ipv4, ipv6 or dual, not {self.families}.")
        if not 1 <= self.nodes <= MAX_NODES:
            raise LabError(f"A lab has 1 to {MAX_NODES} nodes, not {self.nodes}.")
        if self.gateway_mode not in ("shared", "local"):
            raise LabError(f"The gateway mode is shared or local, not {self.gateway_mode}.")
        if self.snat not in ("subnet", "pod"):
            raise LabError(f"SNAT is by subnet or pod, not {self.snat}.")
        if self.layout == "old" and (self.tunnels or self.canary or self.gateway_mode == "local"):
            raise LabError("The lab's old layout has no tunnels, canary or local gateway mode.")
        if self.kernel_datapath != IN_GUEST:
            raise LabError("The lab has the kernel's datapath in the guest, and only there: see python -m lab.kernel.")
        if self.central_databases and not self.tunnels:
            raise LabError("Central databases need a lab with tunnels.")

    @property
    def ip_families(self) -> tuple[Family, ...]:
        """The primary family comes first. As in a real cluster, the `kubernetes` Service has only that one."""
        return FAMILIES[self.families]
