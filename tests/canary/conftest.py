"""A pod made of namespaces, with the real canary in it and stand-ins for the two services on its loopback."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

import pytest

from lab.host import Host
from lab.waiting import wait_until
from nodeagent.canary import protocol

VIP, DNS = "127.30.0.1", "127.30.0.10"
ENVIRONMENT = {"KUBERNETES_SERVICE_HOST": VIP, "KUBERNETES_SERVICE_PORT": "443"}


def reply_with(code):
    return lambda query: query[:2] + bytes([0x81, 0x80 | code]) + query[4:]


class PodWithCanary:
    def __init__(self, host, tls, stack):
        self.host, self._tls, self._stack = host, tls, stack
        self.requests, self.queries = [], []
        self.stalling = set()  # addresses of the API
        self.dns_reply = reply_with(0)
        host.write("/etc/resolv.conf", f"search nodeagent.svc.lab.test svc.lab.test lab.test\nnameserver {DNS}\n")

    def start(self, program=(sys.executable, "-m", "nodeagent"), env=ENVIRONMENT):
        self.process = self.host.popen(*program, "canary", env=env, stderr=subprocess.PIPE)
        self._stack.callback(self.process.stderr.close)
        assert "listens on port 9068" in self.process.stderr.readline()
        return self

    def serve_api(self, address=VIP):
        listener = self._bound(address, 443, socket.SOCK_STREAM)
        listener.listen()

        def answer():
            connection, _ = listener.accept()
            if address in self.stalling:
                self._stack.enter_context(connection)
                return
            with connection, suppress(OSError), self._tls.wrap_socket(connection, server_side=True) as channel:
                self.requests.append(channel.recv(4096))
                channel.sendall(b"HTTP/1.0 403 Forbidden\r\n\r\n")

        self._repeat(answer, listener)

    def serve_dns(self, address=DNS):
        channel = self._bound(address, 53, socket.SOCK_DGRAM)

        def answer():
            query, sender = channel.recvfrom(512)
            if sender is None:
                raise ConnectionAbortedError
            self.queries.append(query)
            channel.sendto(self.dns_reply(query), sender)

        self._repeat(answer, channel)

    def _bound(self, address, port, kind):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        channel = self._stack.enter_context(self.host.call(lambda: socket.socket(family, kind)))
        channel.bind((address, port))
        return channel

    def _repeat(self, answer, channel):
        def loop():
            with suppress(OSError):
                while True:
                    answer()

        def stop():
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=loop, daemon=True).start()
        self._stack.callback(stop)

    def firewall(self, *rules):
        chain = f"chain in {{ type filter hook input priority 0; {'; '.join(rules)}\n}}"
        self.host.run("nft", "-f", "-", stdin=f"flush ruleset\ntable inet test {{ {chain}\n}}\n")

    def connect(self, address="127.0.0.1"):
        return self.host.call(lambda: socket.create_connection((address, protocol.PORT), 60))

    def send(self, request, address="127.0.0.1"):
        with self.connect(address) as connection, connection.makefile("rb") as reply:
            connection.sendall(request)
            head, _, body = reply.read().partition(b"\r\n\r\n")
        return int(head.split()[1]), body

    def ask(self, timeout=10, api_down=False, address="127.0.0.1"):
        status, body = self.send(f"GET {protocol.Question(timeout, api_down).path} HTTP/1.0\r\n\r\n".encode(), address)
        assert status == 200
        return json.loads(body)

    def ask_afresh(self, **question):
        """A round that began after this call."""
        now = time.monotonic_ns() // 1000
        return wait_until(lambda: (got := self.ask(**question))["round"] > now and got, "a new round", interval=0.2)


@pytest.fixture
def pod(server_tls):
    with ExitStack() as stack:
        host = Host("canary")
        stack.callback(host.close)
        yield PodWithCanary(host, server_tls, stack)
