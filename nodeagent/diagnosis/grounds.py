"""Which facts a finding rests on, found by trial, so that no check has to declare them."""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from nodeagent.checks.declaring import Judge
from nodeagent.model.facts import Facts
from nodeagent.model.report import SEVERITY_RANK, Observation, Outcome
from nodeagent.model.snapshot import Snapshot


def stale_among(names: Iterable[str], facts: Facts) -> list[str]:
    """What the node does not have is not stale. Nor is a fact that only another release knows."""
    return [name for name in names if (fact := getattr(facts, name, None)) and fact.problem and not fact.absent]


def grounds_of(outcomes: Mapping[str, Outcome], judges: Mapping[str, Judge], snapshot: Snapshot) -> dict[str, set[str]]:
    """By reason. A fact that it rested on stays among them while it is stale, as it may still show the fault."""
    grounds: dict[str, set[str]] = {}
    for check, outcome in outcomes.items():
        ranked = sorted(outcome.observations, key=lambda seen: (not seen.presumed, SEVERITY_RANK[seen.severity]))
        for reason, worst in {seen.reason: seen for seen in ranked}.items():
            standing = snapshot.memory.standing.get(reason)
            before = standing.rests_on if standing else ()
            needed = _needed_for(worst, judges[check], snapshot, before)
            grounds.setdefault(reason, set()).update(needed, stale_among(before, snapshot.facts))
    return grounds


def _needed_for(found: Observation, judge: Judge, snapshot: Snapshot, before: Collection[str]) -> set[str]:
    """Current facts that show `found` with all others stale, and of which none can be spared.

    The search starts from those `before`, so a finding that stands costs only a few runs of its check.
    """
    facts = snapshot.facts
    current = [name for name in Facts.__struct_fields__ if not getattr(facts, name).problem]
    as_stale = {name: replace(getattr(facts, name), problem="stale") for name in current}

    def is_shown_by(kept: set[str]) -> bool:
        others = {name: fact for name, fact in as_stale.items() if name not in kept}
        return any(
            seen.reason == found.reason
            and seen.presumed == found.presumed
            and SEVERITY_RANK[seen.severity] >= SEVERITY_RANK[found.severity]
            for seen in judge(replace(snapshot, facts=replace(facts, **others))).observations
        )

    kept = set(current).intersection(before)
    if not is_shown_by(kept):
        kept = set(current)

    def spare(names: list[str]) -> None:
        """By halves, since a finding rests on few of the facts, and its first report waits for this."""
        if is_shown_by(kept.difference(names)):
            kept.difference_update(names)
        elif len(names) > 1:
            spare(names[: len(names) // 2])
            spare(names[len(names) // 2 :])

    spare([name for name in current if name in kept])
    return kept
