"""From the errors in saved logs to one finding a reason. A fault explains only those of its own node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.checks.log_subjects import subject_of
from nodeagent.diagnosis.affected import with_subjects
from nodeagent.diagnosis.causes import LAYER
from nodeagent.diagnosis.report import rank_findings
from nodeagent.logs import catalogue
from nodeagent.logs.cni import CniFault
from nodeagent.logs.observations import Judged, judge, observations, without_echoes
from nodeagent.logs.ovnkube import FATAL, TROUBLES
from nodeagent.logs.ovnkube_errors import NO_TENANT_NETWORK
from nodeagent.logs.packets import is_between, neighbour_sought, packet_evidence
from nodeagent.model.addresses import split_host_port
from nodeagent.model.facts import MANAGEMENT_PORT, LogEvent
from nodeagent.model.reasons import Reason
from nodeagent.model.report import SEVERITY_RANK, Evidence, Finding, Observation, Subject, Trait, moment
from nodeagent.model.snapshot import Thresholds
from nodeagent.model.text import MAX_TEXT, counted, listed, printable
from nodeagent.model.topology import is_masquerade
from nodeagent.saved_logs.clock import has_date, iso
from nodeagent.saved_logs.histories import QUIET_ENOUGH, Chapter, History, Sighting

NODES_NAMED = 10
_API_PORT = "6443"
_ENDS_HERE = "It is a fault if it goes on, and the log ends here."
_OF_A_TENANT = "Its namespace has no valid primary user-defined network, which is no fault of a node."
_CLIENTS_CUT_OFF = "Clients could not reach the service VIP then, and this is the likely cause."


class Case(NamedTuple):
    judged: Judged
    chapter: Chapter
    node: str
    owner: str  # the node, or where that is not known the pod; empty if neither is


def cases_in(history: History, node: str, owner: str, since: float) -> Iterator[Case]:
    sightings = [each for each in history.sightings() if not is_before(each.event.last_seen, since)]
    kinds = {event.kind for event in without_echoes(each.event for each in sightings)}
    for sighting in sightings:
        if sighting.event.kind in kinds and (case := _judged(history, sighting)):
            yield Case(case._replace(about=_subject(case.event)), sighting.chapter, node, owner)


def is_before(time: float, since: float) -> bool:
    return has_date(time) and time < since


def _judged(history: History, sighting: Sighting) -> Judged | None:
    harm, event, over = sighting.harm, _for_a_reader(sighting), history.why_over(sighting)
    if sighting.is_short_run and harm.persists:
        if harm.persists.at_end_of_log is None:
            return None
        if not over and history.quiet_after(sighting) < QUIET_ENOUGH:
            return Judged(harm, event, harm.persists.at_end_of_log, _ENDS_HERE)
        over = over or "It did not go on."
    # What other programs log is itself the failure. What OVS logs is one only beside an outage.
    return judge(harm, event, over=over, cuts_off=None if harm.kind in catalogue.BY_KIND else "")


def _for_a_reader(sighting: Sighting) -> LogEvent:
    event = sighting.event
    fields = sighting.evidence | {"file": sighting.chapter.file.name, "line": event.fields["line"]}
    if sighting.harm.fatal and (container := sighting.chapter.file.place.container):
        fields["container"] = container
    if fields.get("error") == event.message:
        event = replace(event, message="")
    if not has_date(event.last_seen):
        return replace(event, fields=fields | {"time": "the log gives none"}, first_seen=0.0, last_seen=0.0)
    if sighting.lacked_year:
        fields["time"] = "the log gives no year or zone, so both are assumed"
    return replace(event, fields=fields)


def _subject(event: LogEvent) -> Subject:
    fields = event.fields
    if event.kind.startswith(("cni-", "logical-port", "annotation")) and fields.keys() >= {"namespace", "pod"}:
        return Subject(pods=frozenset([f"{fields['namespace']}/{fields['pod']}"]))
    return subject_of(event)


def findings(cases: Iterable[Case], since: float, now: float) -> list[Finding]:
    by_owner: dict[str, list[Case]] = defaultdict(list)
    for case in _with_tenants_excused(list(cases)):
        by_owner[case.owner].append(case)
    by_reason: dict[Reason, list[tuple[Finding, list[Case]]]] = defaultdict(list)
    for own in by_owner.values():
        own = [case._replace(judged=_beside_outages(case.judged, own)) for case in own]
        found = [_in_context(each, own) for each in observations(case.judged for case in own)]
        for finding in rank_findings(found, now, None):
            behind = [c for c in own if (c.judged.harm.reason, c.judged.severity) == (finding.reason, finding.severity)]
            by_reason[finding.reason].append((finding, behind))
    merged = [_merged(alike, since) for alike in by_reason.values()]
    return sorted(merged, key=lambda f: (f.explained_by is not None, -SEVERITY_RANK[f.severity], LAYER[f.reason]))


def _with_tenants_excused(cases: list[Case]) -> Iterator[Case]:
    """The CNI and the kubelet only time out, for as long as the pod waits. ovnkube says why, and only at first."""
    refusals = (case.judged.event for case in cases if case.judged.harm is NO_TENANT_NETWORK)
    refused_at = {event.subject: event.last_seen for event in sorted(refusals, key=lambda event: event.last_seen)}
    for case in cases:
        event = case.judged.event
        said_at = refused_at.get(event.fields.get("namespace", "")) if event.kind == CniFault.NO_ANNOTATION else None
        if said_at is not None and not is_before(said_at, event.first_seen - Thresholds().log_window):
            yield case._replace(judged=case.judged._replace(severity="info", remark=_OF_A_TENANT))
        else:
            yield case


def _in_context(observation: Observation, neighbours: list[Case]) -> Observation:
    evidence: Evidence = {"node": node} if (node := neighbours[0].node) else {}
    evidence |= observation.evidence
    if evidence.get("kind") in TROUBLES:
        del evidence["kind"]
    for _, event, severity, *_ in (case.judged for case in neighbours):
        causes = TROUBLES[event.fields["kind"]].caused_by if event.kind == FATAL else ()
        if severity != "info" and observation.reason in causes:
            evidence["ovnkube_error"] = event.fields["error"]
            observation = replace(observation, traits=observation.traits | Trait.NAMED_BY_OVNKUBE)
    return replace(observation, evidence=evidence)


def _beside_outages(case: Judged, neighbours: list[Case]) -> Judged:
    """Clients that cannot reach the VIP stand in for the failing probe that makes a drop critical."""
    if (case.severity, case.remark, case.harm.severity) != ("warning", "", "critical"):
        return case
    window, own = Thresholds().log_window, case.event
    for other in (
        each.judged.event
        for each in neighbours
        if each.judged.harm.kind == "vip-dark" and each.judged.severity == "critical"
    ):
        is_then = own.first_seen - window <= other.last_seen and other.first_seen <= own.last_seen + window
        if is_then and _can_cut_off(own, other.subject):
            return judge(case.harm, own, cuts_off=_CLIENTS_CUT_OFF)._replace(about=case.about)
    return case


def _can_cut_off(event: LogEvent, vip: str) -> bool:
    flow = event.fields.get("flow")
    if flow is None:
        return event.subject != MANAGEMENT_PORT
    if sought := neighbour_sought(flow):
        return is_masquerade(sought)  # the host reaches services by way of these
    # Past the load balancer it is bound for an API server.
    return is_between(flow, split_host_port(vip)[0]) or packet_evidence(flow).get("destination_port") == _API_PORT


def _merged(of_nodes: list[tuple[Finding, list[Case]]], since: float) -> Finding:
    """The worst node speaks for all. It is a symptom only if it is one on every node."""
    active = [each for each in of_nodes if each[0].severity != "info"] or of_nodes
    causes = [each for each in active if each[0].explained_by is None] or active
    finding = max((each for each, _ in causes), key=lambda each: (SEVERITY_RANK[each.severity], each.last_seen))
    severity = max((each.severity for each, _ in active), key=SEVERITY_RANK.__getitem__)
    cases = [case for _, behind in active for case in behind]
    count, first_time, first_line = _totals(cases, since)
    evidence = dict(finding.evidence)
    file, line = evidence.pop("file"), int(evidence.pop("line"))
    place: Evidence = {"count": count, "file": file, "line": line}
    if first_line not in ("", f"{file}:{line}"):
        place["first_line"] = printable(first_line)
    last_time = max(case.judged.event.last_seen for case in cases)
    if first_time and last_time:
        place |= {"first": iso(first_time), "last": iso(last_time)}
    closing = ""
    if nodes := sorted({case.node for case in cases} - {""}):
        place["nodes"] = printable(listed(nodes, NODES_NAMED))
        closing += f" On {listed(nodes)}."
    if severity == "info":  # a note is shown without its evidence
        closing += f" ({counted(count, 'line')}; see {file}:{line})"
    # Pods of different nodes are different pods, so those that each node left out add up.
    finding = with_subjects(finding, (subject for each, _ in active for subject in each.subjects))
    return replace(
        finding,
        more_subjects=finding.more_subjects + sum(each.more_subjects for each, _ in active),
        severity=severity,
        summary=finding.summary + printable(closing, MAX_TEXT),
        evidence=place | evidence | {"count": count},
        since=moment(first_time) if first_time else finding.since,
        last_seen=moment(last_time) if last_time else finding.last_seen,
    )


def _totals(cases: list[Case], since: float) -> tuple[int, float, str]:
    """How many lines there are, and the time and place of the first."""
    count, firsts = 0, []
    kinds = ((case.chapter, case.judged.event.fields.get("kind", case.judged.event.kind)) for case in cases)
    for chapter, kind in {(id(chapter.part), kind): (chapter, kind) for chapter, kind in kinds}.values():
        lines = chapter.part.lines[kind]
        time, place = chapter.dated(lines.first.time), f"{chapter.file.name}:{lines.first.line}"
        count += lines.count
        if is_before(time, since):
            times = [chapter.dated(each) for each in lines.times]
            count -= sum(is_before(each, since) for each in times)
            time, place = min((each for each in times if each >= since), default=since), ""
        firsts.append((not has_date(time), time, place))
    is_undated, time, place = min(firsts)
    return max(count, 1), 0.0 if is_undated else time, place
