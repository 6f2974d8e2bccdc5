"""Which findings stand, since when, and the record of their coming and going."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import pairwise

from msgspec.structs import replace

from nodeagent.checks.canary import canary, pod_dns, pod_service_vip
from nodeagent.checks.outcomes import current, why_not
from nodeagent.diagnosis.grounds import stale_among
from nodeagent.diagnosis.report import own_findings
from nodeagent.model.facts import Facts
from nodeagent.model.report import Finding, HistoryEntry, Outcome, moment
from nodeagent.model.snapshot import Memory, Snapshot, Standing
from nodeagent.model.text import stamp

HISTORY_LIMIT = 200
FOLD_WITHIN = timedelta(hours=1)
OUTAGE = timedelta(minutes=1)  # a finding that stood for so long is no blip, and no repeat takes its place
# A check can be blind for good, as when its access was taken away on purpose.
FORGET_UNSEEN_AFTER = 24 * 3600.0
FORGET_CANARY_AFTER = 600.0
_CANARY_CHECKS = frozenset(check.name for check in (canary, pod_service_vip, pod_dns))
_REPEATS = " This has happened "


def record_findings(
    snapshot: Snapshot,
    findings: Sequence[Finding],
    outcomes: Mapping[str, Outcome],
    grounds: Mapping[str, set[str]],
    *,
    blind: bool,
) -> Memory:
    """`blind`: an essential check could not run. It stands in for the checks that an older release did not record."""
    memory, time, facts = snapshot.memory, snapshot.time, snapshot.facts
    standing: dict[str, Standing] = {}
    entries = []
    own = {finding.reason for finding in own_findings(findings)}
    for finding in findings:
        reason, before = str(finding.reason), memory.standing.get(finding.reason)
        is_note_after_fault = before is not None and before.severity != "info" and finding.severity == "info"
        if before and is_note_after_fault and _is_unwatched(before, outcomes, facts) and _is_kept(before, time):
            standing[reason] = replace(before, unseen_since=before.unseen_since or time)  # a restart is no repair yet
            continue
        checks = tuple(name for name, seen in outcomes.items() if any(o.reason == reason for o in seen.observations))
        since, rests_on = finding.since.timestamp(), tuple(sorted(grounds[reason]))
        standing[reason] = Standing(since, finding.severity, checks, finding.reason not in own, rests_on=rests_on)
        if before is None or before.lapsed or (before.severity == "info" and finding.severity != "info"):
            entries.append(HistoryEntry(moment(time), "appeared", reason, finding.severity, finding.summary))
    for reason, before in memory.standing.items():
        if reason in standing:
            continue
        if not _is_unwatched(before, outcomes, facts, blind):
            entries.append(HistoryEntry(moment(time), "cleared", reason, before.severity, _how_it_ended(before)))
        elif _is_kept(before, time):
            standing[reason] = replace(before, unseen_since=before.unseen_since or time)
    return with_history(replace(memory, standing=standing), entries)


def _is_unwatched(standing: Standing, outcomes: Mapping[str, Outcome], facts: Facts, blind: bool = False) -> bool:
    if stale_among(standing.rests_on, facts):
        return True
    its_checks = [outcomes[name] for name in standing.checks if name in outcomes]
    # Without the essential facts, a check cannot be sure that it does not apply.
    return any(_is_blind(one) or (blind and one.status == "skipped") for one in its_checks) if its_checks else blind


def _is_kept(standing: Standing, time: float, limit: float = FORGET_UNSEEN_AFTER) -> bool:
    return abs(time - (standing.unseen_since or time)) < limit


def forget_removed_canary(memory: Memory, snapshot: Snapshot) -> Memory:
    """What only a canary can see is not waited for once the node has none."""
    overdue = [
        reason
        for reason, standing in memory.standing.items()
        if _CANARY_CHECKS.intersection(standing.checks) and not _is_kept(standing, snapshot.time, FORGET_CANARY_AFTER)
    ]
    pods = current(snapshot.facts.pods)
    if not overdue or pods is None or any(pod.canary for pod in (*pods.networked, *pods.waiting, *pods.terminating)):
        return memory
    kept = dict(memory.standing)
    for reason in overdue:
        standing = kept.pop(reason)
        if others := tuple(name for name in standing.checks if name not in _CANARY_CHECKS):
            kept[reason] = replace(standing, checks=others)
    return replace(memory, standing=kept)


def _is_blind(outcome: Outcome) -> bool:
    return outcome.status == "unknown" or (outcome.status == "skipped" and bool(outcome.not_tried))


def _how_it_ended(standing: Standing) -> str:
    gap = f" It ended at some time after {_when(standing.unseen_since)}." if standing.unseen_since else ""
    return f"It had been active since {_when(standing.since)}.{gap}"


def unseen(memory: Memory) -> dict[str, Standing]:
    """The findings that have neither been seen again nor been seen to clear."""
    return {reason: standing for reason, standing in memory.standing.items() if standing.unseen_since}


def noting_unseen(check: str, outcome: Outcome, memory: Memory, facts: Facts) -> Outcome:
    """A check that has lost sight of its finding says so, and why, even if it finds nothing in what is left."""
    lost = {r: one for r, one in unseen(memory).items() if check in one.checks and one.severity != "info"}
    if not lost or outcome.status == "failing":
        return outcome
    if not _is_blind(outcome):
        stale = stale_among(sorted({name for standing in lost.values() for name in standing.rests_on}), facts)
        if not stale:
            return outcome
        why = "; ".join(f"{name} is not current: {why_not(getattr(facts, name))}" for name in stale)
        outcome = replace(outcome, status="unknown", detail=why)
    found = (f"{r} was active at {_when(one.unseen_since or 0)}, and may still be" for r, one in lost.items())
    return replace(outcome, detail="; ".join((*found, outcome.detail)))


def with_history(memory: Memory, entries: Sequence[HistoryEntry]) -> Memory:
    """A repeat takes the place of the entry that it repeats, so a finding that flaps pushes no other out."""
    if not entries:
        return memory
    history = list(memory.history)
    for entry in entries:
        earlier = next((old for old in reversed(history) if _is_repeated_by(old, entry)), None)
        if earlier and abs(entry.time - earlier.time) <= FOLD_WITHIN and not _bounds_an_outage(earlier, history):
            history.remove(earlier)
            entry = _folded(earlier, entry)
        history.append(entry)
    while len(history) > HISTORY_LIMIT:
        _free_a_place(history)
    return replace(memory, history=tuple(history))


def _bounds_an_outage(entry: HistoryEntry, history: Sequence[HistoryEntry]) -> bool:
    own = (other for other in history if other.reason == entry.reason)
    spells = (pair for pair in pairwise(own) if (pair[0].change, pair[1].change) == ("appeared", "cleared"))
    return any(entry in (start, end) and end.time - start.time >= OUTAGE for start, end in spells)


def _free_a_place(history: list[HistoryEntry]) -> None:
    """By folding the earliest repeat, however slow it was. Only where there is none does the oldest entry go."""
    first_of_kind: dict[object, int] = {}
    for index, entry in enumerate(history):
        first = first_of_kind.setdefault((entry.reason, entry.change, entry.severity), index)
        if first < index and _is_repeated_by(history[first], entry):
            history[index] = _folded(history[first], entry)
            del history[first]
            return
    del history[0]


def _is_repeated_by(earlier: HistoryEntry, later: HistoryEntry) -> bool:
    is_alike = (earlier.reason, earlier.change, earlier.severity) == (later.reason, later.change, later.severity)
    return is_alike and later.reason is not None


def _folded(earlier: HistoryEntry, later: HistoryEntry) -> HistoryEntry:
    count, first_time = earlier.count + later.count, earlier.first_time or earlier.time
    latest = later.summary.rpartition(_REPEATS)[0] if later.count > 1 else later.summary
    summary = f"{latest}{_REPEATS}{count} times since {_when(first_time.timestamp())}."
    return replace(later, summary=summary, count=count, first_time=first_time)


def _when(timestamp: float) -> str:
    return stamp(moment(timestamp))
