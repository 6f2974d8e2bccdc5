"""What no single node can see: something that two of them claim."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nodeagent.fleet.inventory import Member
from nodeagent.model.addresses import Network
from nodeagent.model.annotations import chassis_id, usable_subnets
from nodeagent.model.reasons import Reason
from nodeagent.model.text import listed, printable


class Conflict(Struct, frozen=True):
    reason: Reason
    nodes: tuple[str, ...]
    summary: str


def find_conflicts(members: Sequence[Member]) -> list[Conflict]:
    return [*_shared_chassis_ids(members), *_overlapping_subnets(members)]


def _shared_chassis_ids(members: Sequence[Member]) -> Iterator[Conflict]:
    holders: dict[str, list[str]] = defaultdict(list)
    for member in members:
        if identity := chassis_id(member.node):
            holders[identity].append(member.name)
    for identity, names in holders.items():
        if len(names) > 1:
            summary = f"{listed(sorted(names))} have the same chassis id, {printable(identity, 64)}."
            yield Conflict(Reason.DuplicateChassisID, tuple(sorted(names)), printable(summary))


def _overlapping_subnets(members: Sequence[Member]) -> Iterator[Conflict]:
    claims = [(subnet, member.name) for member in members for subnet in usable_subnets(member.node)]
    claims.sort(key=lambda claim: (claim[0].version, claim[0], claim[1]))
    # Two subnets either nest or lie apart, and in this order each comes right before those inside it.
    groups: list[list[tuple[Network, str]]] = []
    for subnet, name in claims:
        if groups and subnet.network_address in groups[-1][0][0]:
            groups[-1].append((subnet, name))
        else:
            groups.append([(subnet, name)])
    for group in groups:
        if len(group) > 1:
            summary = f"These subnets overlap: {listed(f'{subnet} on {name}' for subnet, name in group)}."
            yield Conflict(Reason.NodeSubnetOverlap, tuple(sorted(name for _, name in group)), printable(summary))
