"""Asks the API who is there, then each agent what it thinks."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from nodeagent.fleet.agents import Agents, connect
from nodeagent.fleet.conflicts import find_conflicts
from nodeagent.fleet.failures import SILENT, AgentError
from nodeagent.fleet.inventory import list_members
from nodeagent.fleet.report import FleetReport, fleet_report
from nodeagent.fleet.scope import Scope
from nodeagent.fleet.verdict import Verdict, no_verdict, read_verdict
from nodeagent.model.report import moment

MAX_METRICS = 1 << 20
_SHORT_ANSWER_SECONDS = 2.0
_ONLY_SHORT = "a short answer gets out and its metrics do not, as when full-size packets are lost: check its port's MTU"

# Given the number of nodes, it yields what to call as each is done.
Progress = Callable[[int], AbstractContextManager[Callable[[], None]]]


async def survey(scope: Scope, selector: str | None, progress: Progress) -> FleetReport:
    async with connect(scope) as agents:

        async def read(node: str) -> Verdict:
            try:
                reply = await agents.ask(node, "/metrics", public=True, limit=MAX_METRICS)
            except AgentError as error:
                if error.problem == SILENT and await _gives_a_short_answer(agents, node):
                    return no_verdict(node, SILENT, _ONLY_SHORT)
                raise
            # The age of the last run goes by the agent's own clock, which the proxy passes on.
            return read_verdict(node, reply.body, reply.time or time.time())

        members = await agents.members(selector)
        # A conflict's other party may be outside the selection.
        everyone = await list_members(agents.api) if selector else members
        with progress(len(members)) as advance:
            answers = await agents.each((member.name for member in members), read, advance)
    verdicts = (no_verdict(a.node, a.problem, a.detail) if isinstance(a, AgentError) else a for a in answers.values())
    nodes = {member.name: member.node for member in everyone}
    return fleet_report(verdicts, find_conflicts(everyone), agents.notes, moment(time.time()), nodes)


async def _gives_a_short_answer(agents: Agents, node: str) -> bool:
    with suppress(AgentError, TimeoutError):
        async with asyncio.timeout(_SHORT_ANSWER_SECONDS):
            return (await agents.ask(node, "/healthz", public=True, limit=MAX_METRICS)).body == b"ok\n"
    return False
