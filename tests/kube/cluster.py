"""A real control plane and a bare machine beside it: all that a Kubernetes client needs."""

import secrets
from contextlib import ExitStack

from lab.control_plane import ControlPlane, objects
from lab.control_plane.pki import inline
from lab.host import Host
from lab.node.plan import Plan
from lab.node.pod import Pod, timestamp
from lab.options import Options

FIRST, SECOND, VIP = "192.0.2.2:6443", "192.0.2.3:6443", "172.30.0.1:443"
DARK = [f"192.0.2.{number}:6443" for number in range(200, 212)]  # the switch drops what is sent to them
SUBNETS = "k8s.ovn.org/node-subnets"


class Cluster:
    def __init__(self, folder, stack: ExitStack):
        options = Options(api_servers=2, control_plane_node=True)
        self.plan = Plan(options, 0)
        self.control_plane = ControlPlane(options, folder)
        stack.callback(self.control_plane.close)
        self.machine = Host("machine")
        stack.callback(self.machine.close)
        self.api, self.authority = self.control_plane.api, self.control_plane.authority
        self.control_plane.launch()
        self.control_plane.connect(self.machine, "eth0", self.plan.uplink_mac)
        self.machine.ip("address add 192.0.2.10/24 dev eth0", "link set eth0 up", "address add 172.30.0.1/32 dev lo")
        self.machine.ip(*(f"neighbour add {dark.split(':')[0]} lladdr 52:54:00:ff:ff:ff dev eth0" for dark in DARK))
        self.control_plane.populate()
        self.token = self.api.token("default", objects.AGENT_ACCOUNT)
        self.useless_token = self.api.token("default", "default")

    def kubeconfig(self, address=FIRST, **user):
        text = self.authority.kubeconfig(f"https://{address}", user or {"token": self.token})
        return text.replace("    server:", "    tls-server-name: kubernetes.default.svc\n    server:")

    def kubelet_pem(self, node):
        pair = self.authority.issue(node, f"/O=system:nodes/CN=system:node:{node}")
        return pair.certificate.read_text() + pair.key.read_text()

    def inline_kubelet(self, node):
        pair = self.authority.issue(node, f"/O=system:nodes/CN=system:node:{node}")
        return {"client-certificate-data": inline(pair.certificate), "client-key-data": inline(pair.key)}

    def create_node(self, name, labels=None):
        metadata = {"name": name, "labels": labels, "annotations": {SUBNETS: "first", "example.com/other": "x"}}
        return self.api.create("/api/v1/nodes", {"metadata": metadata})["metadata"]["uid"]

    def annotate(self, name, text):
        self.api.patch(f"/api/v1/nodes/{name}", {"metadata": {"annotations": {SUBNETS: text}}})

    def create_pod(self, node, *, stuck_for=None, namespace="default", spec=None, status=None):
        pod = Pod(namespace, f"pod-{secrets.token_hex(4)}", self.plan, 3)
        manifest = pod.manifest({}, annotated=stuck_for is None)
        manifest["spec"] |= {"nodeName": node, **(spec or {})}
        pod.uid = self.api.create(f"/api/v1/namespaces/{namespace}/pods", manifest)["metadata"]["uid"]
        usual = pod.running_status() if stuck_for is None else pod.stuck_status(stuck_for)
        self.api.patch(f"{pod.path}/status", {"status": usual | (status or {})})
        return pod

    def create_event(self, pod, reason, message, age=0):
        event = {
            "metadata": {"generateName": pod.name},
            "involvedObject": {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "lastTimestamp": timestamp(age),
        }
        self.api.create(f"/api/v1/namespaces/{pod.namespace}/events", event)
