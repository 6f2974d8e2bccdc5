"""ICMP echoes: one for a probe, or a volley of several sizes."""

import asyncio
import os
import socket
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from nodeagent.model.facts import MANAGEMENT_PORT, Probe
from nodeagent.sources.probes.attempt import Attempt, bind_to_management_port, open_socket
from nodeagent.sources.probes.prober import CannotProbe
from nodeagent.sources.probes.replies import collect

SMALL = 84  # bytes with the IP header, as ping(8) sends
_HEADER = struct.Struct("!BBHHH")  # type, code, checksum, identifier, sequence
_DONT_FRAGMENT = 2


class _Family(NamedTuple):
    protocol: int
    request: int
    reply: int
    header_bytes: int
    level: int
    discover_option: int  # Python names neither of these
    mtu_option: int


_IPV4 = _Family(socket.IPPROTO_ICMP, 8, 0, 20, socket.IPPROTO_IP, 10, 14)
_IPV6 = _Family(socket.IPPROTO_ICMPV6, 128, 129, 40, socket.IPPROTO_IPV6, 23, 24)


class Volley(NamedTuple):
    address: str
    mtu: int  # of the kernel's route there; 0 if there is none
    echoes: list[tuple[int, bool]]  # the size of each, and whether it was answered

    def of_size(self, size: int) -> list[bool]:
        return [answered for sent, answered in self.echoes if sent == size]

    @property
    def lost(self) -> int:
        return sum(not answered for _, answered in self.echoes)

    @property
    def is_silent(self) -> bool:
        return self.lost == len(self.echoes)


class _Pinger:
    def __init__(self, channel: socket.socket, address: str) -> None:
        self.answered: set[int] = set()
        self._channel = channel
        self._family = _IPV6 if ":" in address else _IPV4
        self._token = b"nodeagent:" + os.urandom(6)

    def forbid_fragments(self) -> int:
        """Returns the route's MTU, or a lower one that the kernel has learnt: packets over that do not vanish."""
        self._channel.setsockopt(self._family.level, self._family.discover_option, _DONT_FRAGMENT)
        return self._channel.getsockopt(self._family.level, self._family.mtu_option)

    def send(self, sequence: int, size: int = SMALL) -> None:
        body = self._token.ljust(size - self._family.header_bytes - _HEADER.size, b"\0")
        checksum = _checksum(_HEADER.pack(self._family.request, 0, 0, 0, sequence) + body)
        self._channel.send(_HEADER.pack(self._family.request, 0, checksum, 0, sequence) + body)

    def take(self, packet: bytes) -> None:
        # Found by the token, as a raw IPv4 socket puts the IP header in front.
        start = packet.find(self._token) - _HEADER.size
        if start >= 0 and packet[start] == self._family.reply:
            self.answered.add(_HEADER.unpack_from(packet, start)[-1])


async def ping(address: str, timeout: float, device: str = MANAGEMENT_PORT) -> Probe:
    """One echo through a management port."""
    with _icmp_socket(address) as channel:
        return await Attempt(address, "route").run(partial(_echo, channel, address, device), timeout)


async def _echo(channel: socket.socket, address: str, device: str, attempt: Attempt) -> str:
    bind_to_management_port(channel, device)
    channel.connect((address, 0))
    attempt.interface = device
    attempt.enter("echo")
    pinger = _Pinger(channel, address)
    pinger.send(1)
    while not pinger.answered:
        pinger.take(await asyncio.get_running_loop().sock_recv(channel, 256))
        await asyncio.sleep(0)  # a flood of other packets must not keep the deadline from striking
    return "echo reply"


async def volley(
    address: str,
    sizes: Callable[[int], Sequence[int]],
    timeout: float,
    *,
    spread: float = 0,
    hurry: float = 0,
    overlay: bool = True,
) -> Volley:
    """Sends echoes of the `sizes` for the route's MTU, evenly over `spread` seconds of the `timeout`.

    If some are answered within `hurry` seconds, the others get no longer than that.
    """
    with _icmp_socket(address) as channel:
        pinger = _Pinger(channel, address)
        try:
            if overlay:
                bind_to_management_port(channel)
            if "%" in address:  # only this form keeps the link of a link-local address
                channel.connect(socket.getaddrinfo(address, 0, flags=socket.AI_NUMERICHOST)[0][4])
            else:
                channel.connect((address, 0))
            mtu = pinger.forbid_fragments()
        except OSError:
            return Volley(address, 0, [(SMALL, False)])
        wanted = sizes(mtu)
        for sequence, size in enumerate(wanted):
            with suppress(OSError):  # the kernel reports an earlier packet's ICMP error here: one more is lost
                pinger.send(sequence, size)
            if spread:
                await collect(channel, pinger.take, lambda: False, time.monotonic() + spread / len(wanted))
        deadline = time.monotonic() + timeout - spread
        wait_for_all = partial(collect, channel, pinger.take, lambda: len(pinger.answered) >= len(wanted))
        if hurry:
            await wait_for_all(time.monotonic() + hurry)
        if not (hurry and pinger.answered):
            await wait_for_all(deadline)
    return Volley(address, mtu, [(size, sequence in pinger.answered) for sequence, size in enumerate(wanted)])


def _icmp_socket(address: str) -> socket.socket:
    protocol = (_IPV6 if ":" in address else _IPV4).protocol
    with suppress(PermissionError):
        return open_socket(address, socket.SOCK_DGRAM, protocol)
    try:
        return open_socket(address, socket.SOCK_RAW, protocol)
    except PermissionError:
        hint = "grant CAP_NET_RAW, or add our group to net.ipv4.ping_group_range"
        raise CannotProbe("not allowed to send ICMP", hint) from None


def _checksum(packet: bytes) -> int:
    """The one's complement sum of 16-bit words is the whole number's remainder by 0xFFFF."""
    return -int.from_bytes(packet + bytes(len(packet) % 2)) % 0xFFFF
