"""The incidents that agents have kept."""

import io
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from nodeagent.errors import InputError
from nodeagent.fleet.agents import Agents, connect
from nodeagent.fleet.failures import AgentError
from nodeagent.fleet.remote_report import ask_for, decode_harmless, require_node, with_way_onto
from nodeagent.fleet.scope import Scope
from nodeagent.fleet.survey import Progress
from nodeagent.model.incidents import Incident, KeptSnapshot, NodeIncidents, Span
from nodeagent.model.report import Report
from nodeagent.render.incidents import Missed, Timeline, describe_incident, timeline, why_none_at
from nodeagent.snapshot_file import unpacked

_ASK_FOR_INCIDENTS = "-s localhost:9068/incidents"


class PastReport(NamedTuple):
    incident: Incident
    report: Report
    snapshot: bytes  # as `--from` reads it


class _WithReport(Struct):
    report: Report


def choose(record: NodeIncidents, span: Span) -> tuple[Incident, KeptSnapshot]:
    incident = record.at(span)
    if incident is None:
        raise InputError(why_none_at(record, span))
    if not (kept := incident.snapshot_for(span.end)):
        story = f"{record.node} had {describe_incident(incident)}"
        raise InputError(f"{story}, but there was no room to keep its report. {incident.summary}")
    return incident, kept


def past_report(incident: Incident, packed: bytes) -> PastReport:
    """The agent's judgement at the time, which another release's checks need not repeat."""
    name = "the incident's snapshot"
    snapshot = unpacked(io.BytesIO(packed), name)
    try:
        return PastReport(incident, decode_harmless(snapshot, _WithReport).report, snapshot)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} cannot be read; if the agent is newer, update this command ({error})") from None


async def incidents_of(agents: Agents, node: str) -> NodeIncidents:
    record = await ask_for(agents, node, NodeIncidents, "/incidents", {"format": "json"})
    require_node(node, record.node)
    return record


async def packed_snapshot(agents: Agents, node: str, kept: KeptSnapshot) -> bytes:
    return (await agents.ask(node, "/incident", {"id": str(kept.id)})).body


async def report_at(scope: Scope, node: str, span: Span) -> PastReport:
    async with connect(scope) as agents:
        with with_way_onto(node, _ASK_FOR_INCIDENTS):
            incident, kept = choose(await incidents_of(agents, node), span)
            return past_report(incident, await packed_snapshot(agents, node, kept))


async def timeline_of_node(scope: Scope, node: str, since: datetime | None) -> Timeline:
    async with connect(scope) as agents:
        with with_way_onto(node, _ASK_FOR_INCIDENTS):
            return timeline([await incidents_of(agents, node)], since, notes=agents.notes)


async def timeline_of_all(scope: Scope, selector: str | None, since: datetime | None, progress: Progress) -> Timeline:
    async with connect(scope) as agents:
        names = [member.name for member in await agents.members(selector)]
        with progress(len(names)) as advance:
            results = await agents.each(names, lambda node: incidents_of(agents, node), advance)
    records = [result for result in results.values() if isinstance(result, NodeIncidents)]
    missed = (Missed(each.node, each.problem, each.detail) for each in results.values() if isinstance(each, AgentError))
    return timeline(records, since, missed, agents.notes)
