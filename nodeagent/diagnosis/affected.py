"""The pods, ports, peers and networks of a finding. A report has each reason once, however many have the fault."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec.structs import replace

from nodeagent.model.reasons import Reason
from nodeagent.model.report import MAX_SUBJECTS, ONLY_DEFAULT_NETWORK, SEVERITY_RANK, Affected, Finding, Observation
from nodeagent.model.text import printable


def affected_by(observation: Observation, cause: Reason | None) -> Iterator[Affected]:
    """In the narrowest terms that it has. A fault of the whole default network has none."""
    about = observation.about
    # Only the name of a port on the default network gives its pod's.
    pods = () if any("_" in pod for pod in about.pods) else about.pods
    kinds: dict[Literal["pod", "port", "peer"], Iterable[str]] = {"pod": pods, "port": about.ports, "peer": about.peers}
    named = next(([(kind, name) for name in names] for kind, names in kinds.items() if names), [])
    networks: list[str | None] = [*map(printable, about.networks)]
    for network in networks or [None]:
        for kind, name in named:
            yield Affected(kind, printable(name), network, observation.severity, cause)
        if network and not named and about.networks != ONLY_DEFAULT_NETWORK:
            yield Affected("network", network, network, observation.severity, cause)


def with_subjects(finding: Finding, subjects: Iterable[Affected]) -> Finding:
    """Each once, at its worst. The networks take turns, so that the many pods of one do not crowd out another."""

    def urgency(subject: Affected) -> tuple[int, bool]:
        return -SEVERITY_RANK[subject.severity], subject.explained_by is not None

    by_network: dict[str | None, dict[tuple[str, str], Affected]] = {}
    for subject in sorted(subjects, key=lambda each: (urgency(each), each.network or "", each.name)):
        if subject.severity != "info" or finding.severity == "info":
            by_network.setdefault(subject.network, {}).setdefault((subject.kind, subject.name), subject)
    turns = sorted(
        (turn for each in by_network.values() for turn in enumerate(each.values())), key=lambda turn: turn[0]
    )
    shown = sorted((subject for _, subject in turns[:MAX_SUBJECTS]), key=urgency)
    return replace(finding, subjects=tuple(shown), more_subjects=len(turns) - len(shown))
