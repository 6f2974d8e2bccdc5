"""The Node object and its subnet."""

from nodeagent.checks.cluster_range import outside_the_cluster
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.last_known import need_node, verdict_against_node
from nodeagent.checks.layout import is_joining, require_ovn
from nodeagent.checks.outcomes import CannotLook, need, remembered
from nodeagent.model import annotations, topology
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration, listed


@check(Layer.NODE)
def api_access(snapshot: Snapshot) -> Outcome:
    """Which API address and which credentials the agent uses."""
    session = need(snapshot.facts.api_session)
    return Outcome("ok", f"reading {session.address} with {session.credentials}")


@check(
    Layer.NODE,
    Reason.NodeNotFound,
    Reason.NodeSubnetMissing,
    Reason.NodeSubnetInvalid,
    Reason.NodeRecreated,
    essential=True,
)
def node_subnet(snapshot: Snapshot) -> Outcome:
    """The Node and its subnet annotation."""
    lookup = snapshot.facts.node.value
    if lookup and lookup.node is None:
        return verdict_against_node(snapshot, "no Node", _not_found(snapshot))
    node = need_node(snapshot)
    recreated = remembered(snapshot, Reason.NodeRecreated)
    age = duration(max(snapshot.cluster_time - node.created_at, 0))
    if is_joining(snapshot):
        return verdict_against_node(snapshot, f"the Node is {age} old and is still being set up", recreated)
    require_ovn(snapshot)
    try:
        subnets = annotations.node_subnets(node)
    except ValueError as error:
        text = node.annotations.get(annotations.SUBNETS) or node.annotations.get(annotations.LEGACY_SUBNET, "")
        summary = f"The Node's {annotations.SUBNETS} annotation is malformed: {error}."
        invalid = Observation(Reason.NodeSubnetInvalid, "critical", summary, {"annotation": text})
        return verdict_against_node(snapshot, "malformed", invalid, recreated)
    if subnets:
        outside = (outside_the_cluster(snapshot, subnet) for subnet in subnets)
        return verdict_against_node(snapshot, listed(subnets), *outside, recreated)
    summary = f"The Node has no subnet in its {annotations.SUBNETS} annotation."
    missing = Observation(Reason.NodeSubnetMissing, "critical", summary, {"node_age": age})
    return verdict_against_node(snapshot, "no subnet", missing, recreated)


def _not_found(snapshot: Snapshot) -> Observation:
    name = snapshot.node_name
    if snapshot.name_origin == "hostname" and not _name_is_corroborated(snapshot):
        raise CannotLook(f"no Node is called {name}, which is only this host's name; give --node-name")
    return Observation(Reason.NodeNotFound, "critical", f"The API has no Node called {name}.", {"name": name})


def _name_is_corroborated(snapshot: Snapshot) -> bool:
    switch = snapshot.facts.switch.value
    port_id = topology.management_port_id(snapshot.node_name)
    in_ovs = switch is not None and any(interface.iface_id == port_id for interface in switch.interfaces)
    return in_ovs or snapshot.memory.node_uid is not None
