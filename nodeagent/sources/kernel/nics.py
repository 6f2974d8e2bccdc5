"""The network cards beneath the tunnels, and their drivers."""

import array
import fcntl
import socket
import struct

from nodeagent.model.facts import Kernel, Nic
from nodeagent.sources.kernel.proc_net import bonds_under, lowest_links, read_live

_SIOCETHTOOL = 0x8946
_GET_DRIVER_INFO = 3  # as `ethtool -i` asks. It takes no capability
_DRIVER_INFO = struct.Struct("I32s160x")


def nics_under(kernel: Kernel) -> tuple[Nic, ...]:
    members = {bond.name: bond.up for bond in bonds_under(kernel, read_live)}
    names = (name for link in lowest_links(kernel, read_live) for name in members.get(link, (link,)))
    bridge = kernel.gateway_bridge.name if kernel.gateway_bridge else None
    return tuple(Nic(name, _driver(name)) for name in names if name != bridge)


def _driver(link: str) -> str | None:
    info = array.array("B", _DRIVER_INFO.pack(_GET_DRIVER_INFO, b""))
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
            fcntl.ioctl(channel, _SIOCETHTOOL, struct.pack("16sP16x", link.encode(), info.buffer_info()[0]))
    except OSError:
        return None
    return info.tobytes()[4:36].partition(b"\0")[0].decode(errors="replace") or None
