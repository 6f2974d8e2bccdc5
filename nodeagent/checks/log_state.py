"""Whether what a log line reported is still so, where the node can be asked."""

from typing import Final, Literal

from nodeagent.checks.outcomes import current
from nodeagent.model import topology
from nodeagent.model.facts import MANAGEMENT_PORT, Log, LogEvent, Switch
from nodeagent.model.snapshot import Snapshot
from nodeagent.ovn.names import LOCAL_GATEWAY_PORT, Names

STANDING: Final = "standing"
REPAIRED: Final = "repaired"
UNRELATED: Final = "unrelated"  # about something that this node's network does not need
State = Literal["standing", "repaired", "unrelated"]


def state_behind(snapshot: Snapshot, event: LogEvent) -> State | None:
    """None where only the log can tell."""
    facts = snapshot.facts
    switch = current(facts.switch)
    match event.kind:
        case "southbound-lost" | "southbound-certificate":
            controller = current(facts.ovn_controller)
            return _repaired_if(controller.southbound_connected if controller else None)
        case "database-lost":
            database = current(facts.ovsdb_server)
            return REPAIRED if database and database.state == "answering" else None
        case "mapping-missing" if not event.subject.endswith(f"_{snapshot.node_name}"):
            return UNRELATED
        case "mapping-missing" | "mapped-bridge-missing" if switch:
            return _repaired_if(switch.physical_bridge in switch.bridges)
        case "interface-id-shared" if switch:
            ids = [port.iface_id for port in switch.interfaces if f"[{port.name}]" in event.subject and not port.error]
            return _repaired_if(len(set(ids)) == len(ids))
        case "tunnel-failed" | "tunnel-duplicate" if switch:
            return _repaired_if(not any(port.name == event.subject and port.error for port in switch.interfaces))
        case "tunnel-peer-unknown" if switch and event.fields.get("receiver") in switch.encap_ips:
            has_tunnel = any(port.remote_ip == event.subject and not port.error for port in switch.interfaces)
            return REPAIRED if has_tunnel else None  # or else the sender may have stopped
        case "node-port-failed" | "other-port-failed" | "port-deleted" if switch:
            if event.subject not in _needed_ports(snapshot, switch):
                return UNRELATED
            return _repaired_if(any(port.name == event.subject and not port.error for port in switch.interfaces))
    return None


def quiet_for(snapshot: Snapshot, log: Log, event: LogEvent) -> float:
    """For how long the log is known to have gone on without it."""
    return log.ends_at - event.last_seen if log.ends_at else snapshot.age(event.last_seen)


def _needed_ports(snapshot: Snapshot, switch: Switch) -> set[str]:
    """Not the ports of user-defined networks, which come and go with those."""
    bridge = switch.physical_bridge or topology.USUAL_GATEWAY_BRIDGES[0]
    return {
        MANAGEMENT_PORT,
        *Names(snapshot.node_name).patch_ports(bridge),
        *snapshot.memory.uplinks,
        *(port.name for port in switch.interfaces if port.name == LOCAL_GATEWAY_PORT),
    }


def _repaired_if(healthy: bool | None) -> State | None:
    return None if healthy is None else REPAIRED if healthy else STANDING
