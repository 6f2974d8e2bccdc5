"""An anonymous HTTPS request on a new connection, and the cheaper connection that stops short of one."""

import re
import socket
import ssl
import struct
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from aiohappyeyeballs import start_connection
from msgspec.structs import replace

from nodeagent import __version__
from nodeagent.model.addresses import literal_address, split_host_port
from nodeagent.model.facts import Probe
from nodeagent.resolver import family_of, resolve
from nodeagent.sources.probes.attempt import Attempt, WrongAnswer, open_socket
from nodeagent.sources.probes.replies import until_readable

MAX_ANSWER = 16 << 10
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (\d{3})")
SocketOption = tuple[int, int, int | bytes]
UNNOTICED: list[SocketOption] = [
    (socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0),
    (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)),
]

T = TypeVar("T")
RouteLookup = Callable[[str], Awaitable[str | None]]


class Answer(NamedTuple):
    probe: Probe
    status: int | None
    body: bytes


def request_for(target: str, path: str) -> bytes:
    """HTTP/1.0, so that the answer is not chunked and ends with the connection."""
    return f"GET {path} HTTP/1.0\r\nHost: {target}\r\nUser-Agent: nodeagent/{__version__}\r\n\r\n".encode()


async def get(
    target: str,
    path: str,
    timeout: float,
    route: RouteLookup,
    turn: int = 0,
    tries: int = 1,
    *,
    segment: int | None = None,
) -> Answer:
    """A later `turn` tries a name's next address, and offers every curve. Only one of the `tries` gets a request.

    `segment` caps the size of TCP's segments, in both directions.
    """
    host, port = split_host_port(target)
    received = bytearray()
    options = [(socket.IPPROTO_TCP, socket.TCP_MAXSEG, segment)] if segment else []

    async def steps(attempt: Attempt) -> str:
        address = await _find_the_way(attempt, host, port, route, turn)
        with await _first_to_connect(address, port, tries, timeout / 2, options) as connection:
            attempt.enter("tls")
            tls = unverified_tls(frugal=turn == 0)
            with tls.wrap_socket(connection, server_hostname=host, do_handshake_on_connect=False) as channel:
                await _when_ready(channel, channel.do_handshake)
                attempt.enter("http")
                channel.send(request_for(target, path))
                while len(received) < MAX_ANSWER and (chunk := await _when_ready(channel, channel.read)):
                    received.extend(chunk)
        if not _STATUS_LINE.match(received):
            raise WrongAnswer("the answer is not HTTP" if received else "the connection was closed")
        return "answered"

    probe = await _attempt(target, host).run(steps, timeout)
    status = _STATUS_LINE.match(received)
    if status:  # the path is proven, even if the rest of the answer never came
        probe = replace(probe, failed_phase=None, detail=f"HTTP {int(status[1])}")
    return Answer(probe, int(status[1]) if status else None, bytes(received.partition(b"\r\n\r\n")[2]))


async def get_version(
    target: str, timeout: float, route: RouteLookup, turn: int = 0, tries: int = 1, *, segment: int | None = None
) -> Probe:
    return (await get(target, "/version", timeout, route, turn, tries, segment=segment)).probe


async def connect(target: str, timeout: float, route: RouteLookup, turn: int = 0, tries: int = 1) -> Probe:
    """As a load balancer's health check: a reset takes the place of the last ACK, so the server has nothing to log."""
    host, port = split_host_port(target)

    async def steps(attempt: Attempt) -> str:
        address = await _find_the_way(attempt, host, port, route, turn)
        (await _first_to_connect(address, port, tries, timeout / 2, UNNOTICED)).close()
        return "connected"

    return await _attempt(target, host).run(steps, timeout)


def _attempt(target: str, host: str) -> Attempt:
    return Attempt(target, "route" if literal_address(host) else "dns")


async def _find_the_way(attempt: Attempt, host: str, port: int, route: RouteLookup, turn: int) -> str:
    addresses = await resolve(host, port)
    address = addresses[turn % len(addresses)]
    attempt.enter("route")
    attempt.interface = await route(address)
    attempt.enter("connect")
    return address


async def _first_to_connect(
    address: str, port: int, tries: int, within: float, options: Sequence[SocketOption]
) -> socket.socket:
    """Each try starts when the one before has failed, or has had its share of the time."""
    way = (family_of(address), socket.SOCK_STREAM, 0, "", (address, port))

    def new_socket(_: object) -> socket.socket:
        connection = open_socket(address)
        for option in options:
            connection.setsockopt(*option)
        return connection

    return await start_connection([way] * tries, happy_eyeballs_delay=within / tries, socket_factory=new_socket)


@cache
def unverified_tls(*, frugal: bool) -> ssl.SSLContext:
    """Unverified: nothing secret is sent, and a certificate that we have no CA for still proves the path."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if frugal:
        context.set_ecdh_curve("prime256v1")  # a system that prefers P-384 would triple a probe's cost
    return context


async def _when_ready(channel: ssl.SSLSocket, operation: Callable[[], T]) -> T:
    """asyncio's TLS streams cost as much again as the handshake. What we send always fits the socket's buffer."""
    while True:
        try:
            return operation()
        except ssl.SSLWantReadError:
            await until_readable(channel.fileno())
