"""What a fault is."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from lab.node import Node
from lab.node.pod import Pod
from lab.options import Options

# Symptoms that many faults share.
VIP = "ServiceVIPUnreachable"
API = "APIServerUnreachable"
ROUTER = "ManagementPortUnreachable"
LOCAL_POD = "LocalPodUnreachable"
SERVICE_ROUTE = "ServiceRouteMissing"
POD_VIP = "PodCannotReachVIP"
DNS = "ClusterDNSUnreachable"

# Labs that many faults need.
WITH_PEERS: dict[str, object] = {"nodes": 3, "tunnels": True}
IN_THE_GUEST: dict[str, object] = {"kernel_datapath": True}
WITH_CANARY: dict[str, object] = {"canary": True}


@dataclass(frozen=True)
class Fault:
    description: str
    # What the agent should name first, or None if it should stay quiet.
    reason: str | None
    # Breaks the node, and puts what heals it on the stack. Returns the pod concerned, if there is one.
    apply: Callable[[Node, ExitStack], Pod | None]
    # Options that the lab must have.
    needs: Mapping[str, object] = field(default_factory=dict)
    # Findings that the reason must explain, in a lab with no options but those needed.
    symptoms: tuple[str, ...] = ()
    # The common test, in which the reason is the only cause above `info` and then clears, does not suit it,
    # or another test covers that.
    has_own_test: bool = False

    def fits(self, options: Options) -> bool:
        """A fault that is tested on three nodes can be made on any number above one."""
        return all(
            options.nodes > 1 if name == "nodes" else getattr(options, name) == value
            for name, value in self.needs.items()
        )
