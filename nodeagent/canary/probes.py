"""The probe of the VIP, which carries no credentials, and the words for a result."""

import errno
import os
import re
import select
import socket
import ssl
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from nodeagent import __version__
from nodeagent.canary.protocol import FailedPhase, Question, Result
from nodeagent.canary.race import Race, race
from nodeagent.canary.targets import Endpoint
from nodeagent.model.addresses import join_host_port
from nodeagent.model.text import duration

# Only the connect is tried so often. As many handshakes from each node would swamp the servers that are left.
VIP_TRIES = 16
# A connection proves most of the way, and costs the API server next to nothing.
REQUEST_EVERY = 60.0

T = TypeVar("T")

_MOST_WAITS = 32  # in one step; a handshake is a few segments
_PATIENCE_WHILE_DOWN = 0.9  # of the timeout: at 1 s the kernel would send a second SYN

_RESET_AT_CLOSE = struct.pack("ii", 1, 0)
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (\d{3})")


class VipProbe:
    def __init__(self, target: Endpoint) -> None:
        self._target = target
        self._request_due = 0.0
        self._stall: tuple[FailedPhase, str] | None = None  # of the last request; a mere connection does not end it
        # Unverified: nothing secret is sent, and a certificate that we have no CA for still proves the path.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname = False
        self._tls.verify_mode = ssl.CERT_NONE

    def run(self, question: Question) -> Result:
        timeout, api_down = question
        began, tries = time.monotonic(), 1 if api_down else VIP_TRIES
        timeout *= _PATIENCE_WHILE_DOWN if api_down else 1
        outcome = race(
            self._target,
            socket.SOCK_STREAM,
            begin=lambda connection: connect(connection, self._target),
            answered=is_connected,
            tries=tries,
            timeout=timeout,
        )
        if outcome.winner is None:
            return lost(self._target, began, outcome, "connect", timeout)
        detail = "connected"
        with outcome.winner as connection:
            if began >= self._request_due or (self._stall and not api_down):
                self._request_due = began + REQUEST_EVERY
                phase, detail = self._request(connection, timeout)
                self._stall = (phase, detail) if phase else None
        phase, detail = self._stall or (None, detail)
        return result(self._target, began, outcome, phase, detail)

    def _request(self, connection: socket.socket, timeout: float) -> tuple[FailedPhase | None, str]:
        host = join_host_port(*self._target)
        request = f"GET /version HTTP/1.0\r\nHost: {host}\r\nUser-Agent: nodeagent-canary/{__version__}\r\n\r\n"
        phase: FailedPhase = "tls"
        try:
            with self._tls.wrap_socket(connection, do_handshake_on_connect=False) as channel:
                _when_ready(channel, channel.do_handshake, timeout)
                phase = "http"
                channel.send(request.encode())
                status = _STATUS_LINE.match(_when_ready(channel, channel.read, timeout))
        except OSError as error:
            name = "TLS handshake" if phase == "tls" else "HTTP request"
            return phase, _why(name, None if isinstance(error, TimeoutError) else error, timeout)
        return (None, f"HTTP {int(status[1])}") if status else ("http", "HTTP request failed: the answer is not HTTP")


def _when_ready(channel: ssl.SSLSocket, operation: Callable[[], T], timeout: float) -> T:
    """Only silence times out. A deadline for the whole step would strike while the canary waits for a CPU."""
    readable = select.poll()
    readable.register(channel, select.POLLIN)
    for _ in range(_MOST_WAITS):
        try:
            return operation()
        except ssl.SSLWantReadError:
            if not readable.poll(timeout * 1000):
                break
    raise TimeoutError


def connect(connection: socket.socket, target: Endpoint) -> None:
    # As a load balancer's health check: a reset takes the place of the last ACK, so the server has nothing to log.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_AT_CLOSE)
    with suppress(BlockingIOError):
        connection.connect(target)


def is_connected(connection: socket.socket) -> bool:
    if number := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(number, os.strerror(number))
    return True


def lost(target: Endpoint, began: float, outcome: Race, phase: FailedPhase, timeout: float) -> Result:
    error = outcome.errors[-1] if len(outcome.errors) == outcome.tries else None
    if error and error.errno == errno.ENETUNREACH:
        phase = "route"
    return result(target, began, outcome, phase, _why("query" if phase == "echo" else phase, error, timeout))


def _why(step: str, error: OSError | None, timeout: float) -> str:
    if error is None:
        return f"{step} timed out after {duration(timeout)}"
    cause = error.reason if isinstance(error, ssl.SSLError) else error.strerror
    return f"{step} failed: {(cause or 'protocol error').lower().replace('_', ' ')}"


def result(target: Endpoint, began: float, outcome: Race, phase: FailedPhase | None, detail: str) -> Result:
    return Result(
        target=join_host_port(*target),
        failed_phase=phase,
        detail=detail,
        seconds=round(time.monotonic() - began, 6),
        tries=outcome.tries,
        refused=sum(isinstance(error, ConnectionRefusedError) for error in outcome.errors) == outcome.tries,
    )
