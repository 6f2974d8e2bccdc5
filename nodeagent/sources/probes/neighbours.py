"""Who has an address on a link, by ARP or IPv6's neighbour discovery.

The kernel's own table is not asked, as it believes an answer for half a minute.
"""

import socket
import struct
import time
from collections.abc import Callable

from nodeagent.model.addresses import address as parsed
from nodeagent.sources.probes.attempt import open_socket
from nodeagent.sources.probes.replies import collect

_ETH_P_ARP, _ETHERNET = 0x0806, 1
_ARP = struct.Struct("!HHBBH6s4s6s4s")
_ARP_REQUEST, _ARP_REPLY = 1, 2
_BROADCAST = "ff:ff:ff:ff:ff:ff"
_SOLICITATION, _ADVERTISEMENT = 135, 136
_SOLICITED_NODES = socket.inet_pton(socket.AF_INET6, "ff02::1:ff00:0")[:13]
_SOURCE_MAC_OPTION, _TARGET_MAC_OPTION = b"\x01\x01", b"\x02\x01"
_ICMP6_FILTER = 1
_ONLY_ADVERTISEMENTS = (((1 << 256) - 1) ^ (1 << _ADVERTISEMENT)).to_bytes(32, "little")
MAX_ANSWERS = 8
NO_MAC = ""


class Asking:
    """One link's questions. `tries` requests are spread over half of the timeout. They raise OSError."""

    def __init__(self, interface: str, own_mac: str, timeout: float, tries: int) -> None:
        self._interface = interface
        self._own_mac = bytes.fromhex(own_mac.replace(":", ""))
        self._timeout = timeout
        self._tries = tries

    async def resolve(self, address: str, source: str, known_mac: str | None) -> str | None:
        """The MAC that has the address: NO_MAC for an answer that names none, and None for no answer."""
        if ":" in address:
            answers = await self._solicit(address)
        else:  # as the kernel does, it spares the other machines a broadcast while the answer is known
            answers = await self._arp(address, source, known_mac or _BROADCAST, bool)
        return next(iter(answers), None)

    async def claimants(self, address: str) -> list[str]:
        """Every MAC that answers for it. The request names no sender (RFC 5227), so that it changes no ARP table."""
        return await self._arp(address, "0.0.0.0", _BROADCAST, lambda answers: False)

    async def _arp(self, address: str, source: str, to: str, is_enough: Callable[[list[str]], bool]) -> list[str]:
        sought = parsed(address).packed
        fields = (_ETHERNET, 0x0800, 6, 4, _ARP_REQUEST, self._own_mac, parsed(source).packed, bytes(6), sought)
        destination = (self._interface, _ETH_P_ARP, 0, 0, bytes.fromhex(to.replace(":", "")))

        def read(packet: bytes) -> str | None:
            *_, operation, mac, sender, _, _ = _ARP.unpack_from(packet.ljust(_ARP.size, b"\0"))
            return str(mac.hex(":")) if (operation, sender) == (_ARP_REPLY, sought) else None

        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
            channel.bind((self._interface, _ETH_P_ARP))
            return await self._ask(channel, lambda: channel.sendto(_ARP.pack(*fields), destination), read, is_enough)

    async def _solicit(self, address: str) -> list[str]:
        sought = parsed(address).packed
        request = bytes([_SOLICITATION]) + bytes(7) + sought + _SOURCE_MAC_OPTION + self._own_mac
        group = socket.inet_ntop(socket.AF_INET6, _SOLICITED_NODES + sought[13:])
        destination = (group, 0, 0, socket.if_nametoindex(self._interface))

        def read(packet: bytes) -> str | None:
            if packet[:1] != bytes([_ADVERTISEMENT]) or packet[8:24] != sought:
                return None
            return packet[26:32].hex(":") if packet[24:26] == _TARGET_MAC_OPTION else NO_MAC

        with open_socket(address, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as channel:
            channel.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, self._interface.encode())
            channel.setsockopt(socket.IPPROTO_ICMPV6, _ICMP6_FILTER, _ONLY_ADVERTISEMENTS)
            channel.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
            return await self._ask(channel, lambda: channel.sendto(request, destination), read, bool)

    async def _ask(
        self,
        channel: socket.socket,
        send: Callable[[], object],
        read: Callable[[bytes], str | None],
        is_enough: Callable[[list[str]], bool],
    ) -> list[str]:
        answers: list[str] = []

        def take(packet: bytes) -> None:
            if (mac := read(packet)) is not None and mac not in answers and len(answers) < MAX_ANSWERS:
                answers.append(mac)

        gap = self._timeout / 2 / self._tries
        for remaining in reversed(range(self._tries)):
            send()
            wait = gap if remaining else gap + self._timeout / 2
            await collect(channel, take, lambda: is_enough(answers), time.monotonic() + wait)
            if is_enough(answers):
                break
        return answers
