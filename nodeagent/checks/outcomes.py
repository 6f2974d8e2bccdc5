"""The vocabulary of a check."""

from typing import TypeVar

from nodeagent.model.facts import Fact
from nodeagent.model.facts.fact import current as current
from nodeagent.model.reasons import Reason
from nodeagent.model.report import SEVERITY_RANK, Observation, Outcome
from nodeagent.model.snapshot import Snapshot

T = TypeVar("T")


class CannotLook(Exception):
    """Ends a check as `unknown`. The message says why, and how to let it run."""


class NotApplicable(Exception):
    """Ends a check as `skipped`."""


class NotTried(NotApplicable):
    """Also lists the check's traffic on the verdict line: it applies to this node, but nothing could send it."""


def need(fact: Fact[T]) -> T:
    """The fact's value, if it is current."""
    if (value := current(fact)) is None:
        raise CannotLook(why_not(fact))
    return value


def need_if_present(fact: Fact[T]) -> T:
    """As `need`, for something that a healthy node may lack."""
    if fact.absent:
        raise NotApplicable(fact.problem)
    return need(fact)


def why_not(fact: Fact[T]) -> str:
    return f"{fact.problem}; {fact.hint}" if fact.hint else str(fact.problem)


def verdict(detail: str, *observations: Observation | None) -> Outcome:
    """`ok` with this detail, unless one of the observations is a warning or worse."""
    found = tuple(observation for observation in observations if observation)
    worst = max(found, key=lambda observation: SEVERITY_RANK[observation.severity], default=None)
    if worst is None or worst.severity == "info":
        return Outcome("ok", detail, found)
    return Outcome("failing", worst.summary, found)


def failing(observation: Observation) -> Outcome:
    return Outcome("failing", observation.summary, (observation,))


def remembered(snapshot: Snapshot, reason: Reason) -> Observation | None:
    """The event of this reason in memory, until it expires."""
    event = snapshot.memory.events.get(reason)
    if event is None:
        return None
    return Observation(reason, event.severity, event.summary, event.evidence, event.time, event.time)
