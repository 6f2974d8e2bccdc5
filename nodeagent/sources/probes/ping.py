"""An ICMP echo."""

import asyncio
import os
import socket
import struct
from functools import partial

from nodeagent.model.facts import MANAGEMENT_PORT, Probe
from nodeagent.sources.probes.attempt import Attempt, bind_to_management_port, open_socket
from nodeagent.sources.probes.prober import CannotProbe

_HEADER = struct.Struct("!BBHI")  # type, code, checksum, identifier and sequence
# By whether it is IPv6: the protocol, and the types of a request and of its reply.
_ICMP = {False: (socket.IPPROTO_ICMP, 8, 0), True: (socket.IPPROTO_ICMPV6, 128, 129)}


async def ping(router: str, timeout: float) -> Probe:
    with _icmp_socket(router) as channel:
        return await Attempt(router, "route").run(partial(_echo, channel, router), timeout)


def _icmp_socket(router: str) -> socket.socket:
    protocol = _ICMP[":" in router][0]
    try:
        return open_socket(router, socket.SOCK_DGRAM, protocol)
    except PermissionError:
        pass
    try:
        return open_socket(router, socket.SOCK_RAW, protocol)
    except PermissionError:
        hint = "grant CAP_NET_RAW, or add our group to net.ipv4.ping_group_range"
        raise CannotProbe("not allowed to send ICMP", hint) from None


async def _echo(channel: socket.socket, router: str, attempt: Attempt) -> str:
    _, request_type, reply_type = _ICMP[":" in router]
    token = b"nodeagent:" + os.urandom(6)
    bind_to_management_port(channel)
    channel.connect((router, 0))
    attempt.interface = MANAGEMENT_PORT
    attempt.enter("echo")
    checksum = _checksum(_HEADER.pack(request_type, 0, 0, 1) + token)
    channel.send(_HEADER.pack(request_type, 0, checksum, 1) + token)
    while True:
        # Read from the end, as a raw IPv4 socket puts the IP header in front.
        packet = (await asyncio.get_running_loop().sock_recv(channel, 256))[-_HEADER.size - len(token) :]
        if packet.endswith(token) and packet[0] == reply_type:
            return "echo reply"
        await asyncio.sleep(0)  # a flood of other packets must not keep the deadline from striking


def _checksum(packet: bytes) -> int:
    """The one's complement sum of 16-bit words is the whole number's remainder by 0xFFFF."""
    return -int.from_bytes(packet) % 0xFFFF
