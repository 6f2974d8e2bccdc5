"""Asks the API who is there, then each agent what it thinks."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from nodeagent.fleet.agents import connect
from nodeagent.fleet.conflicts import find_conflicts
from nodeagent.fleet.failures import AgentError
from nodeagent.fleet.inventory import list_members
from nodeagent.fleet.report import FleetReport, fleet_report
from nodeagent.fleet.scope import Scope
from nodeagent.fleet.verdict import Verdict, no_verdict, read_verdict
from nodeagent.model.report import moment

MAX_METRICS = 1 << 20

# Given the number of nodes, it yields what to call as each is done.
Progress = Callable[[int], AbstractContextManager[Callable[[], None]]]


async def survey(scope: Scope, selector: str | None, progress: Progress) -> FleetReport:
    async with connect(scope) as agents:

        async def read(node: str) -> Verdict:
            reply = await agents.ask(node, "/metrics", public=True, limit=MAX_METRICS)
            # The age of the last run goes by the agent's own clock, which the proxy passes on.
            return read_verdict(node, reply.body, reply.time or time.time())

        members = await agents.members(selector)
        # A conflict's other party may be outside the selection.
        everyone = await list_members(agents.api) if selector else members
        with progress(len(members)) as advance:
            answers = await agents.each((member.name for member in members), read, advance)
    verdicts = (no_verdict(a.node, a.problem, a.detail) if isinstance(a, AgentError) else a for a in answers.values())
    return fleet_report(verdicts, find_conflicts(everyone), agents.notes, moment(time.time()))
