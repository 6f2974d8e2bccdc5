"""Asks the API who is there, then each agent what it thinks."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from nodeagent.errors import InputError
from nodeagent.fleet.conflicts import find_conflicts
from nodeagent.fleet.inventory import AgentPod, Member, list_agent_pods, list_members, note_on_windows, runs_windows
from nodeagent.fleet.reader import Reader, Route
from nodeagent.fleet.report import FleetReport, fleet_report
from nodeagent.fleet.verdict import Verdict
from nodeagent.kube.client import Client
from nodeagent.kube.credentials import Credentials
from nodeagent.kube.errors import ApiError, Forbidden
from nodeagent.kube.server import Server
from nodeagent.kube.transport import new_session
from nodeagent.model.report import moment

LIST_TIMEOUT = 30.0

# Given the number of nodes, it yields what to call as each is done.
Progress = Callable[[int], AbstractContextManager[Callable[[], None]]]


@dataclass(frozen=True, kw_only=True)
class Scope:
    namespace: str
    selector: str | None
    via: Route
    agent_port: int
    timeout: float
    concurrency: int


async def survey(server: Server, credentials: Credentials, scope: Scope, progress: Progress) -> FleetReport:
    notes = []
    # A connection kept for each agent would use up the descriptors, of which macOS allows 256.
    async with new_session(compress=True) as http, new_session(reuse_connections=False) as agents:
        api = Client(http, server, lambda: credentials, max(LIST_TIMEOUT, scope.timeout), credentials.proxy)
        try:
            everyone = await list_members(api)  # a conflict's other party may be outside the selection
            members = await list_members(api, scope.selector) if scope.selector else everyone
            pods: dict[str, AgentPod] = {}
            try:
                pods = await list_agent_pods(api, scope.namespace)
            except Forbidden as error:
                notes.append(f"No agent pod could be found: {error}.")
        except ApiError as error:
            raise InputError(f"{error}. {error.hint}" if error.hint else str(error)) from None
        asked = [member for member in members if not runs_windows(member.node)]
        notes += note_on_windows([member.name for member in members if runs_windows(member.node)])
        reader = Reader(api, agents, scope.via, scope.agent_port, scope.timeout)
        verdicts: list[Verdict] = []

        async def work(queue: Iterator[Member], advance: Callable[[], None]) -> None:
            for member in queue:
                verdicts.append(await reader.read(member, pods.get(member.name)))
                advance()

        queue = iter(asked)
        with progress(len(asked)) as advance:
            await asyncio.gather(*(work(queue, advance) for _ in range(scope.concurrency)))
    if reader.proxy_refusal:
        notes.append(f"The pod proxy could not be used: it needs `get` on pods/proxy in {scope.namespace}.")
    if not members:
        notes.append("No node matches the selector." if scope.selector else "The cluster has no nodes.")
    return fleet_report(verdicts, find_conflicts(everyone), notes, moment(time.time()))
