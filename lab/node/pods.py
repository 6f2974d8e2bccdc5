"""A node's pods. The lab plays the parts of the kubelet, ovnkube and the CNI plugin."""

import secrets
from collections.abc import Mapping, Sequence
from itertools import count, islice

from lab.addresses import CLUSTER_MTU
from lab.container_log import ContainerLog
from lab.control_plane.api import Api
from lab.errors import LabError
from lab.host import Host
from lab.kernel import IN_GUEST
from lab.node import logical
from lab.node.ovn import Ovn
from lab.node.ovs import Ovs, entries
from lab.node.plan import Plan
from lab.node.pod import Pod, timestamp

_FIRST_OFFSET = 3


class Pods:
    def __init__(self, host: Host, plan: Plan, api: Api, ovs: Ovs, ovn: Ovn, ovnkube_log: ContainerLog) -> None:
        self.all: list[Pod] = []
        self._host = host
        self._plan = plan
        self._api = api
        self._ovs = ovs
        self._ovn = ovn
        self._ovnkube_log = ovnkube_log

    def add(
        self,
        number: int = 1,
        *,
        wired: bool = True,
        app: str = "web",
        namespace: str = "default",
        plan: Plan | None = None,
        labels: Mapping[str, str] | None = None,
        age: float = 0,
    ) -> list[Pod]:
        """Add running pods. Unless `wired`, they exist only in the API. `plan` gives them another node subnet."""
        pods = self._create(number, app, namespace, plan or self._plan, annotated=True, labels=labels)
        if wired:
            self.wire(pods)
        for pod in pods:
            self._api.patch(f"{pod.path}/status", {"status": pod.running_status(age)})
        return pods

    def add_stuck(self, number: int = 1, *, annotated: bool, age: float = 600, namespace: str = "default") -> list[Pod]:
        """Add pods that were scheduled `age` seconds ago and still have no sandbox."""
        pods = self._create(number, "stuck", namespace, self._plan, annotated)
        for pod in pods:
            self._api.patch(f"{pod.path}/status", {"status": pod.stuck_status(age)})
        return pods

    def fail_sandbox(self, pod: Pod, error: str) -> None:
        """Report a CNI error where a real node would: in ovnkube's log, and in an Event."""
        request = f"[{pod.namespace}/{pod.name} {pod.sandbox}]"
        self._ovnkube_log.append_klog("I", "cni.go:148", f'{request} ADD finished CNI request, result "", err {error}')
        self.post_sandbox_event(pod, f"CNI request failed with status 400: '{request} {error}\n'")

    def post_sandbox_event(self, pod: Pod, error: str) -> None:
        message = (
            "Failed to create pod sandbox: rpc error: code = Unknown desc = failed to create pod network sandbox "
            f"k8s_{pod.name}_{pod.namespace}_{pod.uid}_0({pod.sandbox}): {error}"
        )
        event = {
            "metadata": {"generateName": f"{pod.name}."},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": pod.namespace,
                "name": pod.name,
                "uid": pod.uid,
            },
            "type": "Warning",
            "reason": "FailedCreatePodSandBox",
            "message": message,
            "source": {"component": "kubelet", "host": self._host.name},
            "firstTimestamp": timestamp(),
            "lastTimestamp": timestamp(),
            "count": 1,
        }
        self._api.create(f"/api/v1/namespaces/{pod.namespace}/events", event)

    def remove(self, pods: Sequence[Pod]) -> None:
        leaving = list(pods)
        for pod in leaving:
            self._api.delete(pod.path)
        if wired := [pod for pod in leaving if pod.wired]:
            self._ovs.vsctl(*(["--if-exists", "del-port", pod.interface] for pod in wired))
            self._ovn.nbctl(*(command for pod in wired for command in _removal_commands(pod)))
            self._host.ip(*(f"netns delete {pod.interface}" for pod in wired))
        self.all = [pod for pod in self.all if pod not in leaving]

    def wire(self, pods: Sequence[Pod], known_to_ovn: bool = True) -> None:
        """Give each pod a namespace and a port on br-int. A port that OVN does not know is never bound."""
        self._host.run("sh", "-e", stdin="".join(_plumbing(pod) for pod in pods))
        self._ovs.vsctl(*(command for pod in pods for command in port_commands(pod, pod.interface)))
        for pod in pods:
            pod.wired = True
        if known_to_ovn:
            self._ovn.nbctl(*(command for pod in pods for command in _logical_port_commands(pod)))

    def _create(
        self,
        number: int,
        app: str,
        namespace: str,
        plan: Plan,
        annotated: bool,
        labels: Mapping[str, str] | None = None,
    ) -> list[Pod]:
        taken = {pod.offset for pod in self.all}
        if _FIRST_OFFSET + len(taken) + number > plan.subnets[0].num_addresses:
            raise LabError(f"{plan.subnets[0]} has no room for {number} more pods. Give the lab a shorter ipv4_prefix.")
        free = (offset for offset in count(_FIRST_OFFSET) if offset not in taken)
        pods = [Pod(namespace, f"{app}-{secrets.token_hex(4)}", plan, offset) for offset in islice(free, number)]
        for pod in pods:
            created = self._api.create(
                f"/api/v1/namespaces/{namespace}/pods", pod.manifest(dict(labels or {"app": app}), annotated)
            )
            pod.uid = created["metadata"]["uid"]
            self.all.append(pod)
        return pods


def port_commands(pod: Pod, interface: str) -> list[list[str]]:
    identity = {
        "iface-id": pod.logical_port,
        "iface-id-ver": pod.uid,
        "sandbox": pod.sandbox,
        "attached_mac": pod.mac,
        "ip_addresses": ",".join(pod.cidrs),
    }
    return [
        ["add-port", "br-int", interface],
        ["set", "Interface", interface, *(f'external_ids:{key}="{value}"' for key, value in identity.items())],
    ]


def _logical_port_commands(pod: Pod) -> logical.Commands:
    identity = entries("external_ids", {"namespace": pod.namespace, "pod": "true"})
    return [
        ["lsp-add", pod.plan.name, pod.logical_port],
        ["lsp-set-addresses", pod.logical_port, " ".join([pod.mac, *map(str, pod.addresses)])],
        ["lsp-set-options", pod.logical_port, f"iface-id-ver={pod.uid}"],
        ["set", "Logical_Switch_Port", pod.logical_port, *identity],
        *(logical.add_snat(pod.plan, pod.addresses) if pod.plan.options.snat == "pod" else []),
    ]


def _removal_commands(pod: Pod) -> logical.Commands:
    return [["--if-exists", "lsp-del", pod.logical_port], *logical.delete_snat(pod.plan, pod.addresses)]


def _plumbing(pod: Pod) -> str:
    name = pod.interface
    inside = ["link set lo up", "link set eth0 addrgenmode none", "link set eth0 up"]
    for address, subnet in zip(pod.cidrs, pod.plan.subnets, strict=True):
        inside += [f"address add {address} dev eth0 nodad", f"route add default via {subnet[1]}"]
    commands = "\n".join(inside)
    finish_checksums = "" if IN_GUEST else f"nsenter --net=/run/netns/{name} ethtool -K eth0 tx off"
    return f"""
ip -batch - <<END
netns add {name}
link add name {name} mtu {CLUSTER_MTU} type veth peer name eth0 mtu {CLUSTER_MTU} address {pod.mac} netns {name}
link set dev {name} addrgenmode none
link set dev {name} up
END
{finish_checksums}
nsenter --net=/run/netns/{name} ip -batch - <<END
{commands}
END
"""
