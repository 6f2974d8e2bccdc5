"""HTTP connections that notice a dead peer, and reads that are bounded."""

import os
import socket
import ssl
from collections.abc import Callable

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from nodeagent import __version__
from nodeagent.kube.errors import ApiError, TooLarge, Unreachable, Untrusted
from nodeagent.model.text import printable
from nodeagent.resolver import family_of, resolve

# A silent peer is given up after 45 s. The probes also keep a load balancer from dropping an idle watch.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
# As the API server writes lists. A string cannot hold either, since its quotes are escaped, and no object of the
# core group has an array whose members have metadata.
_ITEMS = b'"items":['
_BETWEEN_ITEMS = b'},{"metadata":'


def new_session(*, reuse_connections: bool = True, compress: bool = False) -> aiohttp.ClientSession:
    """With no deadline and no limit on connections: callers set their own. It ignores proxy variables."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            resolver=_Resolver(),
            use_dns_cache=False,
            limit=0,
            force_close=not reuse_connections,
            socket_factory=_socket,
        ),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"nodeagent/{__version__}", "Accept-Encoding": "gzip" if compress else "identity"},
    )


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytearray:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise TooLarge(f"the answer is larger than {limit >> 20} MiB")
    return body


async def read_list(response: aiohttp.ClientResponse, limit: int, take: Callable[[bytearray], None]) -> bytearray:
    """Hand over arrays of a list's items as they arrive. Returns the list with the items that are left."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        end = body.rfind(_BETWEEN_ITEMS, -len(chunk) - len(_BETWEEN_ITEMS))
        if end > 0 and (start := body.find(_ITEMS, 0, end)) > 0:
            start += len(_ITEMS)
            array = body[start - 1 : end + 2]
            array[-1:] = b"]"  # in the comma's place, which spares another copy
            take(array)
            del body[start : end + 2]
        if len(body) > limit:
            raise ApiError(f"an object in the answer is larger than {limit >> 20} MiB")
    return body


async def read_lines(response: aiohttp.ClientResponse, limit: int, take: Callable[[bytes | bytearray], None]) -> None:
    unfinished = bytearray()
    async for chunk in response.content.iter_any():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            unfinished += end
            if unfinished and not unfinished.isspace():
                take(unfinished)
            unfinished = bytearray()  # at once, as a line can be megabytes and the next minutes away
        unfinished += rest
        if len(unfinished) > limit:
            raise ApiError(f"a line of the answer is longer than {limit >> 20} MiB")


def connection_error(address: str, error: Exception) -> Unreachable:
    """In our own words: aiohttp's can quote a request's headers or a proxy's URL."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = printable(getattr(error.certificate_error, "verify_message", "not valid"))
        return Untrusted(f"the certificate of {address} is not trusted: {why}")
    if isinstance(error, ssl.SSLError):
        return Untrusted(f"TLS with {address} failed")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return Unreachable(f"cannot resolve the name of {address}")
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        return Unreachable(f"cannot reach {address} through the proxy")
    if isinstance(error, OSError) and error.errno:
        return Unreachable(f"cannot reach {address}: {os.strerror(error.errno).lower()}")
    return Unreachable(f"the connection to {address} broke")


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):  # macOS lacks the first
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


class _Resolver(AbstractResolver):
    """aiohttp's own uses a thread that a dark name server can keep the process waiting for at exit."""

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_UNSPEC) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=family_of(address),
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await resolve(host, port)
        ]

    async def close(self) -> None:
        """It holds nothing."""
