"""Counts packets as they arrive on a link, ahead of the host's firewall. It never reads one."""

import ctypes
import socket
import struct

from nodeagent.model.addresses import Address

_SO_ATTACH_FILTER, _SOL_PACKET, _PACKET_STATISTICS = 26, 263, 6
_ETHER_TYPE = {4: 0x0800, 6: 0x86DD}
_PROTOCOL_AT, _SOURCE_AT, _DESTINATION_AT, _PAYLOAD_AT = {4: 9, 6: 6}, {4: 12, 6: 8}, {4: 16, 6: 24}, {4: 20, 6: 40}
_ECHO_REPLY = {4: (socket.IPPROTO_ICMP, 0), 6: (socket.IPPROTO_ICMPV6, 129)}
_INSTRUCTION = struct.Struct("=HBBI")
_LOAD, _JUMP_IF_EQUAL, _RETURN = {4: 0x20, 2: 0x28, 1: 0x30}, 0x15, 0x06

# What a packet must hold, by the offset from its IP header.
Pattern = list[tuple[int, bytes]]


class Tap:
    def __init__(self, link: str, version: int, pattern: Pattern) -> None:
        """Raises OSError."""
        self._count: int = 0
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)  # what does not fit is counted too
            code = _compiled(pattern)
            program = ctypes.create_string_buffer(code)
            described = struct.pack("HP", len(code) // _INSTRUCTION.size, ctypes.addressof(program))
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, described)
            self._socket.bind((link, _ETHER_TYPE[version]))
        except OSError:
            self.close()
            raise

    def count(self) -> int:
        """Since it was opened."""
        self._count += self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS)  # their first field, which this resets
        return self._count

    def close(self) -> None:
        self._socket.close()


def tap_datagrams(link: str, destination: Address, port: int) -> Tap:
    version = destination.version
    header = [(_PROTOCOL_AT[version], bytes([socket.IPPROTO_UDP])), *_words(_DESTINATION_AT[version], destination)]
    return Tap(link, version, [*header, (_PAYLOAD_AT[version] + 2, port.to_bytes(2))])


def tap_echo_replies(link: str, source: Address) -> Tap:
    version = source.version
    protocol, kind = _ECHO_REPLY[version]
    header = [(_PROTOCOL_AT[version], bytes([protocol])), *_words(_SOURCE_AT[version], source)]
    return Tap(link, version, [*header, (_PAYLOAD_AT[version], bytes([kind]))])


def _words(offset: int, ip: Address) -> Pattern:
    return [(offset + start, ip.packed[start : start + 4]) for start in range(0, len(ip.packed), 4)]


def _compiled(pattern: Pattern) -> bytes:
    """As classic BPF. Any difference jumps to the last instruction, which leaves the packet out."""
    code = b""
    for index, (offset, value) in enumerate(pattern):
        code += _INSTRUCTION.pack(_LOAD[len(value)], 0, 0, offset)
        code += _INSTRUCTION.pack(_JUMP_IF_EQUAL, 0, 2 * (len(pattern) - index) - 1, int.from_bytes(value))
    return code + _INSTRUCTION.pack(_RETURN, 0, 0, 1) + _INSTRUCTION.pack(_RETURN, 0, 0, 0)
