"""The kinds of lab."""

from dataclasses import dataclass
from typing import Literal

from lab.addresses import FAMILIES, Family
from lab.errors import LabError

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

    def __post_init__(self) -> None:
        if self.layout not in ("current", "old"):
            raise LabError(f"The layout is current or old, not {self.layout}.")
        if self.families not in FAMILIES:
            raise LabError(f"The families are ipv4, ipv6 or dual, not {self.families}.")
        if not 1 <= self.nodes <= MAX_NODES:
            raise LabError(f"A lab has 1 to {MAX_NODES} nodes, not {self.nodes}.")

    @property
    def ip_families(self) -> tuple[Family, ...]:
        """The primary family comes first. As in a real cluster, the `kubernetes` Service has only that one."""
        return FAMILIES[self.families]
