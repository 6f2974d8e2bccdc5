"""The Node's OVN annotations, in every form that releases have written."""

from contextlib import suppress
from functools import lru_cache

import msgspec

from nodeagent.model.addresses import Address, Network, literal_address, literal_network, network, without_prefix
from nodeagent.model.facts import Node

PREFIX = "k8s.ovn.org/"
_OPERATOR_PREFIX = "network.operator.openshift.io/"
SUBNETS = PREFIX + "node-subnets"
LEGACY_SUBNET = "ovn_host_subnet"
CHASSIS_ID = PREFIX + "node-chassis-id"
DPU_HOST_ADDRESS = PREFIX + "primary-dpu-host-addr"
MAX_EGRESS_IPS = 512
MAX_TUNNEL_ENDS = 16


class _Subnets(msgspec.Struct):
    default: str | list[str] = []  # the other keys are other networks


class Gateway(msgspec.Struct, frozen=True, rename="kebab"):
    mode: str = ""
    bridge_id: str = ""
    interface_id: str = ""
    mac_address: str = ""
    ip_addresses: tuple[str, ...] | None = None
    next_hops: tuple[str, ...] | None = None
    node_port_enable: str = ""

    @property
    def bridge(self) -> str | None:
        # Before `bridge-id` existed the name stood only in "<bridge>_<node>". A node's name has no underscore.
        return self.bridge_id or self.interface_id.rpartition("_")[0] or None


class _Gateways(msgspec.Struct):
    default: Gateway | None = None


def node_subnets(node: Node) -> tuple[Network, ...]:
    """The default network's subnets, none if there is no annotation. Raises ValueError for a malformed one."""
    if SUBNETS in node.annotations:
        return _parse_subnets(node.annotations[SUBNETS])
    if LEGACY_SUBNET in node.annotations:
        return (_subnet(node.annotations[LEGACY_SUBNET]),)
    return ()


def usable_subnets(node: Node) -> tuple[Network, ...]:
    try:
        return node_subnets(node)
    except ValueError:
        return ()


@lru_cache(maxsize=4)
def _parse_subnets(text: str) -> tuple[Network, ...]:
    try:
        default = msgspec.json.decode(text, type=_Subnets).default
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    subnets = tuple(map(_subnet, [default] if isinstance(default, str) else default))
    if len({subnet.version for subnet in subnets}) < len(subnets):
        raise ValueError("it has two subnets of one IP family")
    return subnets


def _subnet(text: str) -> Network:
    subnet = network(text.strip())
    if subnet.num_addresses < 4:
        raise ValueError(f"{subnet} has no room for a router and a management port")
    return subnet


def chassis_id(node: Node) -> str | None:
    return node.annotations.get(CHASSIS_ID, "").strip() or None


def gateway(node: Node) -> Gateway | None:
    try:
        return msgspec.json.decode(node.annotations.get(PREFIX + "l3-gateway-config", "{}"), type=_Gateways).default
    except (msgspec.DecodeError, RecursionError):
        return None


def management_macs(node: Node) -> list[str]:
    """The MACs that the annotations give mp0, the newer key first."""
    macs = [
        _text_map(node, "node-mgmt-port-mac-addresses").get("default"),
        node.annotations.get(PREFIX + "node-mgmt-port-mac-address"),
    ]
    return [mac.strip().lower() for mac in macs if mac]


def masquerade_subnets(node: Node) -> list[Network]:
    """Both families, even on a single-stack node."""
    try:
        return [_subnet(text) for text in _text_map(node, "node-masquerade-subnet").values()]
    except ValueError:
        return []


def encap_ips(node: Node) -> list[str]:
    try:
        return msgspec.json.decode(node.annotations.get(PREFIX + "node-encap-ips", "[]"), type=list[str])
    except msgspec.DecodeError:
        return []


def possible_tunnel_ends(node: Node) -> tuple[str, ...]:
    """Before there was an annotation for them, as in OpenShift 4.18, they were among the host's addresses."""
    ends = encap_ips(node) or [str(ip) for ip in map(without_prefix, host_cidrs(node)) if ip]
    return tuple(ends) if len(ends) <= MAX_TUNNEL_ENDS else ()


def host_cidrs(node: Node) -> list[str]:
    """The host's addresses. Older releases give no prefix lengths."""
    text = node.annotations.get(PREFIX + "host-cidrs") or node.annotations.get(PREFIX + "host-addresses", "[]")
    try:
        return msgspec.json.decode(text, type=list[str])
    except msgspec.DecodeError:
        return []


def transit_addresses(node: Node) -> list[str]:
    return list(_text_map(node, "node-transit-switch-port-ifaddr").values())


def egress_ips(node: Node) -> tuple[Address, ...]:
    """Those that ovnkube has put on the gateway bridge or on a second NIC."""
    listed: list[str] = []
    for key in ("bridge-egress-ips", "secondary-host-egress-ips"):
        with suppress(msgspec.DecodeError):
            listed += msgspec.json.decode(node.annotations.get(PREFIX + key, "[]"), type=list[str])
    return tuple(dict.fromkeys(filter(None, map(literal_address, listed[:MAX_EGRESS_IPS]))))


def network_subnets(node: Node, name: str) -> list[Network]:
    """The node's own on a layer 3 network."""
    try:
        listed = msgspec.json.decode(node.annotations.get(SUBNETS, "{}"), type=dict[str, str | list[str]]).get(name, [])
    except msgspec.DecodeError:
        return []
    return list(filter(None, map(literal_network, [listed] if isinstance(listed, str) else listed)))


def has_label(node: Node, name: str) -> bool:
    """Whether it has upstream's or OpenShift's label of this name. Under any other prefix it is a user's own."""
    return any(node.labels.get(prefix + name, "false") != "false" for prefix in (PREFIX, _OPERATOR_PREFIX))


def _text_map(node: Node, key: str) -> dict[str, str]:
    try:
        return msgspec.json.decode(node.annotations.get(PREFIX + key, "{}"), type=dict[str, str])
    except msgspec.DecodeError:
        return {}
