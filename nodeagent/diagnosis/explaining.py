"""Applies the table of `causes.py` to observations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from msgspec.structs import replace

from nodeagent.checks.traces import SYMPTOMS
from nodeagent.diagnosis.causes import BREAKS, EXCEPTIONS, LAYER, NEEDS, TRACED
from nodeagent.diagnosis.parts import OF_EVERY_NETWORK, Rule
from nodeagent.model.facts import INTEGRATION_BRIDGE
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Subject
from nodeagent.model.snapshot import Snapshot


def _through_parts() -> Iterator[Rule]:
    for (causes, broken, when, any_packet), (symptoms, needed, where, about) in product(BREAKS, NEEDS):
        if shared := broken & needed:
            yield Rule(causes, symptoms, when, where, about, any_packet, any_network=bool(shared & OF_EVERY_NETWORK))


_RULES: dict[tuple[Reason, Reason], list[Rule]] = defaultdict(list)
for _rule in (*_through_parts(), *EXCEPTIONS):
    for _pair in product(_rule.causes, _rule.symptoms):
        if _pair[0] is not _pair[1]:
            _RULES[_pair].append(_rule)


def _rules_between(cause: Reason, symptom: Observation) -> list[Rule]:
    """A drop is the first cause only where nothing else explains its probe. Another failed probe explains no drop."""
    direct, drop = _RULES.get((cause, symptom.reason), []), symptom.drop
    if drop is None or symptom.reason is not Reason.PacketDroppedByFlow or (direct and drop.ending == "missing_port"):
        return direct
    is_before_snat = cause is Reason.PodSNATMissing and drop.bridge == INTEGRATION_BRIDGE
    if cause in TRACED or cause in SYMPTOMS.values() or is_before_snat:
        return []
    return _RULES.get((cause, drop.symptom), [])


def _reach(rule: Rule, cause: Observation, symptom: Observation, snapshot: Snapshot | None) -> Subject | None:
    """What the cause explains by this rule, if the symptom is among it."""
    if cause.severity == "info" and not (rule.intended and symptom.severity == "info"):
        return None
    if not rule.when(cause, snapshot) or (rule.where and not (snapshot and rule.where(snapshot))):
        return None
    if rule.about and snapshot:
        return symptom.about if cause.about.overlaps(rule.about(snapshot)) else None
    reach = replace(cause.about, packets=frozenset()) if rule.any_packet else cause.about
    reach = replace(reach, networks=frozenset()) if rule.any_network else reach
    return reach if reach.overlaps(symptom.about) else None


def causes_of(symptom: Observation, observations: Iterable[Observation], snapshot: Snapshot | None) -> set[Reason]:
    """Those that a rule allows and that are about the same thing. None, if a part of the symptom is left over."""
    causes = [
        (cause.reason, reach)
        for cause in observations
        for rule in _rules_between(cause.reason, symptom)
        if (reach := _reach(rule, cause, symptom, snapshot))
    ]
    return {reason for reason, _ in causes} if symptom.about.is_within([reach for _, reach in causes]) else set()


def standing(observation: Observation) -> tuple[bool, int]:
    """What is seen now comes before what was only logged a while ago, and then the lower layer comes first."""
    return observation.past or observation.presumed, LAYER[observation.reason]


def root_causes(
    observations: Mapping[Reason, Observation], snapshot: Snapshot | None, unreported: Iterable[Observation] = ()
) -> dict[Reason, Reason]:
    """Each symptom, with the cause at the start of its chain. `standing` chooses between two possible causes.

    `unreported` are further observations of the same reasons, which can explain but are not explained.
    """
    explained_by: dict[Reason, Reason] = {}
    everything = (*observations.values(), *unreported)
    links = [
        (cause, reason) for reason, seen in observations.items() for cause in causes_of(seen, everything, snapshot)
    ]
    for cause, symptom in sorted(links, key=lambda link: (standing(observations[link[0]]), LAYER[link[1]])):
        # Two reasons can each explain the other, such as a failed port and its absence.
        if _root(cause, explained_by) != symptom:
            explained_by.setdefault(symptom, cause)
    return {symptom: _root(symptom, explained_by) for symptom in explained_by}


def _root(reason: Reason, explained_by: Mapping[Reason, Reason]) -> Reason:
    while reason in explained_by:
        reason = explained_by[reason]
    return reason
