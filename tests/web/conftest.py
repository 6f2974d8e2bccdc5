"""The real daemon on a bare machine, where it finds no cluster and sends nothing."""

import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection

import pytest

from lab import web
from lab.agent import Agent
from lab.control_plane.pki import Authority
from lab.host import Host


class Machine(Host):
    """Its addresses are not loopback ones, so a call to one of them comes from outside as far as the agent knows."""

    IPV4, IPV6, NEIGHBOUR = "192.0.2.10", "2001:db8::10", "192.0.2.20"

    def __init__(self):
        super().__init__("w0")
        self.write_hosts([])
        self.ip(*(f"address add {address} dev lo" for address in (self.IPV4, self.IPV6, self.NEIGHBOUR)))

    def agent(self, *arguments, port=9068):
        return Agent(self, arguments, None, port)

    def ask(self, address, path, headers=None, *, tls=None, method="GET", port=9068):
        if tls:
            return web.request(self, HTTPSConnection(address, port, timeout=60, context=tls), method, path, headers)
        return web.request(self, HTTPConnection(address, port, timeout=60), method, path, headers)


class Certificates(Authority):
    def __init__(self, folder):
        super().__init__(folder)
        self.folder = folder
        self.issue_server("server")

    def issue_server(self, name):
        return self.issue(name, f"/CN={name}", f"IP:{Machine.IPV4},IP:{Machine.IPV6},IP:127.0.0.1")

    def client(self, pair=None):
        context = ssl.create_default_context(cafile=self.root.certificate)
        if pair:
            context.load_cert_chain(pair.certificate, pair.key)
        return context

    def config(self, *lines):
        path = self.folder / "web.yaml"
        settings = ("cert_file: server.crt", "key_file: server.key", *lines)
        path.write_text("tls_server_config:\n" + "".join(f"  {line}\n" for line in settings))
        return path


@pytest.fixture
def machine():
    with closing(Machine()) as host:
        yield host


@pytest.fixture(scope="module")
def shared_machine():
    with closing(Machine()) as host:
        yield host


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


@pytest.fixture
def strangers(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("strangers"))
