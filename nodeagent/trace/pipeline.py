"""How ovn-controller lays OVN's logical pipelines out in br-int: ovn-architecture(7), and its lib/actions.c."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nodeagent.model.facts import INTEGRATION_BRIDGE
from nodeagent.trace.reader import Hop, fields

FIRST_INGRESS_TABLE = 8
FIRST_OUTPUT_TABLE = 64  # no logical flow is in this table or a later one
# Tables that a flow only consults. A miss in one prints `drop`, and the packet goes on.
SIDE_TABLES = range(66, 128)

# What ovn-controller is asked to do: the first four bytes of a `controller` action's data.
RESOLVE_NEXT_HOP = {0, 9}  # arp, nd_ns
REFUSE = {10, 11, 14, 20, 22, 24}  # icmp, tcp_reset, icmp4_error, icmp6_error, reject, sctp_abort
ONLY_NOTE = {1, 4, 7, 15, 25}  # put_arp, put_nd, log, event, put_fdb

_OPCODE = re.compile(r"controller\(.*?userdata=00\.00\.00\.([0-9a-f]{2})")
_CLEARS_REGISTERS = ("set_field:0->reg0", "load:0->NXM_NX_REG0[]")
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
    key = fields(hop.match).get("metadata", "")
    return int(key, 16) if hop.bridge == INTEGRATION_BRIDGE and re.fullmatch("0x[0-9a-f]{1,8}", key) else None


def opcodes(hop: Hop) -> set[int]:
    return {int(found[1], 16) for action in hop.actions if (found := _OPCODE.match(action))}


def is_side_lookup(hop: Hop) -> bool:
    return hop.bridge == INTEGRATION_BRIDGE and hop.table in SIDE_TABLES and hop.indent > 0


def logical_flow(hop: Hop, hops: Sequence[Hop]) -> LogicalFlow | None:
    is_logical = FIRST_INGRESS_TABLE <= hop.table < FIRST_OUTPUT_TABLE and 0 < hop.cookie < 1 << 32
    if not is_logical or hop.priority is None or datapath_key(hop) is None:
        return None
    egress = _first_egress_table(hops)
    pipeline, first = ("egress", egress) if hop.table >= egress else ("ingress", FIRST_INGRESS_TABLE)
    return LogicalFlow(pipeline, hop.table - first, hop.priority, f"{hop.cookie:08x}")


def _first_egress_table(hops: Sequence[Hop]) -> int:
    """It differs between releases, but always follows the table that clears the registers."""
    for hop in hops:
        is_physical = hop.bridge == INTEGRATION_BRIDGE and not hop.cookie and hop.table > FIRST_INGRESS_TABLE
        if is_physical and any(action in _CLEARS_REGISTERS for action in hop.actions):
            return hop.table + 1
    return FIRST_OUTPUT_TABLE


def denying_acl(last: Hop, hops: Sequence[Hop]) -> Hop | None:
    """The ACL's flow that made `last` drop the packet. It needs no database, which a node may not have."""
    if datapath_key(last) is None or (last.priority or 0) < ACL_PRIORITY_OFFSET:
        return None
    match = fields(last.match)
    if match.get("reg8") in _VERDICT_BITS:
        return next((hop for hop in reversed(hops) if any(map(_SETS_VERDICT.fullmatch, hop.actions))), last)
    return last if match.get("reg0") in _DENIAL_HINTS else None
