"""The text of `ip`, `sysctl`, `ps` and `ovs-vsctl`, as a sosreport keeps it. Each raises ValueError for other text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from nodeagent.inspection.ovsdb_file import Rows
from nodeagent.model.addresses import network
from nodeagent.model.facts import MAIN_TABLE, OVS_PROCESSES, OVSDB_SERVER, SERVICE_TABLE, Link, Route

_LINK = re.compile(r"^\d+: ([^\s@]{1,64}?)(?:@\S{1,64})?: <([\w,-]*)> mtu (\d{1,9}) .*((?:\n[ \t].*)*)", re.MULTILINE)
_MAC = re.compile(r"link/ether (\S+)")
_ADDRESS = re.compile(r"^ +inet6? ([0-9a-f.:]+)(?: peer [0-9a-f.:]+)?(/\d+)(.*)", re.MULTILINE)
_ROUTE_TYPES = ("local", "broadcast", "multicast", "anycast", "unreachable", "prohibit", "blackhole", "throw", "nat")
# As the agent reads them from the kernel: not those of a routing daemon.
_OWN_PROTOCOLS = ("unspec", "redirect", "kernel", "boot", "static", "ra", "dhcp")
_TABLES = {"main": MAIN_TABLE, str(MAIN_TABLE): MAIN_TABLE, str(SERVICE_TABLE): SERVICE_TABLE}
_ROUTE_FIELD = re.compile(r"(?<!\S)(dev|via|table|proto|mtu) (?:lock |inet6 )?(\S+)")
_SYSCTL = re.compile(r"^net\.(\S+) = (-?\d{1,18})$", re.MULTILINE)
_PROCESS = re.compile(
    r"^ *\d+ (?P<state>\S) +\d+ +(?P<pid>\d+) +(?P<parent>\d+) .{1,200}? [A-Z][a-z]{2} "
    r"(?P<start>[A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \d{4}) \S+ +\S+ (?P<command>.*)",
    re.MULTILINE,
)
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ATOM = rf'{_QUOTED}|[^\s",=\[\]{{}}]++'


def links_in(text: str) -> dict[str, Link]:
    """From `ip -d address`."""
    links = {}
    for name, flag_list, mtu, details in _LINK.findall(text):
        flags, mac = flag_list.split(","), _MAC.search(details)
        listed = {ip + length: rest for ip, length, rest in _ADDRESS.findall(details) if not ip.startswith("fe80:")}
        failed = tuple(ip for ip, rest in listed.items() if "dadfailed" in rest.split())
        usable = tuple(ip for ip in listed if ip not in failed)
        links[name] = Link(name, "UP" in flags, "LOWER_UP" in flags, mac[1] if mac else "", int(mtu), usable, failed)
    if "lo" not in links or not text.endswith("\n"):
        raise ValueError("it is not the whole output of `ip address`")
    return links


def routes_in(text: str, version: int) -> list[Route]:
    """From `ip route show table all`, whose IPv4 form lists the IPv6 routes too. A high table has any protocol."""
    routes = []
    for line in text.splitlines():
        destination, fields = line.partition(" ")[0], dict(_ROUTE_FIELD.findall(line))
        table = _table(fields.get("table", "main"))
        is_own = table and (table > MAIN_TABLE or fields.get("proto", "boot") in _OWN_PROTOCOLS)
        if not is_own or "dev" not in fields or destination in ("", *_ROUTE_TYPES) or line.startswith(("fe80:", "\t")):
            continue
        if destination == "default":
            destination = "::/0" if " pref " in line or version == 6 else "0.0.0.0/0"
        if (prefix := network(destination)).version == version:
            mtu = int(fields.get("mtu", 0))
            routes.append(Route(str(prefix), fields["dev"], fields.get("via"), table, mtu or None))
    # The kernel lists its local table after the others.
    if version == 4 and " table local " not in text:
        raise ValueError("it is not the whole output of `ip route`")
    return routes


def _table(name: str) -> int:
    """0 for one that is of no concern. Those of networks and EgressIPs are above 255."""
    return int(name) if name.isdecimal() and int(name[:11]) > 255 else _TABLES.get(name, 0)


def sysctls_in(text: str) -> dict[str, int]:
    """From `sysctl -a`, by their paths under /proc/sys/net."""
    found = {name.translate(str.maketrans("./", "/.")): int(value) for name, value in _SYSCTL.findall(text)}
    if not found:
        raise ValueError("it is not the output of `sysctl -a`")
    return found


class Listed(NamedTuple):
    name: str
    pid: int
    started: datetime  # with no zone
    stopped: bool


def processes_in(text: str) -> list[Listed]:
    """Those of OVS and OVN, from `ps axo flags,state,uid,pid,ppid,...,lstart,tty,time,cmd`."""
    lines, found = list(_PROCESS.finditer(text)), []
    if not lines:
        raise ValueError("it is not the output of `ps`")
    for line in lines:
        name = line["command"].partition(" ")[0].rpartition("/")[2]
        is_ovns = name == OVSDB_SERVER and ("nb_db" in line["command"] or "sb_db" in line["command"])
        if name in OVS_PROCESSES and not is_ovns and line["state"] != "Z":
            started = datetime.strptime(line["start"], "%b %d %H:%M:%S %Y")
            found.append(Listed(name, int(line["pid"]), started, line["state"] in "Tt"))
    return found


def rows_in(text: str) -> Rows:
    """From `ovs-vsctl list TABLE`."""
    rows: Rows = {}
    for name, value in re.findall(r"^(\w+) *: (.*)", text, re.MULTILINE):
        if name == "_uuid":
            row = rows[value] = {}
        elif rows:
            row[name] = _value(value)
    if not rows:
        raise ValueError("it is not the output of `ovs-vsctl list`")
    return rows


def _value(text: str) -> Any:
    if text.startswith("{"):
        atoms = _atoms(text)
        return ["map", [list(pair) for pair in zip(atoms, atoms, strict=False)]]
    return ["set", list(_atoms(text))] if text.startswith("[") else next(_atoms(text), "")


def _atoms(text: str) -> Iterator[Any]:
    """ovs-vsctl quotes any string that could be taken for a number or a boolean."""
    for atom in re.findall(_ATOM, text):
        if re.fullmatch(rf"{_QUOTED}|-?\d{{1,19}}|true|false", atom):
            with suppress(ValueError):
                atom = json.loads(atom)
        yield atom


def bridges_in(text: str) -> dict[str, list[list[str]]]:
    """From `ovs-vsctl show`: each bridge's ports, as the names of their interfaces."""
    bridges: dict[str, list[list[str]]] = {}
    ports: list[list[str]] = []
    for kind, name in re.findall(r'^ +(Bridge|Port|Interface) "?([^"\n]+)', text, re.MULTILINE):
        if kind == "Bridge":
            ports = bridges[name] = []
        elif kind == "Port":
            ports.append([])
        elif ports:
            ports[-1].append(name)
    if not re.match(r"[0-9a-f-]{36}\n", text):
        raise ValueError("it is not the output of `ovs-vsctl show`")
    return bridges


def running_containers_in(text: str) -> Iterator[tuple[str, str, str]]:
    """From `crictl ps -a`: the ID, name and pod of each. Old versions give no pod."""
    line = r"^([0-9a-f]{13,64}) .{1,400}? Running +(\S+) +\d+ +[0-9a-f]+(?: +(\S+))?"
    yield from re.findall(line, text, re.MULTILINE)
