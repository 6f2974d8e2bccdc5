"""The text of `ofproto/trace`, as sections and the flows that each one hits."""

import ipaddress
import re
from collections import deque
from dataclasses import dataclass, field

from nodeagent.trace.packet import Headers, Packet, mac_bytes

_HOP = re.compile(r"(\d{1,3})\. (.*)")
_RULE = re.compile(r"(?:(.*), )?priority (\d{1,5})(?:, cookie 0x([0-9a-f]{1,16}))?")
_BRIDGE = re.compile(r'bridge\("(.*)"\)')
_FAILURE = re.compile(r"Translation failed \((.*)\), packet is dropped\.")
_FORK = "A clone of the packet is forked"
_CONNECTION_FIELDS = ("ct_nw_", "ct_ipv6_", "ct_tp_")
_KEPT_ON_RESUMING = ("recirc_id", "ct_zone", "ct_mark", "ct_label", "pkt_mark")


class Unreadable(Exception):
    """The text is no whole trace. That says nothing about the packet."""


@dataclass
class Hop:
    """One lookup in a flow table."""

    bridge: str
    table: int
    indent: int
    match: str = ""
    priority: int | None = None  # None: no flow matches
    cookie: int = 0
    actions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # OVS's remarks, warnings and errors

    def has_note(self, text: str) -> bool:
        return any(text in note for note in self.notes)


@dataclass
class Section:
    """One pass through the tables. Conntrack ends a pass, and the packet comes back in the next."""

    flow: dict[str, str]
    before_nat: dict[str, str]
    hops: list[Hop] = field(default_factory=list)
    consulted: dict[str, str] = field(default_factory=dict)  # the fields that the result depends on
    actions: str | None = None  # the datapath's
    failure: str | None = None

    @property
    def recirculation(self) -> int:
        return _number(self.flow.get("recirc_id", "0"))

    @property
    def headers(self) -> Headers:
        return _headers(self.flow)

    @property
    def misses_connection(self) -> bool:
        """`ct_clear` wipes the conntrack fields that a trace was given, where a real packet would get new ones."""
        wanted = any(name.startswith(_CONNECTION_FIELDS) for name in self.consulted)
        return wanted and "ct_nw_proto" not in self.flow and self.recirculation > 0 and bool(self.hops)

    def resumed(self, first: Packet) -> Packet:
        """The packet that repeats this section with those fields. OVS restores the registers and the input port."""
        try:
            return first._replace(
                source_mac=mac_bytes(self.flow["dl_src"]),
                destination_mac=mac_bytes(self.flow["dl_dst"]),
                headers=self.headers,
                ttl=_number(self.flow["nw_ttl"]),
                metadata=tuple((name, _number(self.flow[name])) for name in _KEPT_ON_RESUMING if name in self.flow),
                tracked_as=_headers(self.before_nat) if self.before_nat else None,
            )
        except (KeyError, ValueError):
            raise Unreadable("a recirculation does not give its packet") from None


def read_trace(text: str, resumed_on: str | None = None) -> list[Section]:
    """`resumed_on` is the bridge of a trace that begins with a recirculation. Raises Unreadable."""
    reader = _Reader(resumed_on)
    for line in text.splitlines():
        reader.take(line)
    if not reader.sections or any(section.actions is None for section in reader.sections):
        raise Unreadable("the trace is cut short, or is not in a known form")
    return reader.sections


def fields(flow: str) -> dict[str, str]:
    return dict(item.partition("=")[::2] for item in flow.strip().split(",") if item)


class _Reader:
    def __init__(self, resumed_on: str | None) -> None:
        self.sections: list[Section] = []
        self._before_nat: dict[str, str] = {}
        self._in_tables = False
        self._entering: str | None = None
        self._bridges: list[tuple[int, str]] = []  # those entered, each with the indent of its first flow
        self._open: list[Hop] = []  # the hops that may have more actions to come, outermost first
        self._forked_on = deque([resumed_on] if resumed_on else [])

    def take(self, line: str) -> None:
        heading, _, rest = line.partition(": ")
        if heading == "Flow":
            self.sections.append(Section(fields(rest), self._before_nat))
            self._before_nat, self._in_tables, self._bridges, self._open = {}, True, [], []
        elif heading == " Initial flow":
            self._before_nat = fields(rest)
        elif not self.sections:
            return
        elif heading == "Final flow":
            self._in_tables = False
        elif heading == "Megaflow":
            self.sections[-1].consulted = fields(rest)
        elif heading == "Datapath actions":
            self.sections[-1].actions = rest.strip()
        elif failure := _FAILURE.match(line):
            self.sections[-1].failure = failure[1]
        elif self._in_tables and line.strip("- "):
            self._take_in_tables(line.strip(), len(line) - len(line.lstrip()))

    def _take_in_tables(self, text: str, indent: int) -> None:
        if bridge := _BRIDGE.fullmatch(text):
            self._entering = bridge[1]
        elif text == "thaw":
            # The heading above names the bridge that the trace began on, not the one that the packet is in.
            if self._forked_on:
                self._entering = self._forked_on.popleft()
        elif hop := _HOP.fullmatch(text):
            self._take_hop(int(hop[1]), hop[2], indent - (len(hop[1]) == 1))  # the number is right-aligned
        else:
            self._take_action(text, indent)

    def _take_hop(self, table: int, rule: str, indent: int) -> None:
        self._leave_bridges(indent + 1)
        if self._entering is not None:
            self._bridges.append((indent, self._entering))
            self._entering = None
        if not self._bridges:
            raise Unreadable("a flow is on no bridge")
        hop = Hop(self._bridges[-1][1], table, indent)
        if found := _RULE.fullmatch(rule):
            hop.match, hop.priority, hop.cookie = found[1] or "", int(found[2]), int(found[3] or "0", 16)
        elif not rule.startswith("No match"):
            raise Unreadable(f"a line of table {table} is not in a known form")
        self._close_hops(indent)
        self._open.append(hop)
        self.sections[-1].hops.append(hop)

    def _take_action(self, text: str, indent: int) -> None:
        is_note = text.startswith(("->", ">>"))
        self._close_hops(indent - is_note)  # a note stands one column further in than its action
        self._leave_bridges(indent - is_note)
        if self._open:
            hop = self._open[-1]
            (hop.notes if is_note else hop.actions).append(text.strip("-<> ") if is_note else text)
            if is_note and _FORK in text:
                self._forked_on.append(hop.bridge)

    def _leave_bridges(self, indent: int) -> None:
        while len(self._bridges) > 1 and self._bridges[-1][0] >= indent:
            self._bridges.pop()

    def _close_hops(self, indent: int) -> None:
        while self._open and self._open[-1].indent >= indent:
            self._open.pop()


def _headers(flow: dict[str, str]) -> Headers:
    try:
        ip = "nw" if "nw_src" in flow else "ipv6"
        source, destination = (flow[f"{ip}_{end}"].strip("[]") for end in ("src", "dst"))
        if "%" in source + destination:
            raise ValueError
        ports = (_number(flow.get(name, "0")) for name in ("tp_src", "tp_dst"))
        return Headers(ipaddress.ip_address(source), ipaddress.ip_address(destination), *ports)
    except (KeyError, ValueError):
        raise Unreadable("a section does not give its packet's addresses") from None


def _number(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise Unreadable("a field is not a number") from None
