"""Advancing memory: noticing what changed since the last look."""

from msgspec.structs import replace

from nodeagent.checks.out_of_sync import still_given_up
from nodeagent.checks.outcomes import current
from nodeagent.diagnosis.history import forget_removed_canary, with_history
from nodeagent.model import annotations, topology
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, HistoryEntry, moment
from nodeagent.model.snapshot import Event, Memory, Snapshot
from nodeagent.model.text import listed, printable

# A few packets are lost whenever a port goes away under traffic.
LOST_UPCALLS_WARNING = 100


def notice_changes(snapshot: Snapshot) -> Memory:
    """Memory with this snapshot's facts taken in, and expired events dropped."""
    memory = snapshot.memory
    memory = replace(memory, events={name: e for name, e in memory.events.items() if snapshot.is_recent(e.time)})
    memory = replace(memory, given_up=still_given_up(snapshot))
    for notice in (_new_cluster, _rollback, _node_identity, _tracked_objects, _lost_upcalls, _restarts, _uplinks):
        memory = notice(memory, snapshot)
    return forget_removed_canary(memory, snapshot)


def _with_event(memory: Memory, reason: Reason, event: Event) -> Memory:
    return replace(memory, events={**memory.events, str(reason): event})


def _new_cluster(memory: Memory, snapshot: Snapshot) -> Memory:
    """A machine that joins another cluster keeps its state folder, whose revisions and UIDs then mean nothing."""
    service = current(snapshot.facts.api_service)
    if service is None or service.uid == memory.cluster_uid:
        return memory
    if memory.cluster_uid is None:
        return replace(memory, cluster_uid=service.uid)
    return Memory(standing=memory.standing, history=memory.history, restarts=memory.restarts, cluster_uid=service.uid)


def _rollback(memory: Memory, snapshot: Snapshot) -> Memory:
    """A restore lowers the cluster's revision; one that bumps the revision still brings back an older Node."""
    revision, lookup = current(snapshot.facts.api_revision), current(snapshot.facts.node)
    node = lookup.node if lookup else None
    node_revision = int(node.resource_version) if node and node.resource_version.isdecimal() else None
    readings = {"cluster": (memory.revision, revision), "Node": (memory.node_revision, node_revision)}
    for subject, (before, now) in readings.items():
        if before is not None and now is not None and now < before:
            summary = f"The API's state went back in time, as after an etcd restore: the {subject}'s revision fell."
            evidence: Evidence = {"revision_before": before, "revision_now": now}
            memory = _with_event(
                memory, Reason.ClusterStateRolledBack, Event(snapshot.time, "warning", summary, evidence)
            )
    return replace(memory, revision=revision or memory.revision, node_revision=node_revision or memory.node_revision)


def _node_identity(memory: Memory, snapshot: Snapshot) -> Memory:
    lookup = current(snapshot.facts.node)
    if lookup is None or lookup.node is None:
        return memory
    uid = lookup.node.uid
    subnets = tuple(map(str, annotations.usable_subnets(lookup.node))) or memory.node_subnets
    time = moment(snapshot.time)
    entries = []
    evidence: Evidence = {}
    if memory.node_uid and uid != memory.node_uid:
        summary = printable(f"The Node was re-created: its UID changed from {memory.node_uid} to {uid}.")
        entries.append(HistoryEntry(time, "node_uid", None, None, summary))
        evidence |= {"old_uid": memory.node_uid, "new_uid": uid}
    if memory.node_subnets and set(subnets) != set(memory.node_subnets):
        summary = f"The Node's subnet changed from {listed(memory.node_subnets)} to {listed(subnets)}."
        entries.append(HistoryEntry(time, "node_subnet", None, None, summary))
        evidence |= {"old_subnet": listed(memory.node_subnets), "new_subnet": listed(subnets)}
    if entries:
        # The new subnet usually comes a moment after the new UID.
        earlier = memory.events.get(Reason.NodeRecreated)
        evidence = (earlier.evidence if earlier else {}) | evidence
        event = Event(snapshot.time, "info", " ".join(entry.summary for entry in entries), evidence)
        memory = with_history(_with_event(memory, Reason.NodeRecreated, event), entries)
    return replace(memory, node_uid=uid, node_subnets=subnets)


def _tracked_objects(memory: Memory, snapshot: Snapshot) -> Memory:
    uids, deleted = dict(memory.object_uids), set(memory.deleted_objects)
    for item in current(snapshot.facts.tracked_objects) or ():
        key = f"{item.kind} {item.namespace}/{item.name}"
        before = uids.get(key)
        evidence: Evidence = {"kind": item.kind, "namespace": item.namespace, "name": item.name}
        if item.uid:
            uids[key] = item.uid
            deleted.discard(key)
        if before and item.uid and item.uid != before:
            summary = f"The {key} was deleted and re-created. This node's network is not at fault."
            event = Event(snapshot.time, "warning", summary, evidence | {"old_uid": before, "new_uid": item.uid})
            memory = _with_event(memory, Reason.EndpointsRecreated, event)
        elif before and not item.uid and key not in deleted:
            deleted.add(key)
            # Only context until it comes back: upgrades retire these objects for good.
            if Reason.EndpointsRecreated not in memory.events:
                event = Event(snapshot.time, "info", f"The {key} was deleted.", evidence)
                memory = _with_event(memory, Reason.EndpointsRecreated, event)
    return replace(memory, object_uids=uids, deleted_objects=tuple(sorted(deleted)))


def _lost_upcalls(memory: Memory, snapshot: Snapshot) -> Memory:
    daemon = current(snapshot.facts.vswitchd)
    if daemon is None or daemon.state == "frozen":
        return memory
    total = daemon.lost_upcalls
    if total is None:  # it is dead, or has just come back. The kernel counts each miss meanwhile as lost
        return replace(memory, lost_upcalls=None)
    lost = total - memory.lost_upcalls if memory.lost_upcalls is not None else 0
    if lost >= LOST_UPCALLS_WARNING:
        summary = f"The datapath lost {lost} packets on their way to ovs-vswitchd between two readings."
        event = Event(snapshot.time, "warning", summary, {"lost": lost, "total": total})
        memory = _with_event(memory, Reason.OVSUpcallsLost, event)
    return replace(memory, lost_upcalls=total)


def _restarts(memory: Memory, snapshot: Snapshot) -> Memory:
    table = current(snapshot.facts.processes)
    pids, restarts = dict(memory.process_ids), dict(memory.restarts)
    for process in table.running if table else ():
        if pids.get(process.name, process.pid) != process.pid:
            restarts[process.name] = restarts.get(process.name, 0) + 1
        pids[process.name] = process.pid
    return replace(memory, process_ids=pids, restarts=restarts)


def _uplinks(memory: Memory, snapshot: Snapshot) -> Memory:
    """Once an uplink is detached, nothing on the node says which it was."""
    kernel, switch = current(snapshot.facts.kernel), current(snapshot.facts.switch)
    if kernel is None or kernel.gateway_bridge is None or switch is None:
        return memory
    names = tuple(port.name for port in topology.uplinks(switch, kernel.gateway_bridge.name))
    return replace(memory, uplinks=names or memory.uplinks)
