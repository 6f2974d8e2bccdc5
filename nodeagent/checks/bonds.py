"""Bonds that still work, with a member lost."""

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.outcomes import NotApplicable, current, need, verdict
from nodeagent.model import topology
from nodeagent.model.facts import Bond
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed


@check(Layer.GATEWAY, Reason.UplinkDegraded)
def uplink_bond(snapshot: Snapshot) -> Outcome:
    """The members of a bond beneath the uplink or the tunnels."""
    bonds = _of_ovs(snapshot) or need(snapshot.facts.bonds)
    if not bonds:
        raise NotApplicable("the uplink is no bond")
    detail = "; ".join(f"{bond.name} has {listed(bond.up) or 'no member'} up" for bond in bonds)
    return verdict(detail, *(_degraded(bond) for bond in bonds if bond.up and bond.down))


def _of_ovs(snapshot: Snapshot) -> tuple[Bond, ...]:
    """With balance-slb the members are ports of a bridge of their own. Other bridges' ports need be no bond."""
    kernel, switch = current(snapshot.facts.kernel), current(snapshot.facts.switch)
    if not (kernel and kernel.gateway_bridge and switch) or len(kernel.uplinks) < 2:
        return ()
    behind = topology.uplink_bridge(switch, kernel.gateway_bridge.name)
    up = tuple(link.name for link in kernel.uplinks if link.up and link.carrier)
    down = tuple(link.name for link in kernel.uplinks if link.name not in up)
    return (Bond(f"the bond in {behind}", up, down),) if behind != kernel.gateway_bridge.name else ()


def _degraded(bond: Bond) -> Observation:
    summary = f"{listed(bond.down)} of {bond.name} lost the link. Traffic still passes, by {listed(bond.up)}."
    evidence: Evidence = {"member": bond.down[0], "working": listed(bond.up)}
    return Observation(Reason.UplinkDegraded, "warning", summary, evidence)
