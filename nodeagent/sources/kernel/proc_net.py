"""The files of /proc/net, on a node or in a sosreport. Each parser raises ValueError for other text."""

import re
from collections.abc import Callable, Iterable, Iterator

from nodeagent.model.facts import Bond, Kernel

# Takes a path under /proc/net. Gives None where there is no such file.
Read = Callable[[str], str | None]

_NAMED_COUNT = re.compile(r"^(\w+)[ \t]+(\d{1,20})[ \t\r]*$", re.MULTILINE)
_VLAN = re.compile(r"^(\S+) +\| +\d+ +\| +(\S+)", re.MULTILINE)
_MEMBER = re.compile(r"^Slave Interface: (\S+)\s+MII Status: (\w+)", re.MULTILINE)


def read_live(name: str) -> str | None:
    try:
        with open(f"/proc/self/net/{name}", errors="replace") as file:
            return file.read()
    except FileNotFoundError:
        return None


def link_names() -> Iterator[str]:
    """Of this node. The file's two headings come too, and are no link's name."""
    with open("/proc/self/net/dev", errors="replace") as links:
        yield from (line.partition(":")[0].strip() for line in links)


def summed_over_cpus(text: str, *columns: str) -> list[int]:
    """From a file of /proc/net/stat, which has a line of hexadecimal numbers for each CPU."""
    names, *rows = [line.split() for line in text.strip().splitlines()] or [[]]
    if not rows or not set(columns) <= set(names) or any(len(row) < len(names) for row in rows):
        raise ValueError("it is not a table of the kernel's counters")
    return [sum(int(row[names.index(column)], 16) for row in rows) for column in columns]


def named_counts(text: str) -> dict[str, int]:
    """From xfrm_stat or snmp6."""
    return {name: int(count) for name, count in _NAMED_COUNT.findall(text)}


def drop_totals(read: Read) -> dict[str, int]:
    """By the fields of `Drops`. Only the first network namespace has the neighbour tables' files."""
    totals = {}
    if text := read("stat/nf_conntrack"):
        # The loser of a race for one entry counts in both, on any healthy node, however empty the table.
        dropped, raced = summed_over_cpus(text, "drop", "insert_failed")
        totals["conntrack"] = dropped - raced
    for field, name in (("ipv4_neighbours", "stat/arp_cache"), ("ipv6_neighbours", "stat/ndisc_cache")):
        if (text := read(name)) and "table_fulls" in text:
            (totals[field],) = summed_over_cpus(text, "table_fulls")
    counts = named_counts(read("xfrm_stat") or "")
    for field, name in (("ipsec_in", "XfrmInNoStates"), ("ipsec_out", "XfrmOutNoStates")):
        if name in counts:
            totals[field] = counts[name]
    return totals


def refused_datagrams(read: Read) -> int:
    """Those that got past the firewall, or would have, and were then dropped by UDP or IPsec."""
    lines = [line.split()[1:] for line in (read("snmp") or "").splitlines() if line.startswith("Udp:")]
    udp = dict(zip(*lines, strict=True)) if lines else {}
    others = named_counts((read("snmp6") or "") + (read("xfrm_stat") or ""))
    counted = (count for name, count in others.items() if name == "Udp6InErrors" or name.startswith("XfrmIn"))
    return int(udp.get("InErrors", 0)) + sum(counted)


def packets_received(read: Read, link: str) -> int | None:
    line = re.search(rf"^ *{re.escape(link)}: *\d+ +(\d+)", read("dev") or "", re.MULTILINE)
    return int(line[1]) if line else None


def lowest_links(kernel: Kernel, read: Read) -> list[str]:
    """Those that carry the uplinks or the tunnels, directly or through a VLAN."""
    names = [*(link.name for link in kernel.uplinks), *(end.interface for end in kernel.tunnel_ends if end.interface)]
    parents = dict(_VLAN.findall(read("vlan/config") or ""))
    return list(dict.fromkeys(parents.get(name, name) for name in names))


def bonds_under(kernel: Kernel, read: Read) -> tuple[Bond, ...]:
    lowest = lowest_links(kernel, read)
    return tuple(_bond(name, _MEMBER.findall(text)) for name in lowest if (text := read(f"bonding/{name}")))


def _bond(name: str, members: Iterable[tuple[str, str]]) -> Bond:
    states = dict(members)
    up = tuple(member for member, state in states.items() if state == "up")
    return Bond(name, up, tuple(member for member in states if member not in up))
