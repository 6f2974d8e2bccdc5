"""This node's end of the tunnels, in the kernel: the Geneve device, the firewall ahead of it, and IPsec."""

from nodeagent.checks.containers import IPSEC, container_state, current_home
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_ovn, require_ovs
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, failing, need, verdict
from nodeagent.model import topology
from nodeagent.model.facts import Drops, Kernel, PeerProbe, Switch
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed


def _need_tunnels(snapshot: Snapshot) -> tuple[Switch, Kernel]:
    require_ovs(snapshot)
    require_ovn(snapshot)
    switch, kernel = need(snapshot.facts.switch), need(snapshot.facts.kernel)
    if switch.geneve_port is None or not topology.has_overlay(kernel, switch):
        raise NotApplicable("this node has no tunnels")
    return switch, kernel


@check(Layer.OVN, Reason.TunnelDeviceDown)
def tunnel_device(snapshot: Snapshot) -> Outcome:
    """The kernel's Geneve device, which all tunnels share."""
    switch, kernel = _need_tunnels(snapshot)
    name, device = topology.tunnel_device_name(switch), kernel.tunnel_device
    if name not in kernel.links_sought:
        raise CannotLook(f"{name} has not been looked up yet")
    if device and device.up:
        return Outcome("ok", f"{name} is up")
    if device is None and not kernel.has_datapath:
        raise NotApplicable("OVS does not use the kernel's datapath")
    tunnels = current(snapshot.facts.tunnels)
    # OVS makes it a moment after the first tunnel's record.
    if tunnels and not (tunnels.are_all_silent or tunnels.untried_families):
        raise CannotLook(f"{name} is not up, but no ping through it has failed yet")
    summary = f"The Geneve device {name} {'is down' if device else 'does not exist'}, so no tunnel carries a packet."
    evidence: Evidence = {"link": name, "expected": "UP", "actual": "DOWN" if device else "none"}
    return failing(Observation(Reason.TunnelDeviceDown, "critical", summary, evidence))


@check(Layer.OVN, Reason.HostFirewallDropsTunnels)
def tunnel_firewall(snapshot: Snapshot) -> Outcome:
    """While no peer answers, the Geneve packets that reach the node against those that reach its Geneve device."""
    switch, kernel = _need_tunnels(snapshot)
    device = kernel.tunnel_device
    if device is None or not device.up:
        raise NotApplicable("there is no Geneve device to compare with")
    if snapshot.facts.tunnels.absent or not need(snapshot.facts.tunnels).are_all_silent:
        raise NotApplicable("it counts only while no peer answers")
    intake = need(snapshot.facts.tunnel_intake)
    if not intake.arrived:
        raise NotApplicable("no Geneve packets have been seen to arrive")
    if intake.delivered or 2 * intake.refused >= intake.arrived:
        return Outcome("ok", f"{intake.arrived} arrived, {intake.delivered} delivered, {intake.refused} refused later")
    links = listed(end.interface for end in kernel.tunnel_ends if end.interface)
    summary = (
        f"Geneve packets arrive on {links} and none reaches {device.name}, "
        f"so this host drops UDP {switch.geneve_port}, most likely in its firewall."
    )
    evidence: Evidence = {"arrived": intake.arrived, "delivered": 0, "port": switch.geneve_port or 0}
    return failing(Observation(Reason.HostFirewallDropsTunnels, "critical", summary, evidence))


@check(Layer.OVN, Reason.IPsecFailing)
def ipsec(snapshot: Snapshot) -> Outcome:
    """Where the tunnels are encrypted: packets dropped for want of a security association, and the IPsec pod."""
    switch, _ = _need_tunnels(snapshot)
    if not switch.has_ipsec:
        raise NotApplicable("the tunnels are not encrypted")
    tunnels = current(snapshot.facts.tunnels)
    # The kernel has no association with a node that is off either, and drops what is sent there.
    lost = [
        peer for peer in (tunnels.peers if tunnels else ()) if not peer.answers and peer.underlay and peer.underlay.ok
    ]
    is_cut_off = bool(lost and tunnels and tunnels.are_all_silent)
    pod = _ipsec_pod(snapshot, lost, is_cut_off)
    drops = current(snapshot.facts.drops) if pod else need(snapshot.facts.drops)
    missing = _missing_keys(drops, lost, is_cut_off) if drops else None
    total = sum(count.total for count in (drops.ipsec_in, drops.ipsec_out) if count) if drops else 0
    return verdict(f"{counted(total, 'packet')} dropped for want of a key since the boot", pod, missing)


def _severity(lost: list[PeerProbe], is_cut_off: bool) -> Severity:
    return "critical" if is_cut_off and len({peer.peer for peer in lost}) > 1 else "warning"


def _ipsec_pod(snapshot: Snapshot, lost: list[PeerProbe], is_cut_off: bool) -> Observation | None:
    home, state = current_home(snapshot, IPSEC), container_state(snapshot, IPSEC)
    if home is None or state is None or state.is_planned:
        return None
    harm = "No tunnel carries a packet." if is_cut_off else "No keys are set up for nodes that join or change."
    evidence: Evidence = {"state": state.name, "pod": home.pod.name}
    return Observation(
        Reason.IPsecFailing, _severity(lost, is_cut_off), f"{IPSEC.name} {state.words}. {harm}", evidence
    )


def _missing_keys(drops: Drops, lost: list[PeerProbe], is_cut_off: bool) -> Observation | None:
    received, sent = ((count.recent or 0) if count else 0 for count in (drops.ipsec_in, drops.ipsec_out))
    if not lost or not (received or sent):
        return None
    names = sorted({peer.peer for peer in lost})
    summary = f"The kernel lacks an IPsec security association, and drops the tunnels' packets with {listed(names)}."
    evidence: Evidence = {"peers": listed(names), "dropped_incoming": received, "dropped_outgoing": sent}
    severity = _severity(lost, is_cut_off)
    # Every node fails to agree on keys with one whose IPsec is down. A key that only the peer has was lost here.
    if not is_cut_off and not received:
        severity, summary = "info", f"{summary} The other tunnels work, so look at IPsec there first."
    about = Subject() if is_cut_off else Subject(peers=frozenset(names))
    return Observation(Reason.IPsecFailing, severity, summary, evidence, about=about)
