"""br-ex and the uplink."""

from contextlib import ExitStack

from lab.addresses import cidr
from lab.faults.fault import API, SERVICE_ROUTE, VIP, Fault
from lab.node import Node, gateway
from lab.node.gateway import BRIDGE, UPLINK


def delete(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ovs.vsctl(["del-br", BRIDGE])


def set_down(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ip(f"link set {BRIDGE} down")


def unplug_uplink(node: Node, undo: ExitStack) -> None:
    node.control_plane.ip(f"link set {node.name} down")
    undo.callback(node.control_plane.ip, f"link set {node.name} up")


def delete_machine_routes(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    undo.callback(node.ip, f"address flush dev {BRIDGE} scope global")  # the route comes back with the address
    for family in node.plan.families:
        for destination in (family.anywhere, family.machines):
            node.ip(f"route delete {destination} dev {BRIDGE}")


def delete_default_route(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ip(*(f"route delete {family.anywhere} dev {BRIDGE}" for family in node.plan.families))


def detach_uplink(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ovs.vsctl(["del-port", BRIDGE, UPLINK])


def give_address_to_uplink(node: Node, undo: ExitStack) -> None:
    """Its route beats the bridge's, and the answers never reach it."""
    undo.callback(node.ip, f"address flush dev {UPLINK}")
    plan = node.plan
    node.ip(*(f"address add {plan.address_cidr(family)} dev {UPLINK} metric 1 nodad" for family in plan.families))


def change_mac(node: Node, undo: ExitStack) -> None:
    # The gateway router learns the wrong MAC from the host's ARP requests, and would go on sending to it.
    undo.callback(node.ovn.sbctl, ["--all", "destroy", "MAC_Binding"])
    _repair_later(node, undo)
    gateway.configure(node, node.ovs, node.plan, mac="02:00:00:00:0e:ad")


def delete_masquerade_address(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ip(*(f"address delete {cidr(family.masquerade, 2)} dev {BRIDGE}" for family in node.plan.families))


def _repair_later(node: Node, undo: ExitStack) -> None:
    undo.callback(gateway.configure, node, node.ovs, node.plan)


FAULTS = {
    "br-ex-deleted": Fault(
        "br-ex is deleted", "GatewayBridgeMissing", delete, symptoms=(SERVICE_ROUTE, "APIServerRouteMissing", VIP)
    ),
    "br-ex-down": Fault(
        "br-ex is set down", "GatewayBridgeDown", set_down, symptoms=(SERVICE_ROUTE, "APIServerRouteMissing", VIP)
    ),
    "uplink-unplugged": Fault("The uplink loses its carrier", "UplinkDown", unplug_uplink, symptoms=(VIP, API)),
    "api-route-gone": Fault("The routes to other machines are deleted", "APIServerRouteMissing", delete_machine_routes),
    "default-route-gone": Fault("The default route is deleted", "DefaultRouteMissing", delete_default_route),
    "uplink-detached": Fault("The uplink is taken off br-ex", "UplinkDetached", detach_uplink, symptoms=(VIP, API)),
    "uplink-holds-address": Fault(
        "The uplink gets the node's address too", "UplinkHoldsAddress", give_address_to_uplink, symptoms=(API,)
    ),
    "gateway-mac-mismatch": Fault(
        "br-ex gets a MAC that OVN does not know", "GatewayMACMismatch", change_mac, symptoms=(VIP,)
    ),
    "masquerade-address-gone": Fault(
        "br-ex loses its masquerade address",
        "MasqueradeAddressMissing",
        delete_masquerade_address,
        {"layout": "current"},
        symptoms=(SERVICE_ROUTE,),  # the default route still takes the host to the VIP
    ),
}
