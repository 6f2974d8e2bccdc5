"""Where a trace ends. Only the datapath's actions say whether the packet leaves: `drop` occurs in healthy traces."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nodeagent.model.addresses import Address
from nodeagent.model.facts import INTEGRATION_BRIDGE
from nodeagent.trace import pipeline
from nodeagent.trace.datapath import Effects, effects
from nodeagent.trace.packet import Headers, Packet
from nodeagent.trace.reader import Hop, Section, Unreadable, fields

End = Literal["output", "drop", "refusal", "missing_port", "loop", "routing_loop", "next_hop"]

_LOOPS = ("Recursion too deep", "Too many resubmits", "Stack too deep")
# Behind a patch port OVS goes on after a loop, and these notes are the only sign of it.
_LOOP_NOTES = ("over max translation depth", "resubmit actions", "resubmits yielded over")
_NO_SUCH_PORT = "Nonexistent output port"
_NO_TUNNEL_NEIGHBOUR = "neighbor cache miss"
_SENDS = re.compile("output|NORMAL|LOCAL|IN_PORT|FLOOD|ALL|bundle")
_NOT_SENT = re.compile("[Dd]ropping|skipping|flooding|[Tt]unneling (decided|to our)|failed")
_GOES_ON = re.compile(r"(resubmit|goto_table|ct\(.*table=|group:)")
# Where a packet was copied, as by a flood, the copy that got furthest speaks for it.
_BEST_FIRST: tuple[End, ...] = ("output", "next_hop", "loop", "routing_loop", "missing_port", "refusal", "drop")


class Balanced(NamedTuple):
    """Where conntrack keeps the choice of one of OVN's load balancers."""

    zone: int
    headers: Headers  # before that choice


class Journey(NamedTuple):
    end: End
    last: Hop  # the flow that ends it
    hops: tuple[Hop, ...]  # without lookups on the side
    headers: Headers  # after all NAT
    effects: Effects
    macs: tuple[str, str] = ("", "")  # source and destination, as it leaves
    is_by_hash: bool = False  # another `dp_hash` could take it another way
    balanced: Balanced | None = None

    @property
    def bucket(self) -> str | None:
        """The first choice that a group made."""
        return next((note for hop in self.hops for note in hop.notes if note.startswith("using bucket")), None)

    @property
    def looping(self) -> Hop | None:
        """The flow at which OVS gave up on the packet, or on one copy of it."""
        return _looping(self.hops)

    @property
    def flood(self) -> Hop | None:
        """The flow that switched the packet to every port, as its destination MAC was not known."""
        return next((hop for hop in reversed(self.hops) if hop.has_note("flooding")), None)


def reached(sections: Sequence[Section]) -> list[Section]:
    """Without those that continue only a packet that is too large. Raises Unreadable."""
    waiting, found = {sections[0].recirculation}, []
    for section in sections:
        if section.recirculation in waiting:
            waiting.remove(section.recirculation)
            waiting.update(effects(section.actions or "").recirculations)
            found.append(section)
    return found


def first_misled(sections: Sequence[Section], first: Packet) -> tuple[int, Packet] | None:
    """The first section whose packet differs from a real one, and the packet to repeat it with. Raises Unreadable."""
    hairpins: dict[int, Address] = {}
    for at, section in enumerate(sections):
        source = hairpins.pop(section.recirculation, None)
        # A trace applies a NAT only if the same action recirculates. OVN's SNAT of a hairpin does not.
        if source and source != section.headers.source and section.hops:
            headers = section.headers._replace(source=source)
            return at, section.resumed(first)._replace(headers=headers, tracked_as=None)
        if section.misses_connection:
            return at, section.resumed(first)
        done = effects(section.actions or "")
        if done.new_source and section.headers.source == section.headers.destination:
            hairpins |= dict.fromkeys(done.recirculations, done.new_source)
    return None


def follow(sections: Sequence[Section]) -> Journey:
    """Raises Unreadable for a trace that does not show the packet's end."""
    waiting: dict[int, tuple[Hop, ...]] = {sections[0].recirculation: ()}
    journeys, balanced = [], None
    for section in reached(sections):
        if section.misses_connection:
            raise Unreadable("OVS lost the packet's connection on the way")
        own = _main_line(section.hops)
        hops = (*waiting.pop(section.recirculation, ()), *own)
        done = effects(section.actions or "")
        chooses = any(hop.bridge == INTEGRATION_BRIDGE and hop.has_note("using bucket") for hop in own)
        if chooses and done.dnat_zone is not None and not balanced:
            balanced = Balanced(done.dnat_zone, section.headers)
        if done.recirculations and not section.failure:
            waiting |= dict.fromkeys(done.recirculations, hops)
        else:
            journeys.append(_end(section, own, hops, done))
    if not journeys or (waiting and not any(journey.end == "output" for journey in journeys)):
        raise Unreadable("the trace stops before the packet does")
    best = min(journeys, key=lambda journey: _BEST_FIRST.index(journey.end))
    return best._replace(is_by_hash=any("dp_hash" in section.consulted for section in sections), balanced=balanced)


def _main_line(hops: list[Hop]) -> list[Hop]:
    """After `check_pkt_larger` a trace goes on twice: first for a packet that is too large, and then for this one."""
    kept: list[Hop] = []
    at = 0
    while at < len(hops):
        hop, at = hops[at], at + 1
        if not (kept and pipeline.is_side_lookup(hop, kept[-1])):
            kept.append(hop)
        if at < len(hops) and any(action.startswith("check_pkt_larger") for action in hop.actions):
            at = _second_branch(hops, at, hop.indent)
    return kept


def _second_branch(hops: list[Hop], start: int, parent_indent: int) -> int:
    """Both branches run the same actions, so they begin in the same table. `start` if there is only one."""
    first = hops[start]
    for at in range(start + 1, len(hops)) if first.indent > parent_indent else ():
        if hops[at].indent <= first.indent and hops[at].table == first.table:
            return at
        if hops[at].indent <= parent_indent:
            break
    return start


def _end(section: Section, own: list[Hop], hops: tuple[Hop, ...], done: Effects) -> Journey:
    def ended(end: End, last: Hop) -> Journey:
        headers = section.headers._replace(source=done.new_source or section.headers.source)
        source_mac, destination_mac = (done.macs.get(at) or section.flow.get(f"dl_{at}", "") for at in ("src", "dst"))
        return Journey(end, last, hops, headers, done, (source_mac, destination_mac))

    for hop in own:
        if pipeline.opcodes(hop) & pipeline.RESOLVE_NEXT_HOP or hop.has_note(_NO_TUNNEL_NEIGHBOUR):
            return ended("next_hop", hop)
    if section.failure and section.failure not in _LOOPS:
        raise Unreadable(f"OVS could not finish the trace: {section.failure}")
    if not own or not section.actions:
        raise Unreadable("the trace shows no flow")
    last = hops[-1]
    looping = _looping(own)
    if section.failure or (looping and not done.outputs):
        return ended("loop", looping or last)
    if done.outputs:
        # What follows the last output is a copy that went nowhere.
        sent = [at for at, hop in enumerate(hops) if any(map(_SENDS.match, hop.actions))]
        last = hops[sent[-1]] if sent else last
        hops = hops[: sent[-1] + 1] if sent and not looping else hops
        return ended("output", last)
    if expired := next(filter(_ends_its_life, own), None):
        return ended("routing_loop", expired)
    if stale := next((hop for hop in own if hop.has_note(_NO_SUCH_PORT)), None):
        return ended("missing_port", stale)
    if pipeline.opcodes(last) & pipeline.REFUSE:
        return ended("refusal", last)
    if pipeline.opcodes(last) - pipeline.ONLY_NOTE:
        raise Unreadable("the packet is handed to ovn-controller, which a trace cannot follow")
    if not last.actions or (_GOES_ON.match(last.actions[-1]) and not last.notes and last is section.hops[-1]):
        raise Unreadable("the trace stops before the packet does")
    last = _after_output(own) or last
    if last.actions and _SENDS.match(last.actions[-1]) and not any(map(_NOT_SENT.search, last.notes)):
        raise Unreadable("a flow sends the packet, and the datapath does not")
    return ended("drop", last)


def _looping(hops: Sequence[Hop]) -> Hop | None:
    return next((hop for hop in hops if hop.notes and any(map(hop.has_note, _LOOP_NOTES))), None)


def _ends_its_life(hop: Hop) -> bool:
    return fields(hop.match).get("nw_ttl") in ("0", "1") or hop.has_note("decrement TTL exception")


def _after_output(hops: list[Hop]) -> Hop | None:
    """Having sent a packet into a tunnel, OVN still looks for a local port, and finds none. That is not its end."""
    if hops[-1].bridge != INTEGRATION_BRIDGE or hops[-1].cookie or hops[-1].priority != 0:
        return None
    sent = next((at for at, hop in enumerate(hops) if hop.has_note("tunnel") or hop.has_note("Tunnel")), None)
    if sent is None:
        return None
    return next((hop for hop in reversed(hops[sent:]) if hop.bridge != INTEGRATION_BRIDGE), hops[sent])
