"""A primary network's SNAT, its side on the host, and the ping between the two."""

from collections.abc import Iterator

from msgspec.structs import replace

from nodeagent.model import annotations
from nodeagent.model.addresses import Address, address, interface_address, literal_address, network
from nodeagent.model.facts import HostNetworks, NetworkPort, OvnNetwork
from nodeagent.model.facts.audits import Difference
from nodeagent.model.facts.fact import current
from nodeagent.model.facts.user_networks import NETWORK_RULE_PRIORITY
from nodeagent.model.reasons import Reason
from nodeagent.model.text import listed
from nodeagent.ovn import names
from nodeagent.ovn.audits.frame import (
    THE_DEFAULT_NETWORK,
    Compared,
    Given,
    Reading,
    Untried,
    audit,
    holder,
    needed,
    select,
)
from nodeagent.ovn.audits.primary_rows import ROWS, Primary, covering, is_primary, read_primary
from nodeagent.ovn.tables import LogicalSwitch

_FIRST_MARK = 0x1000  # a network's packet mark is this and its number


def _differs(subject: str, problem: str, expected: str, actual: str, **evidence: object) -> Difference:
    told = {name: str(value) for name, value in evidence.items()}
    return Difference(Reason.UserDefinedNetworkBroken, subject, problem, expected, actual, evidence=told)


def _may_be_primary(each: OvnNetwork) -> bool:
    return is_primary(each) or (not each.role and each.topology != "localnet")


@audit(north=(*ROWS, LogicalSwitch), facts=("node",), on=_may_be_primary)
def network_gateways(given: Given) -> Reading[Compared]:
    own, primary = given.names, (yield from read_primary(given))
    if primary is None:
        return Compared()
    if not given.network.role:
        raise Untried("it has the layout of an older release")
    if not primary.addresses:
        problem = "is missing from OVN, or has no address there"
        return Compared(1, [_differs(f"Management port {own.management_port}", problem, "a port", "none")])
    if not primary.has_gateway_router:
        return Compared(1, [_differs(f"Gateway router {own.gateway_router}", "is missing", "a router", "none")])
    lookup = current(given.facts.node)
    subnets = annotations.network_subnets(lookup.node, given.network.name) if lookup and lookup.node else []
    if subnets and not all(any(ip in subnet for subnet in subnets) for ip in primary.addresses):
        problem, actual = "is not in the subnet that the Node has on this network", listed(primary.addresses)
        return Compared(1, [_differs(f"Switch {own.switch}", problem, listed(subnets), f"that of {actual}")])
    inner = own.pods_router(given.network.topology)
    kinds = (
        ("the outside", "its pods reach nothing outside", primary.to_outside, own.gateway_router),
        ("the host", "its pods reach neither the API nor cluster DNS", primary.to_host, inner),
    )
    found = [
        _differs(
            f"The IPv{ip.version} SNAT towards {where}",
            f"is missing, so {harm}",
            f"a NAT row for the subnet of {ip}",
            listed(sorted(row.logical_ip for row in rows)) or "none",
            router=router,
        )
        for where, harm, rows, router in kinds
        for ip in primary.addresses
        if not covering(rows, ip) and not primary.has_no_snat_by_design
    ]
    if given.network.topology == "layer3" and not primary.is_advertised and (yield from _lacks_transit_switch(given)):
        problem = "is missing, so its pods reach no other node"
        found.append(_differs(f"Switch {own.transit_switch}", problem, "a transit switch", "none"))
    return Compared(1, found)


def _lacks_transit_switch(given: Given) -> Reading[bool]:
    """Only where the default network has one, and so this cluster's nodes are joined in that way."""
    if (yield from holder(LogicalSwitch, given.names.transit_switch, given.network)):
        return False
    return (yield from holder(LogicalSwitch, names.Names(given.node).transit_switch, THE_DEFAULT_NETWORK)) is not None


@audit(north=(*ROWS, LogicalSwitch), facts=("host_networks", "networks"), on=lambda network: network.role == "primary")
def network_hosts(given: Given) -> Reading[Compared]:
    if given.network is THE_DEFAULT_NETWORK:
        return (yield from _left_over(given))
    host = needed(given.facts.host_networks, "the host's side")
    primary = yield from read_primary(given)
    if primary is None:
        return Compared()
    port = _port_of(given, host)
    if port is None:
        expected = f"an interface with iface-id={given.names.management_port}"
        return Compared(1, [_differs("The management port", "is missing from OVS", expected, "none")])
    # Without its link or its VRF, a network loses its routes too.
    found = list(_of_links(port, primary, host.vrfs))[:1]
    found = found or [each for ip in primary.addresses for each in _of_table(given, port, primary, ip)]
    patch = primary.localnet and names.patch_port(primary.localnet.name)
    if patch and patch not in host.patch_ports:
        found.append(_differs("The patch port to the gateway bridge", "is missing", patch, "none"))
    return Compared(1, found)


def _port_of(given: Given, host: HostNetworks) -> NetworkPort | None:
    port = next((port for port in host.ports if port.logical_port == given.names.management_port), None)
    if port is None and host.has_more_ports:
        raise Untried(f"the node has over {len(host.ports)} primary networks")
    return port


def _of_links(port: NetworkPort, primary: Primary, vrfs: tuple[str, ...]) -> Iterator[Difference]:
    subject, link = f"Management port {port.name}", port.link
    if link is None:
        yield _differs(subject, "is in OVS, but the kernel has no such link", "a link", "none")
        return
    if not link.up:
        yield _differs(subject, "is down", "up", "down", port=port.name, down_link=port.name)
    held = {interface_address(text).ip for text in link.addresses}
    if lost := [ip for ip in primary.addresses if ip not in held]:
        yield _differs(subject, "has lost its address", listed(lost), listed(link.addresses) or "none", port=port.name)
    if port.table is None:
        number = names.network_number(port.name)
        own = next((vrf for vrf in vrfs if names.network_number_of_vrf(vrf) == number), "")
        yield _differs(subject, "is in no VRF", "the network's VRF", "none", port=port.name, own_vrf=own)
    if port.vrf and not port.vrf.up:
        yield _differs(f"The VRF {port.vrf.name}", "is down", "up", "down", port=port.name, down_link=port.vrf.name)


def _of_table(given: Given, port: NetworkPort, primary: Primary, ip: Address) -> Iterator[Difference]:
    """Only what every release writes. Newer ones add an unreachable default route, and one for local node ports."""
    number, evidence = names.network_number(port.name) or 0, {"port": port.name, "table": port.table}
    routes = [route for route in port.routes if network(route.destination).version == ip.version]
    by_port = [route for route in routes if route.interface == port.name]
    snat = covering(primary.to_host, ip)
    masquerade = literal_address(snat.external_ip) if snat else None
    has_usual_uplink = primary.localnet is not None and primary.localnet.physical_network == "physnet"
    wanted: dict[str, bool] = {}
    if has_usual_uplink and not primary.is_advertised:
        wanted["a default route"] = any(route.destination.endswith("/0") for route in routes)
    if masquerade:
        # It is the range's address 10 + 2N, and the next hop for Services is its address 4.
        next_hop = masquerade - (6 + 2 * number)
        wanted[f"the Services by {next_hop}"] = any(r.gateway and address(r.gateway) == next_hop for r in routes)
        wanted[f"{masquerade} by {port.name}"] = any(masquerade in network(route.destination) for route in by_port)
    if given.network.topology == "layer3":
        wanted[f"the pods by {port.name}"] = any(r.gateway and ip in network(r.destination) for r in by_port)
    if lost := [what for what, is_there in wanted.items() if not is_there]:
        actual = listed((route.destination for route in routes), 6) or "none"
        subject = f"Routing table {port.table}"
        yield _differs(
            subject, f"has lost IPv{ip.version} routes", listed(lost, 4), actual, family=ip.version, **evidence
        )

    rules, mark = [rule for rule in port.rules if rule.family == ip.version], _FIRST_MARK + number
    lost_rules = {}
    if not any(rule.mark == mark for rule in rules):
        lost_rules["lost_mark"] = f"{mark:#x}"
    if masquerade and not primary.is_advertised and not any(rule.destination == str(masquerade) for rule in rules):
        lost_rules["lost_destination"] = str(masquerade)
    if lost_rules:
        selectors = (("fwmark " if name == "lost_mark" else "to ") + value for name, value in lost_rules.items())
        expected = f"rules of priority {NETWORK_RULE_PRIORITY} for {' and '.join(selectors)}"
        problem = f"has lost the IPv{ip.version} rules that lead to it, so the host's replies do not reach the pods"
        actual = listed(f"fwmark {rule.mark:#x}" if rule.mark else f"to {rule.destination}" for rule in rules) or "none"
        yield _differs(
            f"Routing table {port.table}", problem, expected, actual, family=ip.version, **evidence, **lost_rules
        )


def _left_over(given: Given) -> Reading[Compared]:
    """They would be in the way of the next network that gets their number."""
    host = current(given.facts.host_networks)
    if host is None or host.has_more_ports or not (host.ports or host.vrfs):
        return Compared()
    networks = {switch.network for switch in (yield from select(LogicalSwitch)).values()}
    wanted = {names.Names(given.node, name).management_port for name in networks}
    found = [
        replace(
            _differs(f"Management port {port.name}", "is left over", "a network in OVN", "none", port=port.name),
            network=port.network or "",
        )
        for port in host.ports
        if port.logical_port not in wanted
    ]
    # A network whose port is missing is told of by itself.
    numbers = {names.network_number(port.name) for port in host.ports}
    if len(host.ports) >= sum(map(is_primary, given.facts.networks.value or ())):
        unused = (vrf for vrf in host.vrfs if names.network_number_of_vrf(vrf) not in numbers)
        found += (
            _differs(f"The VRF {vrf}", "is left over from a network", "a network in OVN", "none") for vrf in unused
        )
    return Compared(0, found)


@audit(north=ROWS, facts=("host_networks", "silent_routers"), on=is_primary)
def network_routers(given: Given) -> Reading[Compared]:
    failures = needed(given.facts.silent_routers, "the answer to a ping")
    port = _port_of(given, needed(given.facts.host_networks, "the host's side"))
    if port is None or not port.routers:
        return Compared()
    silent = [probe for probe in failures if probe.interface == port.name]
    primary = (yield from read_primary(given)) if silent else None
    if primary is None:
        return Compared(1)
    if primary.is_advertised:
        raise Untried("BGP advertises it, so ovnkube's firewall drops the host's pings")
    problem = f"does not answer a ping through {port.name}"
    return Compared(1, [_differs(f"Router {p.target}", problem, "a reply", p.detail, port=port.name) for p in silent])
