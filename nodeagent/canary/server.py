"""Just enough HTTP for the agent and curl. http.server would bring the email package with it."""

import socket
import threading
import time
from contextlib import suppress

from nodeagent.canary import protocol
from nodeagent.canary.rounds import Rounds
from nodeagent.errors import InputError

CALLERS_AT_ONCE = 8  # the rest wait in the kernel's queue
MAX_REQUEST = 8 << 10
REQUEST_TIMEOUT = 2.0


def start_serving(rounds: Rounds) -> None:
    listener = _listen()
    for _ in range(CALLERS_AT_ONCE):
        threading.Thread(target=_serve, args=(listener, rounds), daemon=True).start()


def _listen() -> socket.socket:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    try:
        return socket.create_server(("", protocol.PORT), family=family, dualstack_ipv6=both, backlog=socket.SOMAXCONN)
    except OSError as error:
        hint = "The canary needs a pod of its own, off the host network"
        raise InputError(f"cannot listen on port {protocol.PORT}: {error.strerror}. {hint}") from error


def _serve(listener: socket.socket, rounds: Rounds) -> None:
    while True:
        try:
            connection, _ = listener.accept()
        except OSError:  # out of descriptors, most likely
            time.sleep(0.1)
            continue
        with connection, suppress(OSError):
            status, body = _respond(_read_request(connection), rounds)
            kind = "application/json" if body.startswith(b"{") else "text/plain"
            head = f"HTTP/1.0 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body) + 1}\r\n\r\n"
            connection.sendall(head.encode() + body + b"\n")


def _read_request(connection: socket.socket) -> bytes:
    """The whole head, because closing with some of it unread would reset the connection."""
    request, deadline = b"", time.monotonic() + REQUEST_TIMEOUT
    while b"\n\n" not in request.replace(b"\r", b"") and len(request) < MAX_REQUEST:
        connection.settimeout(max(deadline - time.monotonic(), 0))
        if not (chunk := connection.recv(MAX_REQUEST)):
            raise ConnectionAbortedError
        request += chunk
    return request


def _respond(request: bytes, rounds: Rounds) -> tuple[str, bytes]:
    if len(request) >= MAX_REQUEST:
        return "431 Request Header Fields Too Large", b"The request is too long."
    method, _, rest = request.decode("latin-1").partition(" ")
    path = rest.partition(" ")[0]
    if method != "GET":
        return "405 Method Not Allowed", b"Only GET is served."
    if path == "/healthz":
        return "200 OK", b"ok"
    if not (question := protocol.Question.from_path(path)):
        return "404 Not Found", b"This is nodeagent's canary. It serves /probe and /healthz."
    answer = rounds.answer(question)
    return ("200 OK", answer) if answer else ("503 Service Unavailable", b"The canary cannot probe: see its log.")
