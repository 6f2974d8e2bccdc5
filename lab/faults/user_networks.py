"""Primary and localnet networks with the rows, links, routes and rules that ovnkube gives them, and their faults."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_network

from lab.addresses import CLUSTER_MTU, Address, Family, Network, cidr, derived_mac
from lab.faults.fault import Fault
from lab.kernel import IN_GUEST
from lab.node import Node
from lab.node.gateway import BRIDGE
from lab.node.logical import Commands, link
from lab.node.ovs import entries
from lab.waiting import wait_until

# All networks have the same subnets, as they may.
_CLUSTER = {4: ip_network("10.210.0.0/16"), 6: ip_network("fd10:210::/48")}
_SUBNET = {4: ip_network("10.210.0.0/24"), 6: ip_network("fd10:210::/64")}
_JOIN = {4: ip_network("100.65.0.0/16"), 6: ip_network("fd99::/64")}
_MAPPINGS = "external_ids:ovn-bridge-mappings"


@dataclass(frozen=True)
class PrimaryNetwork:
    node: Node
    name: str
    number: int
    topology: str

    @property
    def port(self) -> str:
        return f"ovn-k8s-mp{self.number}"

    @property
    def vrf(self) -> str:
        return f"mp{self.number}-udn-vrf"

    @property
    def table(self) -> int:
        return 1100 + self.number

    @property
    def gateway_router(self) -> str:
        return f"GR_{self.name}_{self.node.name}"

    @property
    def router(self) -> str:
        return f"{self.name}_{'ovn_cluster_router' if self.topology == 'layer3' else 'transit_router'}"

    @property
    def switch(self) -> str:
        return f"{self.name}_{self.node.name if self.topology == 'layer3' else 'ovn_layer2_switch'}"

    @property
    def logical_port(self) -> str:
        return f"k8s-{self.name}_{self.node.name}"

    @property
    def mac(self) -> str:
        return derived_mac(_SUBNET[self.node.plan.families[0].version][2])

    def masquerade(self, family: Family) -> Address:
        return family.masquerade[10 + 2 * self.number]

    def build(self, undo: ExitStack) -> None:
        node, external = self.node, f"ext_{self.name}_{self.node.name}"
        switches = (self.switch, f"{self.name}_join", external)
        ids = {"k8s.ovn.org/network": self.name, "k8s.ovn.org/topology": self.topology, "k8s.ovn.org/role": "primary"}
        holders = [("Logical_Router", name) for name in (self.router, self.gateway_router)]
        holders += [("Logical_Switch", name) for name in switches]
        node.ovn.nbctl(*(["create", table, f"name={name}", *entries("external_ids", ids)] for table, name in holders))
        undo.callback(node.ovn.nbctl, *(["destroy", table, name] for table, name in holders))
        node.ovn.nbctl(*self._rows(*switches[1:]))
        settings = ["type=internal", f"mtu_request={CLUSTER_MTU}", f'mac="{self.mac}"']
        settings += entries("external_ids", {"iface-id": self.logical_port, "k8s.ovn.org/network": self.name})
        node.ovs.vsctl(["add-port", "br-int", self.port], ["set", "Interface", self.port, *settings])
        undo.callback(self._remove_from_host)
        if IN_GUEST:
            node.ip(f"link add {self.vrf} up type vrf table {self.table}", f"link set {self.port} master {self.vrf}")
        self.configure_host()
        patch = f"patch-{BRIDGE}_{self.name}_{node.name}-to-br-int"
        wait_until(lambda: patch in node.run("ovs-vsctl", "list-ports", BRIDGE).stdout, "the network's patch port")

    def _rows(self, join: str, external: str) -> Commands:
        plan, gateway, localnet = self.node.plan, self.gateway_router, f"{BRIDGE}_{self.name}_{self.node.name}"
        subnets = [_SUBNET[family.version] for family in plan.families]
        joins = [_JOIN[family.version] for family in plan.families]
        outer = [f"{self.masquerade(family) - 1}/{family.masquerade.prefixlen}" for family in plan.families]
        inner = f"rtos-{self.switch}"
        commands: Commands = [
            *link(self.router, self.switch, inner, derived_mac(subnets[0][1]), [cidr(each, 1) for each in subnets]),
            ["lrp-set-gateway-chassis", inner, plan.chassis_id],
            *link(self.router, join, f"rtoj-{self.router}", derived_mac(joins[0][1]), [cidr(j, 1) for j in joins]),
            *link(gateway, join, f"rtoj-{gateway}", derived_mac(joins[0][2]), [cidr(j, 2) for j in joins]),
            *link(gateway, external, f"rtoe-{gateway}", f"52:54:00:00:03:{self.number:02x}", outer),
            ["set", "Logical_Router", gateway, f"options:chassis={plan.chassis_id}"],
            *_localnet_port(external, localnet, "physnet"),
            ["lsp-add", self.switch, self.logical_port],
            ["lsp-set-addresses", self.logical_port, " ".join([self.mac, *(str(each[2]) for each in subnets)])],
        ]
        for family, subnet, own_join in zip(plan.families, subnets, joins, strict=True):
            to_host = {"type": "snat", "logical_ip": subnet, "external_ip": self.masquerade(family)}
            to_host["logical_port"] = inner  # ovnkube adds a match on the port's MAC, which the lab's OVN cannot hold
            commands += [
                ["--policy=src-ip", "lr-route-add", self.router, subnet, own_join[2]],
                ["lr-route-add", self.router, own_join[2], own_join[2]],
                ["lr-route-add", gateway, self._pods(family), own_join[1]],
                ["lr-route-add", gateway, family.anywhere, family.gateway, f"rtoe-{gateway}"],
                ["lr-nat-add", gateway, "snat", self.masquerade(family) - 1, own_join[2]],
                ["lr-nat-add", gateway, "snat", self.masquerade(family) - 1, self._pods(family)],
                [f"--id=@nat{family.version}", "create", "NAT", *(f'{k}="{v}"' for k, v in to_host.items())],
                ["add", "Logical_Router", self.router, "nat", f"@nat{family.version}"],
            ]
        return commands

    def _pods(self, family: Family) -> Network:
        return (_CLUSTER if self.topology == "layer3" else _SUBNET)[family.version]

    def configure_host(self) -> None:
        """Make it right, whatever state it is in."""
        self.node.ip(f"link set {self.port} up")
        self._remove_rules()
        for family in self.node.plan.families:
            subnet, table = _SUBNET[family.version], f"table {self.table} proto 85"
            routes = [
                f"{family.anywhere} via {family.gateway} dev {BRIDGE} onlink",
                f"{family.services} via {family.masquerade[4]} dev {BRIDGE} onlink",
                f"unreachable {family.anywhere} metric 4278198272",
                f"{self.masquerade(family)} dev {self.port}",
                *(f"{to} via {subnet[1]} dev {self.port} onlink" for to in self._by_router(family)),
            ]
            rules = [f"2000 fwmark {0x1000 + self.number}", f"2000 to {self.masquerade(family)}"]
            if not IN_GUEST:  # what a VRF does, where the kernel has none
                rules += [f"1000 {direction} {self.port}" for direction in ("iif", "oif")]
            commands = [f"address replace {cidr(subnet, 2)} dev {self.port} nodad"]
            commands += [f"route replace {route} {table}" for route in routes]
            commands += [f"rule add priority {rule} lookup {self.table}" for rule in rules]
            self.node.run("ip", f"-{family.version}", "-batch", "-", stdin="\n".join(commands) + "\n")

    def _by_router(self, family: Family) -> list[object]:
        return [family.masquerade[3], *([self._pods(family)] if self.topology == "layer3" else [])]

    def _remove_rules(self) -> None:
        for family in self.node.plan.families:
            self.node.run("ip", f"-{family.version}", "rule", "flush", "table", self.table)

    def _remove_from_host(self) -> None:
        self._remove_rules()
        for family in self.node.plan.families:
            self.node.run("ip", f"-{family.version}", "route", "flush", "table", self.table, check=False)
        self.node.ovs.vsctl(["--if-exists", "del-port", self.port])
        self.node.run("ip", "link", "delete", self.vrf, check=False)


def primary_networks(node: Node) -> tuple[PrimaryNetwork, PrimaryNetwork]:
    return PrimaryNetwork(node, "shop_green", 3, "layer3"), PrimaryNetwork(node, "shop_amber", 4, "layer2")


def _localnet_port(switch: str, port: str, physical_network: str) -> Commands:
    return [
        ["lsp-add", switch, port],
        ["lsp-set-type", port, "localnet"],
        ["lsp-set-addresses", port, "unknown"],
        ["lsp-set-options", port, f"network_name={physical_network}"],
    ]


def add_primary_networks(node: Node, undo: ExitStack) -> None:
    for network in primary_networks(node):
        network.build(undo)


def take_port_down(node: Node, undo: ExitStack) -> None:
    network = primary_networks(node)[0]
    network.build(undo)
    node.ip(f"link set {network.port} down")


def add_localnet(node: Node, undo: ExitStack, *, is_mapped: bool) -> None:
    switch = "vlan_ovn_localnet_switch"
    ids = {"k8s.ovn.org/network": "vlan", "k8s.ovn.org/topology": "localnet", "k8s.ovn.org/role": "secondary"}
    node.ovn.nbctl(["create", "Logical_Switch", f"name={switch}", *entries("external_ids", ids)])
    undo.callback(node.ovn.nbctl, ["ls-del", switch])
    node.ovn.nbctl(*_localnet_port(switch, "vlan_ovn_localnet_port", "vlan"), ["lsp-add", switch, "shop.vlan_shop_db"])
    undo.callback(map_localnet, node, None)
    map_localnet(node, BRIDGE if is_mapped else None)


def map_localnet(node: Node, bridge: str | None) -> None:
    mappings = f"physnet:{BRIDGE}" + f",vlan:{bridge}" * bool(bridge)
    node.ovs.vsctl(["set", "Open_vSwitch", ".", f'{_MAPPINGS}="{mappings}"'])


_CURRENT: dict[str, object] = {"layout": "current", "tunnels": False}  # these networks have no transit switch
FAULTS = {
    "primary-networks": Fault(
        "Primary networks of layer 3 and layer 2", None, add_primary_networks, _CURRENT, has_own_test=True
    ),
    "network-port-down": Fault(
        "A primary network's management port is down",
        "UserDefinedNetworkBroken",
        take_port_down,
        _CURRENT,
        has_own_test=True,
    ),
    "localnet": Fault(
        "A localnet network with a pod's port", None, partial(add_localnet, is_mapped=True), _CURRENT, has_own_test=True
    ),
    "localnet-unmapped": Fault(
        "A localnet network with a pod's port is mapped to no bridge",
        "LocalnetMappingMissing",
        partial(add_localnet, is_mapped=False),
        _CURRENT,
        has_own_test=True,
    ),
}
