"""A real kubelet and containerd on a node, with the controllers that turn a DaemonSet into a pod."""

import subprocess
from pathlib import Path

import yaml

from lab import programs
from lab.daemon import Daemon
from lab.deploy import cni
from lab.deploy.cgroup import CONFINED
from lab.deploy.podman import PAUSE_IMAGE
from lab.node import Node

_SOCKET = "/run/containerd/containerd.sock"
_CONTAINERD_CONFIG = f"""
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{cni.PLUGINS}"
"""
# The kubelet sets these unless they already have these values, and they belong to the real machine.
_KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
_CONTROLLERS = "daemonset,serviceaccount,root-ca-cert-publisher,garbagecollector"


class Kubelet:
    """The node needs a `private_cgroup`, and is of no use to other tests afterwards."""

    def __init__(self, node: Node, images: Path) -> None:
        programs.require("containers")
        self._node = node
        self._clear_the_node()
        self.networked_pod = cni.install(node)
        self._shield_kernel_settings()
        self._launch_controllers()
        self._start_containerd()
        node.run("ctr", "--namespace=k8s.io", "images", "import", images)
        self._start_kubelet()

    def kubectl(self, *arguments: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        control_plane = self._node.control_plane
        kubeconfig = {"KUBECONFIG": str(control_plane.admin_kubeconfig)}
        return control_plane.run("kubectl", *arguments, stdin=stdin, check=check, env=kubeconfig)

    def _clear_the_node(self) -> None:
        """A real kubelet would try to run the lab's make-believe pods. A DNS server goes on, unknown to the API."""
        node = self._node
        staying = [node.residents.dns] if node.residents.pods else []
        for pod in staying:
            node.residents.canary_process.kill()
            node.api.delete(pod.path)
        node.pods.remove([pod for pod in node.pods.all if pod not in staying])

    def _shield_kernel_settings(self) -> None:
        for folder in ("/proc/sys/kernel", "/proc/sys/vm"):
            self._node.run("mount", "--bind", "--read-only", folder, folder)
        for name, value in _KERNEL_SETTINGS.items():
            self._node.write(f"/run/lab/sysctl/{name}", f"{value}\n")
            self._node.run("mount", "--bind", f"/run/lab/sysctl/{name}", f"/proc/sys/{name}")

    def _launch_controllers(self) -> None:
        control_plane = self._node.control_plane
        common = [f"--kubeconfig={control_plane.admin_kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        manager = [f"--controllers={_CONTROLLERS}", f"--root-ca-file={control_plane.authority.root.certificate}"]
        manager += ["--flex-volume-plugin-dir=/var/lib/volume-plugins"]
        for name, options in (("kube-controller-manager", manager), ("kube-scheduler", [])):
            Daemon(control_plane, name, [name, *common, *options], lambda: True).launch()

    def _start_containerd(self) -> None:
        node = self._node
        node.write("/etc/containerd/config.toml", _CONTAINERD_CONFIG)
        Daemon(node, "containerd", [*CONFINED, "containerd"], node.path(_SOCKET).exists).start()

    def _start_kubelet(self) -> None:
        node = self._node
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{_SOCKET}",
            "authentication": {"x509": {"clientCAFile": str(node.control_plane.authority.root.certificate)}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [str(node.plan.families[0].dns_vip)] if node.residents.pods else [],
            "clusterDomain": "cluster.local",
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "localStorageCapacityIsolation": False,
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "makeIPTablesUtilChains": False,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
            # In /var/log/pods it would delete the lab's ovnkube logs as those of an unknown pod.
            "podLogsDir": "/var/log/lab/pods",
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        }
        node.write("/var/lib/kubelet/config.yaml", yaml.safe_dump(config))
        options = ["--config=/var/lib/kubelet/config.yaml", "--kubeconfig=/var/lib/kubelet/kubeconfig"]
        command = [*CONFINED, "kubelet", *options, f"--node-ip={node.plan.address}"]
        Daemon(node, "kubelet", command, self._has_reported).start()

    def _has_reported(self) -> bool:
        status = self._node.api.get(self._node.api_path)["status"]
        is_ready = any(item["type"] == "Ready" and item["status"] == "True" for item in status["conditions"])
        return is_ready and "pods" in status.get("allocatable", {})
