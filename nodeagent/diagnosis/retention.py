"""Which incident gives way when there is no room: one of a kind that there are many of, and a brief one."""

from collections import Counter
from collections.abc import Container, Sequence
from datetime import timedelta

from msgspec.structs import replace

from nodeagent.model.incidents import Incident

MAX_INCIDENTS = 100
ALWAYS_LISTED = 10  # the latest, however brief
# Or old outages would in the end leave no room for last week's blip.
FIRST_TO_GO_AFTER = timedelta(days=30)
_BLIP = 8  # seconds. Shorter ones count as this long


def limit_number(incidents: list[Incident]) -> int:
    """Returns how many were dropped."""
    excess = max(len(incidents) - MAX_INCIDENTS, 0)
    for _ in range(excess):
        del incidents[_least_missed(incidents, range(len(incidents) - ALWAYS_LISTED))]
    return excess


def limit_bytes(incidents: list[Incident], most: int, among: Container[int] | None = None) -> None:
    """Drops snapshots, but never the very latest. Their incidents stay listed. `among` has the ids that count."""
    while True:
        held = [(i, kept) for i, each in enumerate(incidents) for kept in each.snapshots]
        held = [(i, kept) for i, kept in held if among is None or kept.id in among]
        if len(held) < 2 or sum(kept.size for _, kept in held) <= most:
            return
        holders = Counter(index for index, _ in held)
        spare = dict(held[:-1])  # the latest of each, so that its first goes last
        # Every incident keeps one snapshot before any keeps two.
        index = _least_missed(incidents, [index for index in spare if holders[index] > 1] or list(spare))
        rest = tuple(kept for kept in incidents[index].snapshots if kept is not spare[index])
        incidents[index] = replace(incidents[index], snapshots=rest)


def _least_missed(incidents: Sequence[Incident], candidates: Sequence[int]) -> int:
    """The oldest of the kind that has the most incidents for its length. So flapping pushes out its own kind."""
    if incidents[-1].end - incidents[candidates[0]].end > FIRST_TO_GO_AFTER:
        return candidates[0]
    kinds = {index: _kind(incidents[index]) for index in candidates}
    crowd = Counter(kinds.values())
    return max(candidates, key=lambda index: crowd[kinds[index]] / kinds[index][2])


def _kind(incident: Incident) -> tuple[str | None, str, int]:
    """Lengths are alike within a factor of two."""
    seconds = max(int(incident.length.total_seconds()), _BLIP)
    return incident.reason, incident.severity, 1 << seconds.bit_length()
