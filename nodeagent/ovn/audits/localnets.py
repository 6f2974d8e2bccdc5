"""A localnet network that has pods here, against the bridge mappings."""

from nodeagent.model import annotations
from nodeagent.model.facts.audits import Difference
from nodeagent.model.facts.fact import current
from nodeagent.model.reasons import Reason
from nodeagent.model.text import CLIPPED, listed
from nodeagent.ovn import names
from nodeagent.ovn.audits.frame import Compared, Given, Reading, Untried, audit, held, holder, needed, select
from nodeagent.ovn.audits.primary_rows import Port
from nodeagent.ovn.audits.rows import SwitchWithPorts
from nodeagent.ovn.rows import Row, key
from nodeagent.ovn.switch import bridge_mappings
from nodeagent.ovn.tables import Chassis
from nodeagent.ovn.views import named


class _Chassis(Row, frozen=True):
    table = Chassis.table
    name: str = ""
    bridge_mappings: str | None = key("other_config", "ovn-bridge-mappings")


@audit(
    north=(SwitchWithPorts, Port),
    south=(_Chassis,),
    facts=("switch", "node"),
    on=lambda each: each.topology == "localnet",
)
def localnets(given: Given) -> Reading[Compared]:
    switch = yield from holder(SwitchWithPorts, given.names.localnet_switch, given.network)
    ports = yield from held(Port, switch.ports if switch else ())
    physical = next((port.physical_network for port in ports.values() if port.type == "localnet"), None)
    if physical is None:
        raise Untried("it has no localnet port")
    # Every node has the network, and only those that are meant to run its pods need the mapping.
    pods = {uuid: pod for uuid, port in ports.items() if not port.type and (pod := names.pod_of_port(port.name))}
    if not pods:
        return Compared()
    ovs = current(given.facts.switch)
    pairs = ovs.bridge_mappings if ovs else (yield from _mappings_of_chassis(given))
    if pairs is None:
        raise Untried("the bridge mappings are not known, or too long to read")
    mappings = dict(pairs)
    bridge = mappings.get(physical)
    if bridge and (ovs is None or bridge in ovs.bridges):
        return Compared(1)
    difference = Difference(
        Reason.LocalnetMappingMissing,
        f"Physical network {physical}",
        f"is mapped to {f'{bridge}, which does not exist' if bridge else 'no bridge'}, so its pods here are cut off",
        f"{physical}:BRIDGE in ovn-bridge-mappings, for a bridge that exists",
        listed((f"{name}:{each}" for name, each in mappings.items()), 8) or "none",
        pods=tuple(sorted(set(pods.values()))),
        evidence={"physical_network": physical},
        rows=(next(uuid for uuid, port in ports.items() if port.type == "localnet"),),
    )
    return Compared(1, [difference])


def _mappings_of_chassis(given: Given) -> Reading[tuple[tuple[str, str], ...] | None]:
    """ovn-controller copies them there, which is how a must-gather has them."""
    node = needed(given.facts.node, "the Node").node
    found = yield from select(_Chassis, *named([(annotations.chassis_id(node) if node else None) or ""]))
    text = next((chassis.bridge_mappings for chassis in found.values()), None)
    return None if text is None or text.endswith(CLIPPED) else bridge_mappings(text)
