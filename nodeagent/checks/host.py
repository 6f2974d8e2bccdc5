"""Settings of the host that OVN-Kubernetes depends on."""

from functools import lru_cache

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import is_local_gateway
from nodeagent.checks.management_port import need_management_port
from nodeagent.checks.outcomes import CannotLook, NotApplicable, failing, need, why_not
from nodeagent.checks.subjects import about_families
from nodeagent.model import topology
from nodeagent.model.addresses import interface_address
from nodeagent.model.facts import MANAGEMENT_PORT, SERVICE_TABLE, Kernel, Link, Switch
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot

STRICT = 1


def _families(link: Link) -> set[int]:
    return {interface_address(text).version for text in link.addresses}


@check(Layer.HOST, Reason.MTUTooLarge)
def mtu(snapshot: Snapshot) -> Outcome:
    """The MTU of `ovn-k8s-mp0`, against the links that carry pods' traffic to other nodes."""
    port, kernel = need_management_port(snapshot), need(snapshot.facts.kernel)
    # During an MTU migration the routes hold traffic below the port's own figure.
    route_limits = [route.mtu for route in topology.main_routes(kernel, MANAGEMENT_PORT) if route.mtu]
    in_effect = min([port.mtu, *route_limits])
    # A single node, or a cluster with no overlay, may use the whole MTU.
    switch = snapshot.facts.switch.value
    is_tunnelled = (switch is None or _has_tunnels(switch)) and topology.has_overlay(kernel, switch)
    if switch and is_tunnelled and switch.encap_ips and not kernel.tunnel_ends:
        raise CannotLook("the links with the tunnel addresses have not been looked up yet")
    widths = _carrying_links(kernel, is_tunnelled)
    if not widths:
        raise NotApplicable("there is no gateway bridge to compare with")
    name, width = min(widths.items(), key=lambda item: item[1])
    most = width - (topology.geneve_overhead(port) if is_tunnelled else 0)
    if in_effect <= most:
        return Outcome("ok", f"{in_effect} on {MANAGEMENT_PORT}, {width} on {name}")
    if switch is None and in_effect <= width:
        raise CannotLook(f"{in_effect} fits {name} only if this node has no tunnels: {why_not(snapshot.facts.switch)}")
    summary = f"{MANAGEMENT_PORT} has MTU {in_effect}, but {name} (MTU {width}) has room for only {most}."
    evidence: Evidence = {"expected": f"{most} at most", "actual": in_effect, "link": name}
    return failing(Observation(Reason.MTUTooLarge, "warning", summary, evidence))


def _carrying_links(kernel: Kernel, is_tunnelled: bool) -> dict[str, int]:
    """Each one's MTU. Tunnels leave by the link with their address, which need not be the gateway's."""
    gateway = topology.gateway_link(kernel) if kernel.gateway_bridge else None
    widths = {end.interface: end.mtu for end in kernel.tunnel_ends if is_tunnelled and end.interface and end.mtu}
    if gateway and (not widths or gateway.name in widths):
        widths |= {link.name: link.mtu for link in (gateway, *kernel.uplinks)}
    return widths


@lru_cache(maxsize=1)
def _has_tunnels(switch: Switch) -> bool:
    return any(interface.type == "geneve" for interface in switch.interfaces)


@check(Layer.HOST, Reason.ForwardingDisabled)
def forwarding(snapshot: Snapshot) -> Outcome:
    """The sysctls that let the host forward packets from `ovn-k8s-mp0`.

    Goes by mp0's own setting: a global ip_forward of 0 is healthy on current releases.
    """
    families, sysctls = _families(need_management_port(snapshot)), need(snapshot.facts.sysctls)
    host_routes_for_pods = is_local_gateway(snapshot)
    if 4 in families and sysctls.ipv4_forwarding is False:
        setting = f"net.ipv4.conf.{MANAGEMENT_PORT}.forwarding"
    elif 6 in families and sysctls.ipv6_forwarding is False and host_routes_for_pods:
        setting = "net.ipv6.conf.all.forwarding"
    elif sysctls.ipv4_forwarding is None:
        raise CannotLook(f"the settings of {MANAGEMENT_PORT} are not in /proc/sys")
    else:
        return Outcome("ok", f"on where {MANAGEMENT_PORT} needs it")
    severity: Severity = "critical" if host_routes_for_pods else "warning"
    summary = f"The host does not forward packets from {MANAGEMENT_PORT}: {setting} is 0."
    evidence: Evidence = {"expected": 1, "actual": 0, "setting": setting}
    switches = {4: sysctls.ipv4_forwarding, 6: sysctls.ipv6_forwarding}
    about = about_families(*(version for version in families if switches[version] is False))
    return failing(Observation(Reason.ForwardingDisabled, severity, summary, evidence, about=about))


@check(Layer.HOST, Reason.ReversePathFilterStrict)
def reverse_path_filter(snapshot: Snapshot) -> Outcome:
    """The `rp_filter` sysctl of `ovn-k8s-mp0`."""
    port, kernel = need_management_port(snapshot), need(snapshot.facts.kernel)
    # Releases that loosen the filter are those with table 7 and a masquerade address on the bridge.
    gateway = topology.gateway_link(kernel) if kernel.gateway_bridge else None
    bridge_addresses = map(interface_address, gateway.addresses if gateway else ())
    loosens_it = any(ip.is_link_local for ip in bridge_addresses) and any(
        route.table == SERVICE_TABLE for route in kernel.routes
    )
    if not loosens_it or 4 not in _families(port):
        raise NotApplicable("this layout works with any setting")
    mode = need(snapshot.facts.sysctls).reverse_path_filter
    if mode is None:
        raise CannotLook(f"the settings of {MANAGEMENT_PORT} are not in /proc/sys")
    if mode != STRICT:
        return Outcome("ok", f"{mode} on {MANAGEMENT_PORT}")
    summary = f"Reverse-path filtering is strict on {MANAGEMENT_PORT}, so the kernel drops some service replies."
    return failing(Observation(Reason.ReversePathFilterStrict, "warning", summary, {"expected": 2, "actual": mode}))
