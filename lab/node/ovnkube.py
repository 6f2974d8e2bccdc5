"""Stands in for what shows that ovnkube and Multus run: a server that answers, and their pods in the API."""

import secrets
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress

from lab.control_plane import objects
from lab.control_plane.api import Api, Object
from lab.host import Host
from lab.node.pod import timestamp

OVNKUBE_NAMESPACE = "openshift-ovn-kubernetes"
OVNKUBE_CONTAINERS = ("ovn-controller", "northd", "nbdb", "sbdb", "ovnkube-controller")
_ANSWER = b'HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{"lastUpdated": "now","currentTime": "now"}'


class HealthPort:
    """ovnkube's port 10256, or with a `path`, a Unix socket that outlasts it."""

    def __init__(self, host: Host, path: str | None = None) -> None:
        self.frozen = False
        self._host = host
        self._path = path
        self._listener: socket.socket | None = None

    def open(self) -> None:
        if self._listener is None:
            self._listener = self._host.call(self._listen)
            threading.Thread(target=self._serve, args=(self._listener,), daemon=True).start()

    def close(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            listener.shutdown(socket.SHUT_RDWR)  # which ends the wait for a connection
            listener.close()

    def _listen(self) -> socket.socket:
        if self._path is None:
            return socket.create_server(("127.0.0.1", 10256))
        return socket.create_server(self._path, family=socket.AF_UNIX)

    def _serve(self, listener: socket.socket) -> None:
        while listener is self._listener:
            with suppress(OSError), listener.accept()[0] as connection:
                connection.settimeout(5)
                connection.recv(4096)
                if self.frozen:
                    connection.recv(1)  # until the caller gives up
                else:
                    connection.sendall(_ANSWER)


def running(since: float = 3600) -> Object:
    return {"state": {"running": {"startedAt": timestamp(since)}}, "restartCount": 0}


def waiting(reason: str = "ContainerCreating") -> Object:
    return {"state": {"waiting": {"reason": reason}}, "restartCount": 0}


def crash_looping() -> Object:
    last = {"exitCode": 1, "reason": "Error", "startedAt": timestamp(65), "finishedAt": timestamp(5)}
    return waiting("CrashLoopBackOff") | {"lastState": {"terminated": last}, "restartCount": 4}


class NetworkPod:
    def __init__(
        self,
        api: Api,
        node: str,
        namespace: str = OVNKUBE_NAMESPACE,
        app: str = "ovnkube-node",
        containers: Sequence[str] = OVNKUBE_CONTAINERS,
    ) -> None:
        self.name = f"{app}-{secrets.token_hex(3)[:5]}"
        self.path = f"/api/v1/namespaces/{namespace}/pods/{self.name}"
        self._api = api
        self._containers = containers
        objects.ensure_namespace(api, namespace)
        spec = {
            "nodeName": node,
            "hostNetwork": True,
            "automountServiceAccountToken": False,
            "containers": [{"name": name, "image": "localhost/lab"} for name in containers],
        }
        api.create(
            self.path.rpartition("/")[0], {"metadata": {"name": self.name, "labels": {"app": app}}, "spec": spec}
        )

    def report(self, usual: Object, others: dict[str, Object] | None = None) -> None:
        """Post its containers' status, as the kubelet would."""
        statuses = [
            {"name": name, "image": "localhost/lab", "ready": False, **(others or {}).get(name, usual)}
            for name in self._containers
        ]
        self._api.patch(f"{self.path}/status", {"status": {"phase": "Running", "containerStatuses": statuses}})

    def delete(self) -> None:
        self._api.delete(self.path)
