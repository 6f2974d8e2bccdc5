"""TCP connections that stop at the answer to their SYN. Each has a new source port, and so may take another path."""

import errno
import select
import socket
import struct
import time
from contextlib import suppress
from typing import NamedTuple, Self

from nodeagent.model.addresses import join_host_port
from nodeagent.sources.probes.attempt import bind_to_management_port, open_socket
from nodeagent.sources.probes.https import UNNOTICED
from nodeagent.sources.probes.replies import until_readable

_BATCHES = 4
_RETRANSMISSIONS = struct.Struct("100xI")  # tcpi_total_retrans


class HandshakeCount(NamedTuple):
    target: str
    sent: int
    answered: int  # accepted or refused
    lost: int  # unanswered, or answered only after the kernel had sent the SYN again


class Handshakes:
    """They are on their way while the caller does something else, so sound ones cost no wait of their own."""

    def __init__(self, address: str, port: int, *, overlay: bool = True) -> None:
        self._address, self._port, self._overlay = address, port, overlay
        self._waiting: dict[int, socket.socket] = {}
        self._sent = self._answered = self._in_time = 0

    def __enter__(self) -> Self:
        self._ended = select.epoll()
        return self

    def __exit__(self, *_: object) -> None:
        for channel in self._waiting.values():
            channel.close()
        self._ended.close()

    async def send(self, count: int, spread: float = 0) -> None:
        for number in range(1, count + 1):
            self._connect()
            if spread and number * _BATCHES % count < _BATCHES:
                await self._wait(spread / _BATCHES, whole=True)

    async def result(self, timeout: float) -> HandshakeCount:
        await self._wait(timeout)
        target = join_host_port(self._address, self._port)
        return HandshakeCount(target, self._sent, self._answered, self._sent - self._in_time)

    def _connect(self) -> None:
        self._sent += 1
        channel = open_socket(self._address)
        with suppress(OSError):
            for option in UNNOTICED:
                channel.setsockopt(*option)
            if self._overlay:
                bind_to_management_port(channel)
            if channel.connect_ex((self._address, self._port)) == errno.EINPROGRESS:
                self._ended.register(channel, select.EPOLLOUT)
                self._waiting[channel.fileno()] = channel
                return
        channel.close()

    async def _wait(self, seconds: float, *, whole: bool = False) -> None:
        """It looks once more at the end, so that the agent's own lateness loses no answer."""
        deadline = time.monotonic() + seconds
        self._take()
        while (whole or self._waiting) and time.monotonic() < deadline:
            await until_readable(self._ended.fileno(), deadline)
            self._take()

    def _take(self) -> None:
        for number, _ in self._ended.poll(0, len(self._waiting) + 1):
            with self._waiting.pop(number) as channel:
                if channel.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in (0, errno.ECONNREFUSED, errno.ECONNRESET):
                    info = channel.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _RETRANSMISSIONS.size)
                    self._answered += 1
                    self._in_time += _RETRANSMISSIONS.unpack(info) == (0,)
