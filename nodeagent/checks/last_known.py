"""Comparing with a Node that the API may not have confirmed for a while."""

from msgspec.structs import replace

from nodeagent.checks.outcomes import CannotLook, verdict, why_not
from nodeagent.model.facts import Node
from nodeagent.model.report import Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration

TRUSTED_FOR = 300.0


def need_node(snapshot: Snapshot) -> Node:
    fact = snapshot.facts.node
    if fact.value is None:
        raise CannotLook(f"the Node could not be read: {why_not(fact)}")
    if fact.value.node is None:
        raise CannotLook("there is no Node to compare with")
    return fact.value.node


def verdict_against_node(snapshot: Snapshot, detail: str, *mismatches: Observation | None) -> Outcome:
    """As `verdict`, but an old Node makes a match `unknown` and a mismatch no more than a warning."""
    fact = snapshot.facts.node
    if fact.problem is None:
        return verdict(detail, *mismatches)
    age = duration(fact.age)
    too_old = fact.age > TRUSTED_FOR
    found = [
        replace(
            mismatch,
            severity="warning" if too_old and mismatch.severity == "critical" else mismatch.severity,
            evidence={**mismatch.evidence, "node_last_confirmed": f"{age} ago"},
        )
        for mismatch in mismatches
        if mismatch
    ]
    outcome = verdict(f"{detail}, by the Node as last seen {age} ago", *found)
    if too_old and outcome.status == "ok":
        return Outcome("unknown", f"{outcome.detail}: {why_not(fact)}", outcome.observations)
    return outcome
