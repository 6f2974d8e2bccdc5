"""The kernel's notices of change, used only as a doorbell.

pyroute2 would parse each one, queue them without bound in a storm, and stop working after an overflow.
"""

import asyncio
import socket
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from nodeagent.model.addresses import Address

_LINKS, _IPV4_ADDRESSES, _IPV4_ROUTES, _IPV4_RULES = 0x1, 0x10, 0x40, 0x80
_IPV6_ADDRESSES, _IPV6_ROUTES, _IPV6_RULES = 0x100, 0x400, 0x40000
_GROUPS = _LINKS | _IPV4_ADDRESSES | _IPV4_ROUTES | _IPV4_RULES | _IPV6_ADDRESSES | _IPV6_ROUTES | _IPV6_RULES
_HEADER = struct.Struct("=4xH14xi")  # the message's type and, for a link or an address, the link's index
_FIRST_ROUTE_TYPE, _FIRST_RULE_TYPE = 24, 32
_TABLE_AT, _HIGH_TABLE = 20, 252
_IFA_ADDRESS, _IFLA_IFNAME, _RTA_OIF = 1, 3, 4
_NOTICES_A_TURN = 200
_ENOUGH_BYTES = 1024  # a link's name and a route's interface come early; the kernel drops the rest


class Doorbell:
    def __init__(self, on_notice: Callable[[bool], None], *, other_tables: bool = False) -> None:
        """`on_notice` is told whether the change may concern a watched link.

        With `other_tables`, so does any rule, and any route of a table above 255.
        """
        self._other_tables = other_tables
        self._on_notice = on_notice
        self._indexes: set[int] = set()
        self._marks: list[bytes] = []

    def watch(self, names: Iterable[str], indexes: set[int], addresses: Iterable[Address] = ()) -> None:
        self._indexes = indexes
        self._marks = [struct.pack("=H", _IFLA_IFNAME) + name.encode() + b"\0" for name in names]
        self._marks += [struct.pack("=HHi", 8, _RTA_OIF, index) for index in indexes]
        self._marks += [struct.pack("=H", _IFA_ADDRESS) + ip.packed for ip in addresses]

    @contextmanager
    def listening(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE) as notices:
            notices.bind((0, _GROUPS))
            loop.add_reader(notices, self._drain, notices)
            try:
                yield
            finally:
                loop.remove_reader(notices)

    def _drain(self, notices: socket.socket) -> None:
        concerned = False
        for _ in range(_NOTICES_A_TURN):
            try:
                notice = notices.recv(_ENOUGH_BYTES)
            except BlockingIOError:
                break
            except OSError:  # an overflow: anything may have been lost
                concerned = True
            else:
                concerned = concerned or self._concerns_us(notice)
        self._on_notice(concerned)

    def _concerns_us(self, notice: bytes) -> bool:
        """A chance match costs one needless look."""
        if len(notice) < _HEADER.size:
            return True
        kind, index = _HEADER.unpack_from(notice)
        is_of_other_table = kind >= _FIRST_RULE_TYPE or (kind >= _FIRST_ROUTE_TYPE and notice[_TABLE_AT] == _HIGH_TABLE)
        if self._other_tables and is_of_other_table:
            return True
        return (kind < _FIRST_ROUTE_TYPE and index in self._indexes) or any(mark in notice for mark in self._marks)
