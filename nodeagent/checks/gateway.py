"""The gateway bridge, its uplink and its masquerade address."""

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.last_known import need_node, verdict_against_node
from nodeagent.checks.layout import (
    has_no_uplink_by_design,
    holds_masquerade_address,
    host_leaves_by_bridge,
    known_node,
    left_out,
    require_host_networking,
    require_ovn,
    require_ovs,
)
from nodeagent.checks.node_address import DAD_FAILED, has_failed_dad
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, failing, need, verdict
from nodeagent.checks.subjects import about_families
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import Network, interface_address
from nodeagent.model.facts import Interface, Kernel, Link, Switch
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed

# A route by the dummy next hop, or one to OVN's own masquerade address.
_SIGNS_OF_USE = {net: {str(net[4]), f"{net[1]}/{net.max_prefixlen}"} for net in topology.USUAL_MASQUERADE_SUBNETS}


@check(Layer.GATEWAY, Reason.GatewayBridgeMissing, Reason.GatewayBridgeDown, Reason.OVNBridgeMappingMissing)
def gateway_bridge(snapshot: Snapshot) -> Outcome:
    """The gateway bridge (`br-ex` or `breth0`), and OVN's mapping to it."""
    require_ovs(snapshot)
    require_ovn(snapshot)
    kernel, switch = need(snapshot.facts.kernel), current(snapshot.facts.switch)
    name = topology.gateway_bridge_name(known_node(snapshot), snapshot.facts.switch.value)
    bridge = kernel.gateway_bridge
    if name and name not in kernel.links_sought:
        raise CannotLook(f"{name} has not been looked up yet")
    if name and (bridge is None or (switch and name not in switch.bridges)):
        summary = f"The gateway bridge {name} does not exist."
        return failing(Observation(Reason.GatewayBridgeMissing, "critical", summary, {"bridge": name}))
    if bridge is None:
        raise NotApplicable("nothing says that this node has a gateway bridge")
    gateway = kernel.gateway_interface or bridge
    if not gateway.up:
        summary = f"The gateway {'bridge' if gateway is bridge else 'interface'} {gateway.name} is down."
        return failing(Observation(Reason.GatewayBridgeDown, "critical", summary, {"bridge": gateway.name}))
    # The Node names its bridge only once ovnkube-node has mapped it. OVN logs the loss as harmless.
    if name and switch and switch.physical_bridge is None:
        summary = f"OVN's network physnet is mapped to no bridge, so OVN is cut off from {name}."
        evidence: Evidence = {"expected": f"physnet:{name}", "actual": "none"}
        return failing(Observation(Reason.OVNBridgeMappingMissing, _by_api_traffic(snapshot), summary, evidence))
    return Outcome("ok", f"{gateway.name} is up, {listed(gateway.addresses)}{left_out(kernel, gateway)}")


def _need_bridge(snapshot: Snapshot) -> Link:
    require_ovs(snapshot)
    require_ovn(snapshot)
    bridge = need(snapshot.facts.kernel).gateway_bridge
    if bridge is None:
        raise NotApplicable("there is no gateway bridge")
    return bridge


def _need_gateway_link(snapshot: Snapshot) -> Link:
    bridge = _need_bridge(snapshot)
    return need(snapshot.facts.kernel).gateway_interface or bridge


def _by_api_traffic(snapshot: Snapshot) -> Severity:
    paths = current(snapshot.facts.api_paths)
    probes = (*paths.vips, paths.direct) if paths else ()
    return "critical" if any(probe and not probe.ok for probe in probes) else "warning"


@check(Layer.GATEWAY, Reason.UplinkDetached, Reason.UplinkDown, Reason.UplinkHoldsAddress)
def uplink(snapshot: Snapshot) -> Outcome:
    """The gateway bridge's physical port."""
    bridge, switch = _need_bridge(snapshot), need(snapshot.facts.switch)
    kernel, ports = need(snapshot.facts.kernel), topology.uplinks(switch, bridge.name)
    if not ports and bridge.name not in dict(switch.named_uplinks):
        _require_need_of_uplink(snapshot, bridge)
    if all(port.error for port in ports):
        return failing(_detached(snapshot, switch, bridge, ports))
    if (
        kernel.gateway_interface
        and len(topology.physical_ports(switch, bridge.name)) == 1
        and _is_direct(switch, bridge)
    ):
        summary = (
            f"The gateway bridge {bridge.name} has only {ports[0].name}, "
            f"but needs both an uplink and the representor of {kernel.gateway_interface.name}."
        )
        return failing(Observation(Reason.UplinkDetached, "critical", summary, {"bridge": bridge.name}))
    links = kernel.uplinks
    if links and not any(link.up and link.carrier for link in links):
        state = "has no carrier" if links[0].up else "is down"
        summary = f"{links[0].name}, the uplink of {bridge.name}, {state}."
        return failing(Observation(Reason.UplinkDown, "critical", summary, {"uplink": links[0].name}))
    misplaced = (_misplaced_address(snapshot, link, kernel.gateway_interface or bridge) for link in links)
    return verdict(f"{listed(port.name for port in ports)} in {ports[0].bridge}", *misplaced)


def _require_need_of_uplink(snapshot: Snapshot, bridge: Link) -> None:
    if has_no_uplink_by_design(snapshot):
        raise NotApplicable(f"{bridge.name} needs none: the host routes this node's traffic")
    paths = current(snapshot.facts.api_paths)
    works_without = paths and all(probe.ok for probe in paths.vips) and not host_leaves_by_bridge(snapshot)
    if works_without and holds_masquerade_address(bridge) and not known_node(snapshot) and not snapshot.memory.uplinks:
        raise CannotLook(f"{bridge.name} has no uplink, and only the Node can tell whether it needs one")


def _is_direct(switch: Switch, bridge: Link) -> bool:
    return topology.uplink_bridge(switch, bridge.name) == bridge.name


def _detached(snapshot: Snapshot, switch: Switch, bridge: Link, ports: tuple[Interface, ...]) -> Observation:
    behind, named = topology.uplink_bridge(switch, bridge.name), dict(switch.named_uplinks).get(bridge.name)
    evidence: Evidence = {"bridge": behind}
    names = [port.name for port in ports] or snapshot.memory.uplinks
    # The remedy adds this port to that bridge. It would break up a bond, or take a port from another bridge.
    is_elsewhere = any(port.name in names and port.bridge != behind for port in switch.interfaces)
    if len(names) == 1 and not is_elsewhere:
        evidence["uplink"] = names[0]
    if behind != bridge.name:
        what = f"{behind}, the bridge that {bridge.name} is patched to,"
    else:
        what = f"The gateway bridge {bridge.name}"
        if named:
            evidence["expected"] = named
    why = f": {ports[0].error}" if ports else ""
    summary = f"{what} has no uplink, so nothing leaves this node through it{why}."
    return Observation(Reason.UplinkDetached, "critical", summary, evidence)


def _misplaced_address(snapshot: Snapshot, link: Link, bridge: Link) -> Observation | None:
    on_bridge = [ip for ip in map(interface_address, bridge.addresses) if not topology.is_masquerade(ip.ip)]
    for ip in map(interface_address, link.addresses):
        # An IPv6 address that the uplink gave itself from a router advertisement is common, and harmless.
        competes = any(ip.ip == own.ip or (ip.version == 4 and ip.ip in own.network) for own in on_bridge)
        if competes or not on_bridge:
            summary = f"The uplink {link.name} holds {ip}, which belongs on {bridge.name}."
            evidence: Evidence = {"uplink": link.name, "bridge": bridge.name, "address": str(ip)}
            return Observation(Reason.UplinkHoldsAddress, _by_api_traffic(snapshot), summary, evidence)
    return None


@check(Layer.GATEWAY, Reason.GatewayMACMismatch)
def gateway_mac(snapshot: Snapshot) -> Outcome:
    """The gateway bridge's MAC address, against the Node's annotation."""
    bridge, link = _need_bridge(snapshot), _need_gateway_link(snapshot)
    require_host_networking(snapshot)
    gateway = annotations.gateway(need_node(snapshot))
    if gateway is None or not gateway.mac_address or gateway.bridge != bridge.name:
        raise NotApplicable(f"the Node records no MAC for {bridge.name}")
    expected = gateway.mac_address.lower()
    if link.mac == expected:
        return verdict_against_node(snapshot, link.mac)
    summary = f"{link.name} has MAC {link.mac}, but OVN's gateway was set up for {expected}."
    evidence: Evidence = {"expected": expected, "actual": link.mac, "bridge": link.name}
    mismatch = Observation(Reason.GatewayMACMismatch, _by_api_traffic(snapshot), summary, evidence)
    return verdict_against_node(snapshot, link.mac, mismatch)


@check(Layer.GATEWAY, Reason.MasqueradeAddressMissing)
def masquerade_address(snapshot: Snapshot) -> Outcome:
    """The gateway bridge's masquerade address."""
    bridge = _need_gateway_link(snapshot)
    require_host_networking(snapshot)
    expected = [subnet[2] for subnet in _masquerade_subnets(snapshot, need(snapshot.facts.kernel), bridge)]
    if not expected:
        raise NotApplicable("this layout has none")
    held = [interface_address(text).ip for text in bridge.addresses]
    # While the range is being changed there are two candidates, and either will do.
    served_families = {ip.version for ip in expected if ip in held}
    missing = [ip for ip in expected if ip.version not in served_families]
    if not missing:
        return Outcome("ok", listed(ip for ip in expected if ip in held))
    summary = f"{bridge.name} lacks the masquerade address {missing[0]}, the source of the host's service traffic."
    if has_failed_dad(bridge, missing[0]):
        summary = f"The masquerade address {missing[0]} on {bridge.name} {DAD_FAILED}."
    evidence: Evidence = {
        "expected": str(missing[0]),
        "actual": listed(bridge.addresses) or "none",
        "bridge": bridge.name,
    }
    severity, about = _by_api_traffic(snapshot), about_families(*(ip.version for ip in missing))
    return failing(Observation(Reason.MasqueradeAddressMissing, severity, summary, evidence, about=about))


def _masquerade_subnets(snapshot: Snapshot, kernel: Kernel, bridge: Link) -> list[Network]:
    """Those that the Node names, and those that the bridge's routes point into."""
    node, routes = known_node(snapshot), topology.main_routes(kernel, bridge.name)
    families = {subnet.version for subnet in annotations.usable_subnets(node)} if node else set()
    annotated = [net for net in annotations.masquerade_subnets(node) if net.version in families] if node else []
    pointed_at = {route.gateway or route.destination for route in routes}
    in_use = [net for net, signs in _SIGNS_OF_USE.items() if not signs.isdisjoint(pointed_at)]
    return list(dict.fromkeys(annotated + in_use))
