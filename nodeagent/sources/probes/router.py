"""An ICMP echo to OVN's router, through mp0."""

import asyncio
import os
import socket
import struct
from functools import partial

from nodeagent.model import topology
from nodeagent.model.addresses import router_of
from nodeagent.model.facts import MANAGEMENT_PORT, Probe
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.probes.attempt import Attempt, bind_to_management_port, open_socket, twice_if_failing

MAX_ROUTERS = 4
_HEADER = struct.Struct("!BBHI")  # type, code, checksum, identifier and sequence
# By whether it is IPv6: the protocol, and the types of a request and of its reply.
_ICMP = {False: (socket.IPPROTO_ICMP, 8, 0), True: (socket.IPPROTO_ICMPV6, 128, 129)}


class RouterSource(PollingSource):
    restartable = True

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.routers)
        self._probed: object = None
        board.kernel.on_change(self._kernel_changed)

    def _kernel_changed(self) -> None:
        kernel = self.board.kernel.value
        before, self._probed = self._probed, kernel and (kernel.management_port, kernel.routes)
        if self._probed != before or not self.board.routers.settled:
            self.refresh()

    async def look(self) -> None:
        slot, kernel = self.board.routers, self.board.kernel.value
        if kernel is None:
            if self.board.kernel.settled:
                slot.fail(f"the addresses of {MANAGEMENT_PORT} are not known")
            return
        # The router of the kernel's address, not of the Node's subnet: a mismatch is another check's to find.
        own = topology.own_addresses(kernel.management_port) if kernel.management_port else []
        routers = [str(router_of(ip.network)) for ip in own[:MAX_ROUTERS]]
        if not routers:
            slot.mark_absent(f"{MANAGEMENT_PORT} has no address that implies a router")
            return
        try:
            probes = await asyncio.gather(*(twice_if_failing(partial(self._ping, router)) for router in routers))
        except PermissionError:
            slot.fail("not allowed to send ICMP", "grant CAP_NET_RAW, or add our group to net.ipv4.ping_group_range")
        else:
            slot.set(tuple(probes), valid_for=self.valid_for)

    async def _ping(self, router: str) -> Probe:
        with _icmp_socket(router) as channel:
            return await Attempt(router, "route").run(partial(_echo, channel, router), self.settings.probe_timeout)


def _icmp_socket(router: str) -> socket.socket:
    protocol = _ICMP[":" in router][0]
    try:
        return open_socket(router, socket.SOCK_DGRAM, protocol)
    except PermissionError:
        return open_socket(router, socket.SOCK_RAW, protocol)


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
