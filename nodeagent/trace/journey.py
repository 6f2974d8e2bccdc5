"""Where a trace ends. Only the datapath's actions say whether the packet leaves: `drop` occurs in healthy traces."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nodeagent.trace import pipeline
from nodeagent.trace.datapath import Effects, effects
from nodeagent.trace.packet import Headers
from nodeagent.trace.reader import Hop, Section, Unreadable

End = Literal["output", "drop", "refusal", "missing_port", "loop", "next_hop"]

_LOOPS = ("Recursion too deep", "Too many resubmits", "Stack too deep")
_NO_SUCH_PORT = "Nonexistent output port"
_NO_TUNNEL_NEIGHBOUR = "neighbor cache miss"
_SENDS = re.compile("output|NORMAL|LOCAL|IN_PORT|FLOOD|ALL|bundle")
_GOES_ON = re.compile(r"(resubmit|goto_table|ct\(.*table=|group:)")
# Where a packet was copied, as by a flood, the copy that got furthest speaks for it.
_BEST_FIRST: tuple[End, ...] = ("output", "next_hop", "loop", "missing_port", "refusal", "drop")


class Journey(NamedTuple):
    end: End
    last: Hop  # the flow that ends it
    hops: tuple[Hop, ...]  # without lookups on the side
    headers: Headers  # after all NAT
    effects: Effects

    @property
    def flood(self) -> Hop | None:
        """The flow that switched the packet to every port, as its destination MAC was not known."""
        return next((hop for hop in reversed(self.hops) if hop.has_note("flooding")), None)


def follow(sections: Sequence[Section]) -> Journey:
    """Raises Unreadable for a trace that does not show the packet's end."""
    if any(section.misses_connection for section in sections):
        raise Unreadable("OVS lost the packet's connection on the way")
    waiting: dict[int, tuple[Hop, ...]] = {sections[0].recirculation: ()}
    journeys = []
    for section in sections:
        if section.recirculation not in waiting:
            continue  # it continues a packet that is too large
        hops = (*waiting.pop(section.recirculation), *(h for h in section.hops if not pipeline.is_side_lookup(h)))
        done = effects(section.actions or "")
        if done.recirculations and not section.failure:
            waiting |= dict.fromkeys(done.recirculations, hops)
        else:
            journeys.append(_end(section, hops, done))
    if not journeys or (waiting and not any(journey.end == "output" for journey in journeys)):
        raise Unreadable("the trace stops before the packet does")
    return min(journeys, key=lambda journey: _BEST_FIRST.index(journey.end))


def _end(section: Section, hops: tuple[Hop, ...], done: Effects) -> Journey:
    def ended(end: End, last: Hop) -> Journey:
        return Journey(end, last, hops, section.headers, done)

    for hop in section.hops:
        if pipeline.opcodes(hop) & pipeline.RESOLVE_NEXT_HOP or hop.has_note(_NO_TUNNEL_NEIGHBOUR):
            return ended("next_hop", hop)
    if section.failure and section.failure not in _LOOPS:
        raise Unreadable(f"OVS could not finish the trace: {section.failure}")
    if not section.hops or not hops or not section.actions:
        raise Unreadable("the trace shows no flow")
    last = hops[-1]
    if section.failure:
        return ended("loop", last)
    if done.outputs:
        # What follows the last output is a copy that went nowhere.
        sent = [at for at, hop in enumerate(hops) if any(map(_SENDS.match, hop.actions))]
        hops = hops[: sent[-1] + 1] if sent else hops
        return ended("output", hops[-1])
    if stale := next((hop for hop in section.hops if hop.has_note(_NO_SUCH_PORT)), None):
        return ended("missing_port", stale)
    if pipeline.opcodes(last) & pipeline.REFUSE:
        return ended("refusal", last)
    if pipeline.opcodes(last) - pipeline.ONLY_NOTE:
        raise Unreadable("the packet is handed to ovn-controller, which a trace cannot follow")
    if not last.actions or (_GOES_ON.match(last.actions[-1]) and not last.notes and last is section.hops[-1]):
        raise Unreadable("the trace stops before the packet does")
    return ended("drop", last)
