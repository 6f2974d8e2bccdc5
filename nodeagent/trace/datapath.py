"""What a section's `Datapath actions:` do with a packet of ordinary size."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from nodeagent.model.addresses import Address, literal_address
from nodeagent.model.facts import INTEGRATION_BRIDGE
from nodeagent.trace.reader import Unreadable

KERNEL_DATAPATH, USERSPACE_DATAPATH = "system@ovs-system", "netdev@ovs-netdev"

_MAX_DEPTH = 32
# `gt` is left out: it is the branch of `check_pkt_len` for a packet that is too large.
_ENTERED = ("clone", "check_pkt_len", "le", "set")
_NO_OUTPUT = re.compile(r"drop|ct|ct_clear|pop_vlan|pop_eth|pop_nsh|size=\d+")
_PUNCTUATION = re.compile("[(),]")
_FAR_END = re.compile(r"(?:^|,|ipv[46]\(src=[^,]*,)(?:ipv6_)?dst=([0-9a-f.:]+)")
_NEW_SOURCE = re.compile(r"nat\(src=(?:\[([0-9a-f:]+)|(\d+\.[\d.]+)|([0-9a-f:]+))")
_ZONE = re.compile(r"\bzone=(\d{1,5})\b")
_DATAPATH_KEY = re.compile(r"(?:tun_id|vni)=0x([0-9a-f]{1,6})\b")
_PORT_KEYS = re.compile(r"class=0x102,type=0x80,len=4,(?:0x)?([0-9a-f]{1,8})\b")
_MAC = re.compile(r"(src|dst)=((?:[0-9a-f]{2}:){5}[0-9a-f]{2})")
_PORT = re.compile(r"^\s+port (\d+): (\S+)", re.MULTILINE)


@dataclass
class Effects:
    outputs: list[str] = field(default_factory=list)  # the datapath's numbers of the ports, until they are named
    recirculations: list[int] = field(default_factory=list)
    tunnel_to: Address | None = None
    encapsulated: bool = False  # by OVS itself, so that the trace goes on with the outer packet
    tunnel_keys: tuple[int, int] | None = None  # of the logical datapath, and of its two ports
    macs: dict[str, str] = field(default_factory=dict)  # "src" and "dst", where set before the packet leaves
    new_source: Address | None = None  # by the last SNAT
    dnat_zone: int | None = None  # conntrack's, of the last DNAT

    def name_outputs(self, names: Mapping[str, str]) -> None:
        """Raises Unreadable."""
        if not names.keys() >= set(self.outputs):
            raise Unreadable("the packet leaves by a port that the datapath did not list")
        self.outputs = [names[number] for number in self.outputs]


def port_names(listing: str) -> dict[str, str]:
    """By their numbers, from `dpctl/show`. Each datapath numbers its own, so they are those of br-int's."""
    return dict(_PORT.findall(_of_integration_bridge(listing)))


def datapath_name(listing: str) -> str:
    """Of br-int's, from `dpctl/show`."""
    return USERSPACE_DATAPATH if _of_integration_bridge(listing).startswith(USERSPACE_DATAPATH) else KERNEL_DATAPATH


def _of_integration_bridge(listing: str) -> str:
    datapaths = re.split(r"\n(?=\S)", listing)
    return next((part for part in datapaths if INTEGRATION_BRIDGE in dict(_PORT.findall(part)).values()), "")


def effects(actions: str) -> Effects:
    """Raises Unreadable."""
    found = Effects()
    for name, inside in _flattened(actions, 0):
        if inside is None:
            if name and not _NO_OUTPUT.fullmatch(name):
                found.outputs.append(name.strip('"'))
        elif name == "recirc":
            if not re.fullmatch("0x[0-9a-f]{1,8}", inside):
                raise Unreadable("a recirculation has no number")
            found.recirculations.append(int(inside, 16))
        elif name in ("tunnel", "tnl_push"):
            found.encapsulated = name == "tnl_push"
            found.tunnel_to = next(filter(None, map(literal_address, _FAR_END.findall(inside))), None)
            datapath, ports = _DATAPATH_KEY.search(inside), _PORT_KEYS.search(inside)
            found.tunnel_keys = (int(datapath[1], 16), int(ports[1], 16)) if datapath and ports else None
        elif name == "eth" and not found.encapsulated and not (found.tunnel_to and found.outputs):
            found.macs |= _MAC.findall(inside)
        elif name == "ct" and "nat(dst=" in inside:
            found.dnat_zone = int(zone[1]) if (zone := _ZONE.search(inside)) else 0
        elif name == "ct" and (nat := _NEW_SOURCE.search(inside)):
            source = literal_address("".join(nat.groups("")))
            if source and not source.is_unspecified:  # which only keeps the ports from colliding
                found.new_source = source
    return found


def _flattened(actions: str, depth: int) -> Iterator[tuple[str, str | None]]:
    if depth > _MAX_DEPTH:
        raise Unreadable("the datapath's actions are nested too deeply")
    for action in _split(actions):
        name, bracket, inside = action.strip().partition("(")
        if bracket and name in _ENTERED:
            yield from _flattened(inside[:-1], depth + 1)
        else:
            yield name, inside[:-1] if bracket else None


def _split(actions: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for mark in _PUNCTUATION.finditer(actions):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if depth < 0:
            break
        if mark[0] == "," and not depth:
            parts.append(actions[start : mark.start()])
            start = mark.end()
    if depth:
        raise Unreadable("the datapath's actions are cut short")
    return [*parts, actions[start:]]
