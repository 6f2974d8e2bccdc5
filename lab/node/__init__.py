"""A worker with real Open vSwitch and OVN, and everything at OpenShift's paths."""

import secrets
import shutil
import subprocess
import uuid
from collections.abc import Mapping
from functools import partial

from lab.addresses import API_NAME, API_PORT
from lab.agent import Agent
from lab.container_log import ContainerLog
from lab.control_plane import ControlPlane
from lab.host import Host
from lab.node import gateway, health, local_gateway, logical, mp0, registration
from lab.node.ovn import Databases, Ovn
from lab.node.ovnkube import HealthPort, NetworkPod
from lab.node.ovs import DATABASE_LOG, VSWITCHD_LOG, Ovs
from lab.node.plan import Plan
from lab.node.pod import Pod
from lab.node.pods import Pods
from lab.node.residents import Residents
from lab.waiting import wait_until


class Node(Host):
    def __init__(self, plan: Plan, control_plane: ControlPlane) -> None:
        super().__init__(plan.name)
        self.plan = plan
        self.control_plane = control_plane
        self.api = control_plane.api
        self.api_path = f"/api/v1/nodes/{plan.name}"
        self.active_faults: list[str] = []
        self.health_port = HealthPort(self)
        self.ovnkube_pod: NetworkPod | None = None
        # The lab's other nodes.
        self.peers: list[Node] = []

    def boot(self, central: Databases | None = None) -> None:
        """All that needs no API."""
        plan = self.plan
        pod_logs = f"/var/log/pods/openshift-ovn-kubernetes_ovnkube-node-{secrets.token_hex(3)[:5]}_{uuid.uuid4()}"
        ovnkube = "ovnkube-node" if plan.old_layout else "ovnkube-controller"
        self.ovnkube_log = ContainerLog(self.path(f"{pod_logs}/{ovnkube}/0.log"))
        self.controller_log = ContainerLog(self.path(f"{pod_logs}/ovn-controller/0.log"))
        self.ovs = Ovs(self)
        self.ovn = Ovn(self, plan, self.controller_log, central)
        self.pods = Pods(self, plan, self.api, self.ovs, self.ovn, self.ovnkube_log)
        self.residents = Residents(self, self.pods, self.ovn)
        self._prepare_host()
        self.ovs.start(plan, self.ovn.remote)
        gateway.configure(self, self.ovs, plan)
        mp0.configure(self, self.ovs, plan)
        mp0.add_rules(self, plan)
        if plan.local_gateway:
            local_gateway.add_masquerade(self, plan)
        self.ovn.start()
        self.ovn.nbctl(*logical.network(plan), *logical.subnet(plan, plan))
        self.ovnkube_log.append_klog("I", "ovnkube.go:137", f"Node {self.name} is ready for pods")
        self.health_port.open()

    def close(self) -> None:
        self.health_port.close()
        super().close()

    def join(self) -> None:
        self.register(self.plan)
        self.add_check_target(self.plan)
        if self.plan.options.canary:
            self.residents.move_in(self.plan)

    @property
    def canary(self) -> Pod:
        return self.residents.canary

    def register(self, plan: Plan) -> None:
        """Create the Node, deleting it first if it exists."""
        self.api.delete(self.api_path)
        self.api.create("/api/v1/nodes", registration.node_object(plan))

    def annotate(self, annotations: Mapping[str, str | None]) -> None:
        self.api.patch(self.api_path, {"metadata": {"annotations": annotations}})

    def add_check_target(self, plan: Plan) -> None:
        """The pod that OpenShift runs on every node for others to probe. Here it refuses connections."""
        (self.check_target,) = self.pods.add(
            app="network-check-target", namespace="openshift-network-diagnostics", plan=plan
        )

    def resolve_api_name(self, resolvable: bool = True) -> None:
        api = [(self.control_plane.addresses[0], API_NAME)] if resolvable else []
        self.write_hosts([(self.plan.address, self.name), *api])

    def restart_vswitchd(self) -> None:
        """Start ovs-vswitchd anew, and put back the flows that ovnkube would."""
        self.ovs.vswitchd.restart()
        gateway.add_flows(self.ovs, self.plan)

    def wait_until_healthy(self) -> None:
        wait_until(self.ovn.controller_is_connected, f"{self.name}'s ovn-controller to connect")
        self.ovn.wait_for_flows()
        for subnet in self.plan.subnets:
            wait_until(partial(health.answers_ping, self, subnet[1]), f"{self.name} to reach its router {subnet[1]}")
        targets = [(self.plan.families[0].vip, 443)]
        if self.check_target in self.pods.all:  # a node with a real kubelet has none
            targets += [(address, 8080) for address in self.check_target.addresses]
        targets += [(address, API_PORT) for address in self.control_plane.addresses]
        for address, port in targets:
            wait_until(partial(health.answers_tcp, self, address, port), f"{self.name} to reach {address}")
        if self.plan.options.tunnels:
            # Peers' faults are theirs to heal. The first packet to a peer is lost while OVS resolves its address.
            for subnet in (subnet for peer in self.peers if not peer.active_faults for subnet in peer.plan.subnets):
                wait_until(partial(health.answers_ping, self, subnet[2]), f"{self.name} to reach its peer {subnet[2]}")
        if self.plan.options.canary:
            self.residents.wait_until_healthy()

    def forget(self) -> None:
        """Remove extra pods, the agent's state and past log lines, so that the next agent sees no history."""
        self.pods.remove([pod for pod in self.pods.all if pod not in (self.check_target, *self.residents.pods)])
        if self.ovnkube_pod:
            self.ovnkube_pod.delete()
            self.ovnkube_pod = None
        self.forget_history()

    def forget_history(self) -> None:
        shutil.rmtree(self.path("/var/lib/nodeagent"), ignore_errors=True)
        for log in (self.path(VSWITCHD_LOG), self.path(DATABASE_LOG), self.ovnkube_log.path):
            log.write_text("")
        # In the old layout this line is the only record of mp0 that a node has.
        claim = f"|{self.plan.management_port}: Claiming "
        claims = [line for line in self.controller_log.path.read_text().splitlines(keepends=True) if claim in line]
        self.controller_log.path.write_text("".join(claims[-1:]))

    def agent(self, *arguments: object, env: Mapping[str, str] | None = None, port: int | None = 9068) -> Agent:
        return Agent(self, arguments, env, port)

    def diagnose(self, *arguments: object, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
        return self.run("nodeagent", "diagnose", *arguments, env=env, check=False)

    def _prepare_host(self) -> None:
        # A new namespace copies some of these from the machine. Pods' veths must not answer for the host's addresses.
        self.sysctl({"ipv4/ip_forward": 0, "ipv4/conf/all/rp_filter": 0, "ipv4/conf/default/rp_filter": 0})
        self.sysctl({"ipv4/conf/default/arp_ignore": 1})
        self.control_plane.connect(self, gateway.UPLINK, self.plan.uplink_mac)
        gateway.prepare_uplink(self)
        self.resolve_api_name()
        # Nothing listens there, so a name that is not in /etc/hosts fails at once.
        self.write("/etc/resolv.conf", f"nameserver {self.plan.families[0].gateway}\n")
        registration.write_credentials(self, self.control_plane.authority)
