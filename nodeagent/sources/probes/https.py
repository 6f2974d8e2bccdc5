"""An anonymous HTTPS request on a new connection."""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable
from functools import cache
from typing import NamedTuple

from nodeagent import __version__
from nodeagent.model.addresses import literal_address, split_host_port
from nodeagent.model.facts import Probe
from nodeagent.resolver import resolve
from nodeagent.sources.probes.attempt import Attempt, WrongAnswer

MAX_ANSWER = 16 << 10
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (\d{3})")

RouteLookup = Callable[[str], Awaitable[str | None]]


class Answer(NamedTuple):
    probe: Probe
    status: int | None
    body: bytes


@cache
def _tls() -> ssl.SSLContext:
    """Unverified: nothing secret is sent, and a certificate that we have no CA for still proves the path."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


async def get(target: str, path: str, timeout: float, route: RouteLookup, turn: int = 0) -> Answer:
    """`turn` chooses among the addresses of a name."""
    host, port = split_host_port(target)
    received = bytearray()
    # HTTP/1.0, so that the answer is not chunked and ends with the connection.
    request = f"GET {path} HTTP/1.0\r\nHost: {target}\r\nUser-Agent: nodeagent/{__version__}\r\n\r\n".encode()
    is_name = literal_address(host) is None

    async def steps(attempt: Attempt) -> str:
        addresses = await resolve(host, port)
        address = addresses[turn % len(addresses)]
        attempt.enter("route")
        attempt.interface = await route(address)
        attempt.enter("connect")
        # In two steps, so that a probe that is cancelled as its handshake ends still has a transport to abort.
        reader, writer = await asyncio.open_connection(address, port)
        try:
            attempt.enter("tls")
            await writer.start_tls(_tls(), server_hostname=host)
            attempt.enter("http")
            writer.write(request)
            while len(received) < MAX_ANSWER and (chunk := await reader.read(MAX_ANSWER)):
                received.extend(chunk)
        finally:
            writer.transport.abort()
        if status := _STATUS_LINE.match(received):
            return f"HTTP {int(status[1])}"
        raise WrongAnswer("the answer is not HTTP" if received else "the connection was closed")

    probe = await Attempt(target, "dns" if is_name else "route").run(steps, timeout)
    status = _STATUS_LINE.match(received)
    return Answer(probe, int(status[1]) if status else None, bytes(received.partition(b"\r\n\r\n")[2]))
