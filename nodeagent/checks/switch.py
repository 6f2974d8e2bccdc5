"""What the Open_vSwitch database says of this node's identity and ports."""

from collections import defaultdict
from functools import lru_cache

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.last_known import need_node, verdict_against_node
from nodeagent.checks.layout import require_ovn, require_ovs
from nodeagent.checks.outcomes import NotApplicable, failing, need
from nodeagent.checks.subjects import about_ports
from nodeagent.model import annotations
from nodeagent.model.facts import INTEGRATION_BRIDGE, Switch
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed


@check(Layer.OVN, Reason.ChassisIDMismatch)
def chassis_id(snapshot: Snapshot) -> Outcome:
    """The `system-id` in OVS, against the Node's annotation."""
    require_ovs(snapshot)
    require_ovn(snapshot)
    actual = need(snapshot.facts.switch).system_id or "none"
    expected = annotations.chassis_id(need_node(snapshot))
    if expected is None:
        raise NotApplicable("the Node has no chassis id annotation")
    if actual == expected:
        return verdict_against_node(snapshot, actual)
    summary = f"Open vSwitch's system-id is {actual}, but the Node's chassis id is {expected}."
    mismatch = Observation(Reason.ChassisIDMismatch, "critical", summary, {"expected": expected, "actual": actual})
    return verdict_against_node(snapshot, actual, mismatch)


@check(Layer.OVN, Reason.DuplicateInterfaceID)
def interface_ids(snapshot: Snapshot) -> Outcome:
    """The `iface-id` of each OVS port."""
    require_ovs(snapshot)
    return _interface_ids(need(snapshot.facts.switch))


@lru_cache(maxsize=1)  # so that an idle node's cost does not grow with its ports
def _interface_ids(switch: Switch) -> Outcome:
    holders = defaultdict(list)
    for interface in switch.interfaces:
        # ovn-controller ignores a port whose device has gone, and ovnkube sweeps it up.
        if interface.iface_id and interface.bridge == INTEGRATION_BRIDGE and not interface.error:
            holders[interface.iface_id].append(interface.name)
    shared = sorted(iface_id for iface_id, names in holders.items() if len(names) > 1)
    if not shared:
        return Outcome("ok", f"{counted(len(holders), 'logical port')}, each on one interface")
    names = listed(sorted(holders[shared[0]]))
    summary = f"Logical port {shared[0]} is claimed by more than one OVS interface: {names}."
    evidence: Evidence = {"iface_id": shared[0], "interfaces": names, "count": len(shared)}
    return failing(Observation(Reason.DuplicateInterfaceID, "warning", summary, evidence, about=about_ports(shared)))
