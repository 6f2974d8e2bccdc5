"""Holds each node's OVN against the API, and reads every difference twice."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import msgspec

from nodeagent.fleet.agents import Agents, connect
from nodeagent.fleet.audit_report import AuditReport, NodeAudit, audit_report
from nodeagent.fleet.audited_objects import FollowedServices, list_namespaces, read_egress
from nodeagent.fleet.failures import AgentError
from nodeagent.fleet.inventory import Member, list_members
from nodeagent.fleet.remote_report import require_node
from nodeagent.fleet.scope import Scope
from nodeagent.fleet.survey import Progress
from nodeagent.model.facts.audits import Difference
from nodeagent.model.reasons import Reason
from nodeagent.model.report import moment
from nodeagent.model.text import counted, printable
from nodeagent.ovn.comparison.egress import EgressObjects, compare_egress
from nodeagent.ovn.comparison.layout import Layout, layout_of
from nodeagent.ovn.comparison.services import compare_balancers, compare_flows, compare_strays, service_of
from nodeagent.ovn.scan import BUCKETS, MOST_BUCKETS_AT_ONCE, Details, Summary

# Of one node. Rows and differences beyond these are not needed to name it.
MOST_BUCKETS, MOST_DIFFERENCES = 2 * MOST_BUCKETS_AT_ONCE, 100
_ANY_AGE = 3600.0
_MOST_WAITS = 2  # for an agent that has used up its allowance
_FLOWS, _BUSY = "node-port flows", "Services that kept changing"

T = TypeVar("T")


@dataclass
class _Reading:
    summary: Summary  # without its digests
    began: float
    differences: list[Difference]
    is_partial: bool
    not_tried: list[str] = field(default_factory=list)
    egress: list[Difference] = field(default_factory=list)


async def audit(scope: Scope, selector: str | None, settle: float, progress: Progress) -> AuditReport:
    async with connect(scope) as agents:
        members = await agents.members(selector)
        # A Service's endpoints, and an EgressIP's nodes, may be outside the selection.
        layouts = _layouts(await list_members(agents.api) if selector else members)
        names = [member.name for member in members]
        services = FollowedServices(agents.api, layouts.values(), await list_namespaces(agents.api))
        await services.list()
        auditor = _Auditor(agents, services, layouts)
        try:
            async with asyncio.TaskGroup() as tasks:
                watches = [tasks.create_task(watch) for watch in services.watches()]
                results = await auditor.run(names, settle, progress)
                for watch in watches:
                    watch.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
    return audit_report(results, [*auditor.notes(), *agents.notes], moment(time.time()))


class _Auditor:
    def __init__(self, agents: Agents, services: FollowedServices, layouts: dict[str, Layout]) -> None:
        self._agents = agents
        self._services = services
        self._layouts = layouts
        self._egress = EgressObjects()
        self._read_until = 0.0
        self._why_no_flows: str | None = None

    def notes(self) -> list[str]:
        catalogue = self._services.now
        compared = counted(len(catalogue.plans) - len(catalogue.elsewhere), "Service")
        notes = [f"Compared {compared} and {counted(len(self._egress.objects), 'EgressIP')}.", *self._egress.notes()]
        if catalogue.elsewhere:
            notes.append(f"Not compared: {counted(len(catalogue.elsewhere), 'Service')} on user-defined networks.")
        return [*notes, *filter(None, [self._why_no_flows])]

    async def run(self, names: list[str], settle: float, progress: Progress) -> dict[str, NodeAudit | AgentError]:
        first = await self._read_all(names, progress)
        await self._compare_egress(first)
        results = {name: _without_differences(each) for name, each in first.items()}
        suspects = {n: each for n, each in first.items() if isinstance(each, _Reading) and _is_suspect(each)}
        if not suspects:
            return results
        await asyncio.sleep(settle)
        second = await self._read_all(suspects, progress)
        # A floating address, of the host or for egress, may have moved.
        before, self._layouts = self._layouts, self._layouts | _layouts(await list_members(self._agents.api))
        if any(each.egress for each in suspects.values()):
            await self._compare_egress(second)
        again = [each for reading in second.values() if isinstance(reading, _Reading) for each in reading.differences]
        keys = set(map(service_of, again))
        await self._services.read_again(None if None in keys else {str(key).partition("/")[0] for key in keys})
        for name, reading in second.items():
            results[name] = reading if isinstance(reading, AgentError) else self._confirm(suspects[name], reading)
            if name in before and before[name].addresses != self._layouts[name].addresses:
                results[name] = AgentError(name, "its addresses changed during the audit")
        return results

    def _confirm(self, first: _Reading, second: _Reading) -> NodeAudit | AgentError:
        """A difference counts if both readings show it, and the API's objects stood still from before the first."""
        seen = {_identity(each) for each in (*first.differences, *first.egress)}
        twice = [each for each in (*second.egress, *second.differences) if _identity(each) in seen]
        lasting = [each for each in twice if not self._has_changed(each, first.began)]
        if lasting and (excuse := second.summary.excuse or first.summary.excuse):
            return AgentError(second.summary.node, "ovnkube has yet to put its records right", excuse)
        # Rows that are still what they were, while their Service moves on, may be stale too.
        held = {(each.subject, each.actual) for each in first.differences}
        is_busy = any((each.subject, each.actual) in held and each not in lasting for each in second.differences)
        if second.is_partial and not lasting:
            return AgentError(second.summary.node, "its rows were changing too fast to compare")
        return NodeAudit(tuple(lasting), second.is_partial, (*second.not_tried, *[_BUSY] * is_busy))

    def _has_changed(self, difference: Difference, since: float) -> bool:
        if key := service_of(difference):
            return self._services.changed_at.get(key, -1.0) >= since
        # A flow that seemed left over is no longer if a Service with node ports came late to light.
        is_of_a_flow = difference.reason == Reason.ServiceStaleInOVN
        late = (key for key, at in self._services.changed_at.items() if at >= self._read_until)
        return is_of_a_flow and not self._services.now.exposed.isdisjoint(late)

    async def _read_all(self, names: Iterable[str], progress: Progress) -> dict[str, _Reading | AgentError]:
        names, began = list(names), time.monotonic()
        with progress(len(names)) as advance:
            found = await self._agents.each(names, lambda name: self._read(name, began), advance)
        self._read_until = time.monotonic()
        return found

    async def _compare_egress(self, readings: Mapping[str, _Reading | AgentError]) -> None:
        self._egress = await read_egress(self._agents.api)
        scans = {name: each for name, each in readings.items() if isinstance(each, _Reading)}
        found: dict[str, list[Difference]] = defaultdict(list)
        for name, difference in compare_egress(self._egress, self._layouts, {n: r.summary for n, r in scans.items()}):
            found[name].append(difference)
        for name, differences in found.items():
            scans[name].egress = differences[:MOST_DIFFERENCES]

    async def _read(self, name: str, since: float) -> _Reading:
        summary = await self._ask(name, Summary, since)
        require_node(name, summary.node)
        if (node := self._layouts.get(name)) is None:
            raise AgentError(name, "ovnkube has not set the node up", "its Node has no subnet or no gateway")
        if len(summary.digests) != BUCKETS:
            raise AgentError(name, "the agent's answer cannot be read", "use the command of the agent's release")
        expected = self._services.now.digests(node)
        buckets = [number for number, digest in enumerate(summary.digests) if digest != expected[number]]
        reading = _Reading(msgspec.structs.replace(summary, digests=[]), since, [], len(buckets) > MOST_BUCKETS)
        for first in range(0, min(len(buckets), MOST_BUCKETS), MOST_BUCKETS_AT_ONCE):
            some = buckets[first : first + MOST_BUCKETS_AT_ONCE]
            details = await self._ask(name, Details, buckets=",".join(map(str, some)))
            _add(reading, compare_balancers(self._services.now, node, some, details.balancers))
            if len(reading.differences) >= MOST_DIFFERENCES:
                break
        _add(reading, compare_strays(self._services.now, node, summary.strays))
        if node.mode == "shared" and node.has_node_ports:
            await self._read_flows(node, reading)
        return reading

    async def _read_flows(self, node: Layout, reading: _Reading) -> None:
        summary = reading.summary
        if summary.flows_digest == self._services.now.flows_digest(node):
            return
        details = None if summary.no_flows else await self._ask(node.name, Details, flows="yes")
        if details and details.flows is not None:
            _add(reading, compare_flows(self._services.now, node, details.flows))
        elif self._services.now.exposed:
            reading.not_tried.append(_FLOWS)
            self._why_no_flows = summary.no_flows and printable(f"{node.name}: {summary.no_flows}.")

    async def _ask(self, name: str, kind: type[T], since: float | None = None, **parameters: str) -> T:
        """Of a scan that began after `since`, or else of the latest. Its text is outside text."""
        waits = 0
        while True:
            try:
                max_age = _ANY_AGE if since is None else time.monotonic() - since
                reply = await self._agents.ask(name, "/audit", parameters | {"max_age": f"{max_age:.3f}"})
                return msgspec.json.decode(reply.body, type=kind)
            except msgspec.DecodeError as error:
                raise AgentError(name, "the agent's answer cannot be read", str(error)) from None
            except AgentError as error:
                if error.status != 429 or waits == _MOST_WAITS:
                    raise
                waits += 1
                await asyncio.sleep(max(error.retry_after, 1))


def _add(reading: _Reading, differences: Iterable[Difference]) -> None:
    room = MOST_DIFFERENCES - len(reading.differences)
    found = list(islice(differences, room + 1))
    reading.differences += found[:room]
    reading.is_partial |= len(found) > room


def _is_suspect(reading: _Reading) -> bool:
    return bool(reading.differences or reading.egress or reading.is_partial)


def _without_differences(reading: _Reading | AgentError) -> NodeAudit | AgentError:
    return reading if isinstance(reading, AgentError) else NodeAudit(not_tried=tuple(reading.not_tried))


def _layouts(members: Iterable[Member]) -> dict[str, Layout]:
    return {member.name: layout for member in members if (layout := layout_of(member.name, member.node))}


def _identity(difference: Difference) -> tuple[str, ...]:
    return difference.subject, difference.problem, difference.expected, difference.actual
