"""Accepts connections and keeps them bounded: each carries one small request, and lives for a few seconds."""

import asyncio
import asyncio.sslproto
import logging
import socket
import struct
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import cast

from aiohttp.web_protocol import RequestHandler
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response
from aiohttp.web_server import Server

from nodeagent.own_troubles import is_lack_of_descriptors
from nodeagent.web.access import is_loopback
from nodeagent.web.tls import TLS, TLSFiles

MAX_CONNECTIONS = 64  # a stalled TLS handshake holds about 50 KiB
MAX_REQUEST_BYTES = 32 << 10
LIFETIME = 15.0
# While every place is taken, a caller keeps its own for this long, unless more than so many queue behind it.
GRACE, PATIENT_QUEUE = 1.5, 64
GRACE_BEFORE_TLS = 5.0  # longer, as it cannot be told 503 yet
_QUEUE_LENGTH = struct.Struct("=24xI")  # what TCP_INFO gives as tcpi_unacked, for a listener
_TLS_HANDSHAKE = b"\x16"

# asyncio gives each TLS connection 256 KiB before its handshake, though a record is 16 KiB at most.
asyncio.sslproto.SSLProtocol.max_size = 32 << 10  # type: ignore[attr-defined, unused-ignore]

# aiohttp would log a traceback, with the caller's own bytes in it, for each malformed request.
_silent = logging.Logger(__name__, logging.CRITICAL + 1)

Answer = Callable[[BaseRequest, TLS | None], Awaitable[Response]]


class _Exchange(RequestHandler):
    """HTTP on one connection."""

    def __init__(self, server: Server, tls: TLS | None) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            logger=_silent,
            access_log=None,  # type: ignore[arg-type]
            tcp_keepalive=False,
            auto_decompress=False,
        )
        self.tls = tls
        self.is_answering = False
        self.has_answered = False
        self.ended = asyncio.Event()
        self._received = 0

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received <= MAX_REQUEST_BYTES:
            super().data_received(data)
        elif self.transport:
            limit = f"A request may have {MAX_REQUEST_BYTES >> 10} KiB at most."
            self.transport.write(_refusal(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, limit))
            self.force_close()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.ended.set()


class _Caller:
    """One connection, from its acceptance until its socket is closed."""

    def __init__(self, connection: socket.socket, peer: str, server: Server, tls_files: TLSFiles) -> None:
        self.peer = peer
        self._accepted_at = time.monotonic()
        self._needs_tls = tls_files.current() is not None and not is_loopback(peer)
        self._connection = connection
        self._server = server
        self._exchange: _Exchange | None = None
        self.task = asyncio.create_task(self._serve(tls_files), name="connection")
        self.task.add_done_callback(self._clean_up)
        self._timer = asyncio.get_running_loop().call_later(LIFETIME, self._expire)

    @property
    def holds_a_place(self) -> bool:
        """One that has just ended stays listed for a turn of the loop, and cannot be turned away."""
        return not (self.task.done() or self.task.cancelling())

    @property
    def waits_for_us(self) -> bool:
        return self._exchange is not None and self._exchange.is_answering

    @property
    def has_had_its_grace(self) -> bool:
        awaits_tls = self._needs_tls and not (self._exchange and self._exchange.transport)
        return time.monotonic() - self._accepted_at >= (GRACE_BEFORE_TLS if awaits_tls else GRACE)

    def turn_away(self) -> None:
        """With a 503, unless it is in a TLS handshake or already has its answer."""
        busy = _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The agent has too many callers. Try again.")
        exchange = self._exchange
        if exchange and exchange.tls:
            if exchange.transport and not exchange.has_answered:
                exchange.transport.write(busy)
        elif not (exchange and exchange.has_answered):
            with suppress(OSError):
                unread = b""
                with suppress(BlockingIOError):  # closing with unread bytes would reset the connection
                    unread = self._connection.recv(MAX_REQUEST_BYTES, socket.MSG_DONTWAIT)
                if not unread.startswith(_TLS_HANDSHAKE):
                    self._connection.send(busy, socket.MSG_DONTWAIT)
        self.task.cancel()

    def _expire(self) -> None:
        if self.waits_for_us:
            self._timer = asyncio.get_running_loop().call_later(LIFETIME, self._expire)
        else:
            self.task.cancel()

    def _clean_up(self, _: object) -> None:
        self._timer.cancel()
        if self._exchange is None:  # else a transport owns the socket
            self._connection.close()

    async def _serve(self, tls_files: TLSFiles) -> None:
        connection = self._connection
        try:
            connection.setblocking(False)
            await _readable(connection)
            tls = tls_files.current()
            if connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                await self._converse(tls)
            elif tls is None or (is_loopback(self.peer) and is_loopback(connection.getsockname()[0])):
                await self._converse(None)
            else:
                connection.recv(MAX_REQUEST_BYTES)  # closing with unread bytes would reset the connection
                # Go's words, which clients and people search for.
                connection.send(_refusal(HTTPStatus.BAD_REQUEST, "Client sent an HTTP request to an HTTPS server."))
        except (OSError, asyncio.CancelledError) as error:  # reset, refused in the handshake, or dropped by us
            # Its frames hold the TLS buffers in a cycle, and a crowd's would pile up until the next full collection.
            error.__traceback__ = None

    async def _converse(self, tls: TLS | None) -> None:
        exchange = self._exchange = _Exchange(self._server, tls)
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
            lambda: exchange, self._connection, ssl=tls.context if tls else None
        )
        try:
            await exchange.ended.wait()
        finally:
            if not exchange.ended.is_set():
                transport.abort()


class Connections:
    def __init__(self, answer: Answer, tls_files: TLSFiles) -> None:
        self._answer = answer
        self._tls_files = tls_files
        self._server = Server(self._respond, handler_cancellation=True)
        self._callers: dict[asyncio.Task[None], _Caller] = {}  # oldest first
        self._reserve = socket.socket(socket.AF_UNIX)  # a descriptor to answer with, when there is no other

    @asynccontextmanager
    async def accepting(self, listeners: Iterable[socket.socket]) -> AsyncIterator[None]:
        acceptors = [asyncio.create_task(self._accept(listener), name="accept") for listener in listeners]
        try:
            yield
        finally:
            tasks = [*acceptors, *self._callers]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._reserve.close()

    async def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            await _readable(listener)
            await self._make_room(listener)
            try:
                connection, (peer, *_) = listener.accept()
            except OSError as error:  # the caller has gone, or descriptors ran out
                if is_lack_of_descriptors(error):
                    self._reserve.close()
                await asyncio.sleep(0.05)
                continue
            caller = _Caller(connection, peer, self._server, self._tls_files)
            self._callers[caller.task] = caller
            caller.task.add_done_callback(self._part_with)

    def _part_with(self, task: asyncio.Task[None]) -> None:
        del self._callers[task]
        if self._reserve.fileno() < 0:
            with suppress(OSError):
                self._reserve = socket.socket(socket.AF_UNIX)

    async def _make_room(self, listener: socket.socket) -> None:
        """Wait for a place, or take the oldest of the peer with the most, if possible one that does not wait for us."""
        while len(callers := [caller for caller in self._callers.values() if caller.holds_a_place]) >= MAX_CONNECTIONS:
            counts = Counter(caller.peer for caller in callers)
            oldest = max(callers, key=lambda caller: (counts[caller.peer], not caller.waits_for_us))
            (queued,) = _QUEUE_LENGTH.unpack(
                listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _QUEUE_LENGTH.size)
            )
            if oldest.has_had_its_grace or queued > PATIENT_QUEUE:
                oldest.turn_away()
            else:
                await asyncio.sleep(0.02)

    async def _respond(self, request: BaseRequest) -> Response:
        exchange = cast(_Exchange, request.protocol)
        exchange.is_answering = True
        response = await self._answer(request, exchange.tls)
        exchange.is_answering, exchange.has_answered = False, True
        response.force_close()
        return response


async def _readable(handle: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(handle, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(handle)


def _refusal(status: HTTPStatus, why: str) -> bytes:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\nContent-Type: text/plain\r\n"
    return f"{head}Content-Length: {len(why) + 1}\r\n\r\n{why}\n".encode()
