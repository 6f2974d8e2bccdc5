"""One try at a target, timed phase by phase."""

import asyncio
import os
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Self

from nodeagent.model.addresses import split_host_port
from nodeagent.model.facts import MANAGEMENT_PORT, Phase, Probe
from nodeagent.model.text import duration, printable
from nodeagent.own_troubles import fair_timeout
from nodeagent.resolver import family_of

CONNECTED = "connected"
_PHASE_NAMES: dict[Phase, str] = {"dns": "name lookup", "tls": "TLS handshake", "http": "HTTP request"}


class WrongAnswer(OSError):
    """Something answered, but not in the protocol that was spoken."""


class Attempt:
    def __init__(self, target: str, first_phase: Phase) -> None:
        self.interface: str | None = None
        self._target = target
        self._phase = first_phase
        self._began = time.monotonic()
        self._seconds: dict[Phase, float] = {}

    def enter(self, phase: Phase) -> None:
        now = time.monotonic()
        self._seconds[self._phase] = round(now - self._began, 6)
        self._phase, self._began = phase, now

    async def run(self, steps: Callable[[Self], Awaitable[str]], timeout: float) -> Probe:
        """`steps` returns a few words on its success, or raises OSError. OwnTrouble means that there is no result."""
        name, rejected = None, False
        try:
            async with fair_timeout(timeout):
                detail = await steps(self)
        except OSError as error:
            name = _PHASE_NAMES.get(self._phase, self._phase)
            late = isinstance(error, TimeoutError)
            rejected = isinstance(error, ConnectionError | WrongAnswer | ssl.SSLError)
            detail = f"{name} timed out after {duration(timeout)}" if late else f"{name} failed: {_cause(error)}"
        self.enter(self._phase)
        return Probe(
            self._target, self._phase if name else None, detail, self.interface, self._seconds, rejected=rejected
        )


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return printable(error.reason or "protocol error").lower().replace("_", " ")
    if isinstance(error, socket.gaierror):
        return printable(error.strerror or "no address").lower()
    if error.errno:
        return os.strerror(error.errno).lower()
    return printable(str(error), 120) or "the connection was closed"


def open_socket(address: str, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
    return socket.socket(family_of(address), kind | socket.SOCK_NONBLOCK, protocol)


def bind_to_management_port(channel: socket.socket, name: str = MANAGEMENT_PORT) -> None:
    """So that a missing route cannot send the packet out by the default one."""
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, name.encode())


async def connect(connection: socket.socket, target: tuple[str, int], attempt: Attempt, *, by_mp0: bool) -> str:
    """The steps of an attempt at TCP. A refusal proves the way as well as a connection does."""
    if by_mp0:
        bind_to_management_port(connection)
        attempt.interface = MANAGEMENT_PORT
    attempt.enter("connect")
    try:
        await asyncio.get_running_loop().sock_connect(connection, target)
    except ConnectionRefusedError:
        return "reached, though it is not listening"
    return CONNECTED


async def probe_tcp(target: str, timeout: float, *, by_mp0: bool = False) -> Probe:
    host, port = split_host_port(target)

    async def steps(attempt: Attempt) -> str:
        with open_socket(host) as connection:
            return await connect(connection, (host, port), attempt, by_mp0=by_mp0)

    return await Attempt(target, "route").run(steps, timeout)
