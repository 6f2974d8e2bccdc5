"""How ovn-controller lays OVN's logical pipelines out in br-int: ovn-architecture(7), and its lib/actions.c.

The tables' numbers differ between releases, so a table is known only by what its flows do.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nodeagent.model.facts import INTEGRATION_BRIDGE
from nodeagent.trace.reader import Hop, fields

# What ovn-controller is asked to do: the first four bytes of a `controller` action's data.
RESOLVE_NEXT_HOP = {0, 9}  # arp, nd_ns
REFUSE = {10, 11, 14, 20, 22, 24}  # icmp, tcp_reset, icmp4_error, icmp6_error, reject, sctp_abort
ONLY_NOTE = {1, 4, 7, 15, 25}  # put_arp, put_nd, log, event, put_fdb

_DATAPATH_KEY = re.compile(r",metadata=(0x[0-9a-f]{1,8}),")
_OPCODE = re.compile(r"controller\(.*?userdata=00\.00\.00\.([0-9a-f]{2})")
_RESUBMIT = re.compile(r"resubmit\(,(\d+)\)")
_PASSES_ON = re.compile(r"resubmit|goto_table|ct\(.*table=|group:|output|controller|clone")
_ENTERS_INGRESS = re.compile(r"set_field:\w+->metadata|load:\w+->OXM_OF_METADATA\[\]")
_ENTERS_EGRESS = re.compile(r"set_field:0->reg0|load:0->NXM_NX_REG0\[\]")
# From OVN 23.06 an ACL only sets a bit, drop or reject, and a later table acts on it.
_SETS_VERDICT = re.compile(r"set_field:(0x[24]0{12})/\1->xreg4")
_VERDICT_BITS = ("0x20000/0x20000", "0x40000/0x40000")
# Before that it drops by itself, and matches on one of these hints.
_DENIAL_HINTS = ("0x200/0x200", "0x400/0x400")
ACL_PRIORITY_OFFSET = 1000


class LogicalFlow(NamedTuple):
    """What narrows the search for a flow's row in the southbound database."""

    pipeline: str
    table: int
    priority: int
    uuid_prefix: str


def datapath_key(hop: Hop) -> int | None:
    """The tunnel key of the logical switch or router that the flow belongs to."""
    key = _DATAPATH_KEY.search(f",{hop.match},") if hop.bridge == INTEGRATION_BRIDGE else None
    return int(key[1], 16) if key else None


def opcodes(hop: Hop) -> set[int]:
    return {int(found[1], 16) for action in hop.actions if (found := _OPCODE.match(action))}


def routes(hop: Hop) -> bool:
    return any(action.startswith("dec_ttl") for action in hop.actions)


def is_side_lookup(hop: Hop, caller: Hop) -> bool:
    """Whether the caller only consults this table, and goes on elsewhere. A miss in such a one prints `drop`."""
    call = f"resubmit(,{hop.table})"
    if hop.bridge != INTEGRATION_BRIDGE or hop.indent <= caller.indent or call not in caller.actions:
        return False
    later = (action for action in caller.actions[caller.actions.index(call) :] if action != call)
    return any(map(_PASSES_ON.match, later)) and not any(map(_PASSES_ON.match, hop.actions))


def logical_flow(hop: Hop, hops: Sequence[Hop]) -> LogicalFlow | None:
    if not 0 < hop.cookie < 1 << 32 or hop.priority is None or datapath_key(hop) is None:
        return None
    physical = (each for each in hops if not each.cookie and each.table)
    starts = ("egress", _table_after(_ENTERS_EGRESS, physical)), ("ingress", _table_after(_ENTERS_INGRESS, hops))
    for pipeline, first in starts:
        if first is not None and hop.table >= first:
            return LogicalFlow(pipeline, hop.table - first, hop.priority, f"{hop.cookie:08x}")
    return None


def _table_after(action: re.Pattern[str], hops: Iterable[Hop]) -> int | None:
    """Where the first flow with that action sends the packet."""
    for hop in hops:
        if hop.bridge == INTEGRATION_BRIDGE and any(map(action.fullmatch, hop.actions)):
            for found in filter(None, map(_RESUBMIT.fullmatch, hop.actions)):
                return int(found[1])
    return None


def denying_acl(last: Hop, hops: Sequence[Hop]) -> Hop | None:
    """The ACL's flow that made `last` drop the packet. It needs no database, which a node may not have."""
    if datapath_key(last) is None or (last.priority or 0) < ACL_PRIORITY_OFFSET:
        return None
    match = fields(last.match)
    if match.get("reg8") in _VERDICT_BITS:
        return next((hop for hop in reversed(hops) if any(map(_SETS_VERDICT.fullmatch, hop.actions))), last)
    return last if match.get("reg0") in _DENIAL_HINTS else None
