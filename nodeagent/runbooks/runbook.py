"""The form of a runbook."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

from nodeagent.model.report import Scope

Platform = Literal["openshift", "upstream"]

RESTART_OVNKUBE = "{kubectl} -n {ovn_namespace} delete pod -l app={ovnkube_app} --field-selector spec.nodeName={node}"
RESTART_CONTROLLER = RESTART_OVNKUBE.replace("ovnkube_app", "controller_app")


class Step(NamedTuple):
    text: str
    # Placeholders: {node}, those of steps.py, and any key of the finding's evidence. Never put one in quotes.
    # Name a program plainly: programs.py adds the way into its container.
    command: str | None = None
    where: Literal["node", "cluster"] = "node"
    disruptive: bool = False
    only: Platform | None = None
    needs: str | None = None  # a report has the step only where the evidence has this key
    without_api: str | None = None  # the command for the node, in a report of one that has lost the API


class Place(Enum):
    """Where on the paths of a report a fault stops traffic."""

    HOST = auto()
    HOST_ROUTES = auto()  # those to services and the API, which traffic to pods does not take
    MANAGEMENT_PORT = auto()
    BRIDGE = auto()  # the gateway bridge and its uplink
    OVN = auto()
    NETWORK = auto()  # the machine network, between this node and the others
    TUNNEL = auto()
    VIP = auto()
    VIP_FROM_PODS = auto()
    DNS = auto()
    OUTSIDE = auto()
    API_SERVER = auto()
    POD = auto()


@dataclass(frozen=True)
class Runbook:
    meaning: str
    impact: str
    confirm: tuple[Step, ...]  # harmless
    remedy: tuple[Step, ...]
    scope: Scope = "node"
    hop: Place | None = field(kw_only=True)  # None: it stops no traffic on the paths


def on_cluster(text: str, command: str, *, disruptive: bool = False, only: Platform | None = None) -> Step:
    return Step(text, command, "cluster", disruptive, only)


def restart_ovnkube(text: str) -> Step:
    return on_cluster(text, RESTART_OVNKUBE, disruptive=True)


def restart_controller(text: str) -> Step:
    """ovn-controller shares ovnkube's pod, except on MicroShift."""
    return on_cluster(text, RESTART_CONTROLLER, disruptive=True)


def restart_ovs(text: str) -> tuple[Step, Step]:
    delete_pod = "{kubectl} -n {ovn_namespace} delete pod -l app=ovs-node --field-selector spec.nodeName={node}"
    return (
        Step(text, "systemctl restart openvswitch", disruptive=True, only="openshift"),
        on_cluster(text, delete_pod, disruptive=True, only="upstream"),
    )


def trace_packet(text: str, source: str, *, udp: bool = False) -> Step:
    """On the node it goes by the agent's port, since the DaemonSet puts no `nodeagent` command there."""
    by_curl = f"curl -gsSG localhost:9068/trace -d source={source} -d dest={{target}}" + " -d protocol=udp" * udp
    command = f"nodeagent trace --node {{node}} {source} {{target}}" + " --udp" * udp
    return Step(text, command, "cluster", without_api=by_curl)


def list_ovnkube_pods(text: str) -> Step:
    return on_cluster(text, "{kubectl} -n {ovn_namespace} get pods -o wide --field-selector spec.nodeName={node}")
