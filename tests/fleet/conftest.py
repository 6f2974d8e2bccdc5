"""Three real nodes with real agents, the second with TLS."""

import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from lab.cluster import Lab
from tests.fleet.laptop import FOR_READERS, Fleet


@pytest.fixture(scope="package")
def fleet():
    with ExitStack() as stack:
        lab = stack.enter_context(Lab(nodes=3))
        fleet = Fleet(lab)
        pair = lab.control_plane.authority.issue("agent", "/CN=nodeagent")
        tls = {"tls_server_config": {"cert_file": str(pair.certificate), "key_file": str(pair.key)}}
        (lab.folder / "web.yml").write_text(yaml.safe_dump(tls))
        for node in lab.nodes:
            options = ("--web.config.file", lab.folder / "web.yml") if node.name == "w1" else ()
            node.daemon = stack.enter_context(node.agent("--probe-timeout=2s", FOR_READERS, *options))
            fleet.add_pod(node.name, str(node.plan.address))
        for node in lab.nodes:
            node.daemon.wait_until_informed()
        yield fleet


@pytest.fixture
def add_node(fleet):
    """Adds a Node with no machine behind it, and with `pod` an agent's pod."""
    with ExitStack() as stack:

        def add(name, address=None, pod=None, annotations=None):
            status = {"addresses": [{"type": "InternalIP", "address": address}] if address else []}
            metadata = {"name": name, "labels": {"extra": "yes"}, "annotations": annotations}
            fleet.api.create("/api/v1/nodes", {"metadata": metadata, "status": status})
            stack.callback(fleet.api.delete, f"/api/v1/nodes/{name}")
            if pod is not None:
                stack.callback(fleet.api.delete, fleet.add_pod(name, address, **pod))

        yield add


@pytest.fixture
def impostor(fleet):
    """Starts a server that gives one answer to every request. Returns its port, and the headers that it gets."""
    with ExitStack() as stack:

        def serve(body, status=200, name=None):
            heard = []

            class Handler(BaseHTTPRequestHandler):
                def handle(self):
                    if self.rfile.peek(1).startswith(b"G"):
                        with suppress(ConnectionError):
                            super().handle()

                def version_string(self):
                    return name or "other"

                def do_GET(self):
                    heard.append(self.headers)
                    self.send_response(status)
                    self.end_headers()
                    self.wfile.write(body())

            server = fleet.lab.control_plane.call(lambda: ThreadingHTTPServer(("", 0), Handler))
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return server.server_port, heard

        yield serve
