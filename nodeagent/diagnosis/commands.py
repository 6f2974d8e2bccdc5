"""What the commands of the next steps need to know about this node."""

import re

from nodeagent.checks.containers import CONTROLLER, OVNKUBE, home_of
from nodeagent.checks.layout import known_node
from nodeagent.checks.old_addresses import old_router
from nodeagent.model import annotations
from nodeagent.model.facts.ovnkube import OVNKUBE_MASTER_APP
from nodeagent.model.readers import USUAL_NAMESPACE
from nodeagent.model.snapshot import Snapshot
from nodeagent.ovn.names import network_number


def command_values(snapshot: Snapshot) -> dict[str, str]:
    values = {"node": snapshot.node_name, "old_router": str(old_router(snapshot) or "")}
    if values["old_router"] and snapshot.facts.node.problem:
        # The Node may be the one that is out of date, and this the router of every healthy pod.
        values |= {"old_router": "", "subnet_in_doubt": "yes"}
    if values["old_router"] and _has_user_defined_networks(snapshot):
        values["has_user_defined_networks"] = "yes"
    if snapshot.facts.api_session.problem:
        values["has_lost_api"] = "yes"  # so its agent cannot check a workstation's token
    if (canary := snapshot.facts.canary_pod.value) and canary.namespace != USUAL_NAMESPACE:
        values["agents_namespace"] = canary.namespace
    node = known_node(snapshot)
    if node and node.labels.get("node.kubernetes.io/instance-type") == "rhde":  # MicroShift
        values["ovnkube_app"] = OVNKUBE_MASTER_APP
    for key, program in (("ovnkube_app", OVNKUBE), ("controller_app", CONTROLLER)):
        if home := home_of(snapshot, program):
            values[key] = home.pod.app
    return values


def _has_user_defined_networks(snapshot: Snapshot) -> bool:
    """A primary one has a management port of its own, and one of layer 3 a subnet on the Node."""
    switch, node = snapshot.facts.switch.value, known_node(snapshot)
    if any(network_number(port.name) for port in (switch.interfaces if switch else ())):
        return True
    return node is not None and len(re.findall(r'"\s*:', node.annotations.get(annotations.SUBNETS, ""))) > 1
