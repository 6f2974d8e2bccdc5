"""What the commands of the next steps need to know about this node."""

from nodeagent.checks.containers import CONTROLLER, OVNKUBE, home_of
from nodeagent.checks.layout import known_node
from nodeagent.checks.old_addresses import old_router
from nodeagent.model.facts.ovnkube import OVNKUBE_MASTER_APP
from nodeagent.model.snapshot import Snapshot


def command_values(snapshot: Snapshot) -> dict[str, str]:
    values = {"node": snapshot.node_name, "old_router": str(old_router(snapshot) or "")}
    if values["old_router"] and snapshot.facts.node.problem:
        # The Node may be the one that is out of date, and this the router of every healthy pod.
        values |= {"old_router": "", "subnet_in_doubt": "yes"}
    node = known_node(snapshot)
    if node and node.labels.get("node.kubernetes.io/instance-type") == "rhde":  # MicroShift
        values["ovnkube_app"] = OVNKUBE_MASTER_APP
    for key, program in (("ovnkube_app", OVNKUBE), ("controller_app", CONTROLLER)):
        if home := home_of(snapshot, program):
            values[key] = home.pod.app
    return values
