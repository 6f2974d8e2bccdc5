"""One pod, and its forms in the API."""

import json
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from lab.addresses import Address, cidr, derived_mac
from lab.control_plane.api import Object
from lab.node.plan import Plan


def timestamp(seconds_ago: float = 0) -> str:
    return f"{datetime.now(UTC) - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Pod:
    namespace: str
    name: str
    plan: Plan
    # Its place in each of the plan's subnets.
    offset: int
    uid: str = ""
    wired: bool = False
    sandbox: str = field(default_factory=lambda: secrets.token_hex(32))

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    @property
    def addresses(self) -> list[Address]:
        return [subnet[self.offset] for subnet in self.plan.subnets]

    @property
    def cidrs(self) -> list[str]:
        return [cidr(subnet, self.offset) for subnet in self.plan.subnets]

    @property
    def mac(self) -> str:
        return derived_mac(self.addresses[0])

    @property
    def logical_port(self) -> str:
        return f"{self.namespace}_{self.name}"

    @property
    def interface(self) -> str:
        """The name of its OVS port, and of its namespace in /run/netns."""
        return self.sandbox[:15]

    @property
    def inside(self) -> tuple[str, ...]:
        """Put before a command on the pod's node, it runs the command on the pod's network."""
        return ("nsenter", f"--net=/run/netns/{self.interface}")

    def manifest(self, labels: dict[str, str], annotated: bool) -> Object:
        annotations = {"k8s.ovn.org/pod-networks": json.dumps({"default": self._network()})} if annotated else {}
        return {
            "metadata": {"name": self.name, "labels": labels, "annotations": annotations},
            "spec": {
                "nodeName": self.plan.name,
                "automountServiceAccountToken": False,
                "containers": [{"name": "main", "image": "localhost/lab", "ports": [{"containerPort": 8080}]}],
            },
        }

    def running_status(self, age: float = 0, ready: bool = True) -> Object:
        status = self._status("Running", ready, {"running": {"startedAt": timestamp(age)}}, timestamp(age))
        addresses = [{"ip": str(address)} for address in self.addresses]
        return status | {"podIP": addresses[0]["ip"], "podIPs": addresses}

    def stuck_status(self, age: float) -> Object:
        return self._status("Pending", False, {"waiting": {"reason": "ContainerCreating"}}, timestamp(age))

    def _status(self, phase: str, ready: bool, state: Object, since: str) -> Object:
        conditions = {"PodScheduled": True, "Initialized": True}
        conditions |= dict.fromkeys(("PodReadyToStartContainers", "ContainersReady", "Ready"), ready)
        container = {"name": "main", "image": "localhost/lab", "ready": ready, "restartCount": 0, "state": state}
        return {
            "phase": phase,
            "hostIP": str(self.plan.address),
            "startTime": since,
            "conditions": [
                {"type": kind, "status": str(holds), "lastTransitionTime": since} for kind, holds in conditions.items()
            ],
            "containerStatuses": [container],
        }

    def _network(self) -> Object:
        routers = [str(subnet[1]) for subnet in self.plan.subnets]
        network: Object = {"ip_addresses": self.cidrs, "mac_address": self.mac, "gateway_ips": routers}
        if len(routers) == 1:
            network |= {"ip_address": self.cidrs[0], "gateway_ip": routers[0]}
        if not self.plan.old_layout:
            network["role"] = "primary"
        return network
