"""The names that ovnkube gives, on any network. They are spelt nowhere else.

It imports nothing of the agent's, so that `model` can use it.
"""

import re
from typing import NamedTuple

DEFAULT_NETWORK = "default"
API_SERVICE = "default/kubernetes"
DNS_SERVICES = ("openshift-dns/dns-default", "kube-system/kube-dns", "kube-system/coredns")

# Keys of `external_ids`. Only a router's or a switch's NETWORK can be relied on: older releases give routes none.
NETWORK, TOPOLOGY, ROLE, NAD = (f"k8s.ovn.org/{key}" for key in ("network", "topology", "role", "nad"))
OWNER, OWNER_TYPE, OWNER_NAME = (f"k8s.ovn.org/{key}" for key in ("owner", "owner-type", "name"))
KIND = "k8s.ovn.org/kind"  # on a load balancer
ZONE = "k8s.ovn.org/zone"  # on a route to a virtual machine
PEER = "ic-node"  # on a route to another node
PORT_ID = "iface-id"  # on an interface of OVS
LOCAL_GATEWAY_PORT = "ovn-k8s-gw0"  # on the host, in old layouts
PRIMARY_INTERFACE = "ovn-udn1"  # in a pod, on a primary user-defined network

_GATEWAY_ROUTER, _MANAGEMENT_PORT, _ROUTER_PORT, _TRANSIT_PORT = "GR_", "k8s-", "rtos-", "tstor-"


class Names(NamedTuple):
    """Of one node's routers, switches and ports on one network."""

    node: str
    network: str = DEFAULT_NETWORK

    @property
    def cluster_router(self) -> str:
        return self._scoped("ovn_cluster_router")

    @property
    def gateway_router(self) -> str:
        return _GATEWAY_ROUTER + self.switch

    @property
    def switch(self) -> str:
        """On a layer 3 network."""
        return self._scoped(self.node)

    @property
    def transit_switch(self) -> str:
        return self._scoped("transit_switch")

    @property
    def management_port(self) -> str:
        return _MANAGEMENT_PORT + self._scoped(self.node.lower())

    @property
    def router_port(self) -> str:
        """The cluster router's, towards the node's switch."""
        return _ROUTER_PORT + self.switch

    @property
    def transit_port(self) -> str:
        """The transit switch's, towards the node's cluster router."""
        return self._scoped(_TRANSIT_PORT + self.node)

    @property
    def transit_router_port(self) -> str:
        return self._scoped(f"rtots-{self.node}")

    @property
    def external_router_port(self) -> str:
        """The gateway router's, towards the gateway bridge."""
        return f"rtoe-{self.gateway_router}"

    def pods_switch(self, topology: str) -> str:
        return self.switch if topology == "layer3" else self._scoped(f"ovn_{topology}_switch")

    def pods_router(self, topology: str) -> str:
        return self.layer2_router if topology == "layer2" else self.cluster_router

    @property
    def join_port(self) -> str:
        """The gateway router's, towards the cluster router."""
        return f"rtoj-{self.gateway_router}"

    @property
    def external_switch(self) -> str:
        """Between the gateway router and the gateway bridge."""
        return f"ext_{self.switch}"

    @property
    def external_port(self) -> str:
        """That switch's, towards the gateway router."""
        return f"etor-{self.gateway_router}"

    @property
    def layer2_switch(self) -> str:
        return self.pods_switch("layer2")

    @property
    def layer2_router(self) -> str:
        """It has the cluster router's role. Older releases have none."""
        return self._scoped("transit_router")

    @property
    def layer2_router_port(self) -> str:
        """That router's, towards the switch."""
        return f"trtos-{self.layer2_switch}"

    @property
    def layer2_old_router_port(self) -> str:
        """The gateway router's, towards the switch, where there is no such router."""
        return _ROUTER_PORT + self.layer2_switch

    @property
    def layer2_gateway_port(self) -> str:
        """The gateway router's, towards that router."""
        return f"rtotr-{self.gateway_router}"

    @property
    def localnet_switch(self) -> str:
        return self.pods_switch("localnet")

    def patch_ports(self, bridge: str) -> tuple[str, str]:
        """The two ends of the link between the gateway bridge and br-int."""
        localnet = f"{bridge}_{self.switch}"
        return patch_port(localnet), f"patch-br-int-to-{localnet}"

    def _scoped(self, name: str) -> str:
        return _prefix(self.network) + name


def pod_port(namespace: str, pod: str, nad: str = DEFAULT_NETWORK) -> str:
    """The prefix comes from the NetworkAttachmentDefinition's NAMESPACE/NAME, not from its network's name."""
    return f"{_prefix(nad)}{namespace}_{pod}"


def patch_port(localnet: str) -> str:
    """The gateway bridge's end of a localnet port."""
    return f"patch-{localnet}-to-br-int"


def network_number(interface: str) -> int | None:
    """Of the user-defined network whose management port has this name on the host."""
    found = re.fullmatch(r"ovn-k8s-mp([1-9]\d{0,4})", interface, re.ASCII)
    return int(found[1]) if found else None


def network_number_of_vrf(link: str) -> int | None:
    """None for any link but a user-defined network's VRF."""
    found = re.fullmatch(r"mp(\d+)-udn-vrf", link)
    return int(found[1]) if found else None


def pod_of_port(port: str) -> str | None:
    """As namespace/name, on any network."""
    parts = port.split("_")
    return "/".join(parts[-2:]) if len(parts) > 1 else None


def node_of_gateway_router(router: str) -> str | None:
    """On any network. A node's name has no underscore."""
    return router.rpartition("_")[2] if router.startswith(_GATEWAY_ROUTER) else None


def node_of_transit_port(port: str) -> str | None:
    """On any network."""
    name = port.rpartition("_")[2]
    return name.removeprefix(_TRANSIT_PORT) if name.startswith(_TRANSIT_PORT) else None


def networks_of(nad: str) -> tuple[str, ...]:
    """The names that its network has if it is a user-defined one, of a namespace or of the cluster."""
    return nad.replace("/", "_"), f"cluster_udn_{nad.partition('/')[2]}"


def is_management_or_router_port(port: str) -> bool:
    return port.startswith((_MANAGEMENT_PORT, _ROUTER_PORT))


def switch_balancers(service: str, protocol: str, node: str) -> tuple[str, ...]:
    """The names that a Service's load balancer can have on the node's switch of the default network."""
    scopes = "cluster", f"node_switch_{node}", f"node_router+switch_{node}"
    return tuple(f"Service_{service}_{protocol}_{scope}" for scope in scopes)


def router_balancer(service: str, protocol: str, node: str) -> str:
    """That of one which only the gateway router has."""
    return f"Service_{service}_{protocol}_node_router_{node}"


def _prefix(name: str) -> str:
    return "" if name == DEFAULT_NETWORK else name.replace("-", ".").replace("/", ".") + "_"
