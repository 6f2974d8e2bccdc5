"""From counted lines to one observation a reason."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from msgspec.structs import astuple

from nodeagent.logs.entries import Harm
from nodeagent.logs.ovnkube_errors import DROPPED, EXCUSED, LAST_TRY
from nodeagent.logs.packets import describe_packet, packet_evidence
from nodeagent.model.facts import INTEGRATION_BRIDGE, LogEvent
from nodeagent.model.reasons import Reason
from nodeagent.model.report import NO_TRAITS, SEVERITY_RANK, Evidence, Observation, Severity, Subject, Trait
from nodeagent.model.text import duration, listed

CRASH_LOOP = 3
_TRACE = "translation-trace"
_TRACED = ("translation-loop", "resubmit-limit")
_UNNAMED = {"bridge": "a bridge", "peer": "a peer", "daemon": "an OVS or OVN daemon", "pod": "(not named)"}


class Judged(NamedTuple):
    harm: Harm
    event: LogEvent
    severity: Severity
    remark: str = ""  # a sentence on why it has this severity
    about: Subject = Subject()
    past: bool = False


def why_over(
    harm: Harm, *, healed: bool = False, restarted: bool = False, exits: int = 0, restarts: int = 0, quiet: float = -inf
) -> str | None:
    """A sentence on what shows that an error is over. Each caller gives what it can see of the time since the line.

    `exits` counts its writer's fatal errors, and `restarts` its container's. `quiet` is the time without the line.
    """
    if healed:
        return "That has since been put right."
    # In a crash loop every error is followed by a start.
    keeps_failing = (harm.fatal and exits >= CRASH_LOOP) or (harm.quiet < inf and restarts >= CRASH_LOOP)
    if restarted and not keeps_failing:
        return "Its program has started again since."
    return f"The log goes on for {duration(quiet)} without it." if quiet >= harm.quiet else None


def judge(
    harm: Harm, event: LogEvent, *, over: str | None = None, is_borne_out: bool = False, cuts_off: str | None = None
) -> Judged:
    """What a line weighs, by what else is known. On a node that is its state, and in a saved log the lines around it.

    `over` is a sentence on what shows that it is over, and `cuts_off` one on the failing traffic that it explains.
    """
    if over:
        return Judged(harm, event, "info", over, past=True)
    if harm.severity == "critical" and cuts_off is not None:
        return Judged(harm, event, "critical", cuts_off)
    return Judged(harm, event, "info" if harm.severity == "info" and not is_borne_out else "warning")


def without_echoes(events: Iterable[LogEvent]) -> list[LogEvent]:
    """A line that follows another without saying as much counts only where it stands alone."""
    events = list(events)
    is_echo = any(event.kind in _TRACED for event in events)
    tried = {event.subject for event in events if event.kind in (LAST_TRY.kind, EXCUSED.kind)}
    return [
        event
        for event in events
        if not (is_echo and event.kind == _TRACE) and not (event.kind == DROPPED.kind and event.subject in tried)
    ]


def observations(cases: Iterable[Judged]) -> list[Observation]:
    by_reason: dict[Reason, list[Judged]] = defaultdict(list)
    for case in cases:
        by_reason[case.harm.reason].append(case)
    return [_observation(alike) for alike in by_reason.values()]


def _observation(cases: list[Judged]) -> Observation:
    """The worst and latest case speaks for all of its severity."""
    worst = max(cases, key=lambda case: (SEVERITY_RANK[case.severity], not case.past, case.event.last_seen))
    harm, event, severity, remark, *_ = worst
    events = [case.event for case in cases if case.severity == severity]
    fields = {**event.fields, **harm.evidence}
    flow = fields.pop("flow", "")
    packet = packet_evidence(flow)
    summary = harm.summary.format_map(defaultdict(str, _UNNAMED | fields | {"packet": describe_packet(packet)}))
    evidence: Evidence = {**fields, **packet, "count": sum(event.count for event in events)}
    if suppressed := sum(event.suppressed for event in events):
        evidence["suppressed_at_most"] = suppressed
    if len(subjects := sorted({event.subject for event in events if event.kind == harm.kind})) > 1:
        evidence["examples"] = listed(subjects)
    evidence |= {"flow": flow} if flow else {"message": event.message} if event.message else {}
    first_seen = min((event.first_seen for event in events if event.first_seen), default=None)
    last_seen = max(event.last_seen for event in events) or None
    about = _together([case.about for case in cases if case.severity == severity])
    summary = f"{summary.rstrip('.')}. {remark}".rstrip()
    program = fields.get("container") or fields.get("daemon")
    traits = Trait.SPARES_NEW_PORTS if _spares_new_ports(harm, fields) else NO_TRAITS
    return Observation(
        harm.reason,
        severity,
        summary,
        evidence,
        first_seen,
        last_seen,
        about=about,
        past=worst.past,
        program=program,
        traits=traits,
    )


def _spares_new_ports(harm: Harm, fields: dict[str, str]) -> bool:
    """A pod's port waits for br-int's flows: not for the gateway bridge's, nor for a rule that did not parse."""
    if harm.kind == "northbound-refused":
        return fields.get("table") != "Logical_Switch_Port"
    is_elsewhere = fields.get("bridge", INTEGRATION_BRIDGE) != INTEGRATION_BRIDGE
    return is_elsewhere or harm.kind in ("flows-not-added", "logical-flow-invalid")


def _together(subjects: list[Subject]) -> Subject:
    """An empty field stands for all, so it stays empty."""
    fields = zip(*map(astuple, subjects), strict=True)
    return Subject(*(frozenset().union(*values) if all(values) else frozenset() for values in fields))
