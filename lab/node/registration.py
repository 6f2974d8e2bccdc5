"""A node as the cluster knows it: its Node object, and the kubelet's credentials."""

import json

from lab.addresses import API_NAME, API_PORT, IPV4, IPV6, cidr
from lab.control_plane import API_URL
from lab.control_plane.api import Object
from lab.control_plane.pki import Authority
from lab.host import Host
from lab.node.plan import Plan

SUBNETS = "k8s.ovn.org/node-subnets"
_KUBELET_CERTIFICATE = "/var/lib/kubelet/pki/kubelet-client-current.pem"


def write_credentials(host: Host, authority: Authority) -> None:
    pair = authority.issue(host.name, f"/O=system:nodes/CN=system:node:{host.name}")
    # The kubelet rotates its certificate by moving an absolute symlink.
    first = "/var/lib/kubelet/pki/kubelet-client-first.pem"
    host.write(first, pair.certificate.read_text() + pair.key.read_text())
    host.path(_KUBELET_CERTIFICATE).symlink_to(first)
    user = {"client-certificate": _KUBELET_CERTIFICATE, "client-key": _KUBELET_CERTIFICATE}
    host.write("/var/lib/kubelet/kubeconfig", authority.kubeconfig(API_URL, user))
    host.write(
        "/etc/kubernetes/apiserver-url.env",
        f"KUBERNETES_SERVICE_HOST='{API_NAME}'\nKUBERNETES_SERVICE_PORT='{API_PORT}'\n",
    )


def node_object(plan: Plan) -> Object:
    is_control_plane = plan.options.control_plane_node and plan.index == 0
    roles = ("control-plane", "master") if is_control_plane else ("worker",)
    labels = {"kubernetes.io/hostname": plan.name, "kubernetes.io/os": "linux", "node.openshift.io/os_id": "rhcos"}
    labels |= {f"node-role.kubernetes.io/{role}": "" for role in roles}
    addresses = [{"type": "InternalIP", "address": str(family.node(plan.index))} for family in plan.families]
    return {
        "metadata": {"name": plan.name, "labels": labels, "annotations": annotations(plan)},
        "status": {
            "addresses": [*addresses, {"type": "Hostname", "address": plan.name}],
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


def annotations(plan: Plan) -> dict[str, str]:
    subnets = [str(subnet) for subnet in plan.subnets]
    values: dict[str, object] = {
        "node-subnets": {"default": subnets[0] if plan.old_layout and len(subnets) == 1 else subnets},
        "node-chassis-id": plan.chassis_id,
        "node-primary-ifaddr": {f"ipv{family.version}": plan.address_cidr(family) for family in plan.families},
        "l3-gateway-config": {"default": _gateway_config(plan)},
    }
    if plan.old_layout:
        values["node-mgmt-port-mac-address"] = plan.mp0_mac
        values["node-local-nat-ip"] = {"default": [f"169.254.8.{plan.index + 1}"]}
    else:
        values["node-masquerade-subnet"] = {"ipv4": str(IPV4.masquerade), "ipv6": str(IPV6.masquerade)}
        values["host-cidrs"] = [plan.address_cidr(family) for family in plan.families]
        values["node-encap-ips"] = [str(plan.address)]
        values["node-id"] = str(plan.node_id)
        values["zone-name"] = plan.name if plan.interconnect else "global"
    if plan.interconnect:
        transit = {f"ipv{family.version}": cidr(family.transit, plan.node_id) for family in plan.families}
        values["node-transit-switch-port-ifaddr"] = transit
    return {f"k8s.ovn.org/{key}": text if isinstance(text, str) else json.dumps(text) for key, text in values.items()}


def _gateway_config(plan: Plan) -> Object:
    addresses = [plan.address_cidr(family) for family in plan.families]
    next_hops = [str(family.gateway) for family in plan.families]
    config = {
        "mode": plan.options.gateway_mode,
        "interface-id": f"br-ex_{plan.name}",
        "mac-address": plan.uplink_mac,
        "ip-addresses": addresses,
        "next-hops": next_hops,
        "node-port-enable": "true",
        "vlan-id": "0",
    }
    if len(addresses) == 1:
        config |= {"ip-address": addresses[0], "next-hop": next_hops[0]}
    if not plan.old_layout:
        config["bridge-id"] = "br-ex"
    return config
