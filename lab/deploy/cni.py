"""A CNI plugin that plugs a kubelet's pod into br-int as ovnkube would. It has one address, so it serves one pod."""

import json

from lab.addresses import CLUSTER_MTU
from lab.node import Node
from lab.node.pod import Pod

PLUGINS = "/var/lib/cni/bin"
_OFFSET = 200  # in the node's subnet, clear of the lab's other pods
_VERSION = "0.4.0"
_PRELUDE = f"""#!/bin/sh -e
[ "$CNI_COMMAND" != VERSION ] || exec echo '{json.dumps({"cniVersion": _VERSION, "supportedVersions": [_VERSION]})}'
"""
# containerd runs this one first, for every pod.
_LOOPBACK = f"""{_PRELUDE}
[ "$CNI_COMMAND" = ADD ] || exit 0
nsenter --net="$CNI_NETNS" ip link set lo up
echo '{json.dumps({"cniVersion": _VERSION})}'
"""


def install(node: Node) -> Pod:
    """Returns a stand-in for the pod that it will serve, whose `inside` works while that pod runs."""
    pod = Pod("", "", node.plan, _OFFSET)
    for name, script in (("loopback", _LOOPBACK), ("br-int", _plugin(pod))):
        node.write(f"{PLUGINS}/{name}", script)
        node.path(f"{PLUGINS}/{name}").chmod(0o755)
    config = {"cniVersion": _VERSION, "name": "lab", "plugins": [{"type": "br-int"}]}
    node.write("/etc/cni/net.d/10-lab.conflist", json.dumps(config))
    return pod


def _plugin(pod: Pod) -> str:
    link, address, cidr = pod.interface, pod.addresses[0], pod.cidrs[0]
    result = {
        "cniVersion": _VERSION,
        "interfaces": [{"name": "eth0", "mac": pod.mac, "sandbox": "pod"}],
        "ips": [{"version": "4", "address": cidr, "interface": 0}],
    }
    return f"""{_PRELUDE}
argument() {{ echo "$CNI_ARGS" | tr ';' '\\n' | sed -n "s/^K8S_POD_$1=//p"; }}
port="$(argument NAMESPACE)_$(argument NAME)" uid="$(argument UID)"
unplug() {{
    ovs-vsctl --if-exists del-port {link}
    ip link delete {link} 2> /dev/null || true
    rm -f /run/netns/{link}
}}
if [ "$CNI_COMMAND" = DEL ]; then
    # The kubelet repeats this, even when the next pod has the port.
    [ -z "$(ovs-vsctl --bare --columns=name find Interface external_ids:sandbox="$CNI_CONTAINERID")" ] || unplug
    exec ovn-nbctl --if-exists lsp-del "$port"
fi
unplug
ln -s "$CNI_NETNS" /run/netns/{link}
ip link add {link} mtu {CLUSTER_MTU} up type veth peer eth0 mtu {CLUSTER_MTU} address {pod.mac} netns "$CNI_NETNS"
nsenter --net="$CNI_NETNS" sh -ec 'ethtool -K eth0 tx off; ip link set eth0 up; ip address add {cidr} dev eth0
    ip route add default via {pod.plan.subnets[0][1]}' > /dev/null
ovs-vsctl add-port br-int {link} -- set Interface {link} external_ids:iface-id="$port" \\
    external_ids:iface-id-ver="$uid" external_ids:sandbox="$CNI_CONTAINERID" \\
    external_ids:attached_mac='"{pod.mac}"' external_ids:ip_addresses={cidr}
ovn-nbctl --wait=hv --may-exist lsp-add {pod.plan.name} "$port" -- lsp-set-addresses "$port" "{pod.mac} {address}" \\
    -- lsp-set-options "$port" iface-id-ver="$uid"
echo '{json.dumps(result)}'
"""
