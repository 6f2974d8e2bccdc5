"""The cluster administrator's client. It connects from the control plane, so no fault of a node stops it."""

import json
import ssl
from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPSConnection
from typing import Any

from lab import web
from lab.addresses import API_PORT, Address
from lab.control_plane.pki import Authority, KeyPair
from lab.errors import LabError
from lab.host import Host

Object = dict[str, Any]


class ApiError(LabError):
    def __init__(self, request: str, response: web.Response) -> None:
        super().__init__(f"{request} answered {response.status}: {response.text[:500]}")
        self.status = response.status


class Api:
    """Paths are whole, such as `/api/v1/nodes/w0`."""

    def __init__(self, host: Host, address: Address, authority: Authority, admin: KeyPair) -> None:
        self._host = host
        self._address = str(address)
        self._tls = ssl.create_default_context(cafile=authority.root.certificate)
        self._tls.load_cert_chain(admin.certificate, admin.key)

    def get(self, path: str) -> Object:
        return self._exchange("GET", path)

    def create(self, collection: str, body: Object) -> Object:
        return self._exchange("POST", collection, body)

    def create_all(self, collection: str, bodies: Iterable[Object]) -> None:
        """On one connection, as a handshake costs more than a request."""
        with closing(HTTPSConnection(self._address, API_PORT, timeout=60, context=self._tls)) as connection:
            self._host.call(connection.connect)
            for body in bodies:
                connection.request("POST", collection, json.dumps(body), {"Content-Type": "application/json"})
                answer = connection.getresponse()
                response = web.Response(answer.status, answer.headers, answer.read().decode())
                if response.status >= 300:
                    raise ApiError(f"POST {collection}", response)

    def patch(self, path: str, body: Object) -> Object:
        """A JSON merge patch: None removes a key."""
        return self._exchange("PATCH", path, body)

    def delete(self, path: str) -> None:
        """Delete at once, as no kubelet is there to confirm a pod's end. What is already gone is no error."""
        try:
            self._exchange("DELETE", path, {"gracePeriodSeconds": 0})
        except ApiError as error:
            if error.status != 404:
                raise

    def token(self, namespace: str, account: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return str(self.create(path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def answers(self, path: str) -> bool:
        try:
            return self.request("GET", path).status == 200
        except OSError:
            return False

    def request(self, method: str, path: str, body: Object | None = None) -> web.Response:
        connection = HTTPSConnection(self._address, API_PORT, timeout=60, context=self._tls)
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        return web.request(self._host, connection, method, path, headers, None if body is None else json.dumps(body))

    def _exchange(self, method: str, path: str, body: Object | None = None) -> Object:
        response = self.request(method, path, body)
        if response.status >= 300:
            raise ApiError(f"{method} {path}", response)
        return dict(response.json())
