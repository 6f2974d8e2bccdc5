"""Copies what each agent knows into a folder, for a support case."""

import os
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nodeagent import __version__
from nodeagent.errors import InputError
from nodeagent.fleet.agents import Agents, connect
from nodeagent.fleet.conflicts import find_conflicts
from nodeagent.fleet.failures import NOT_AN_AGENT, AgentError
from nodeagent.fleet.gathered import FORMAT, MANIFEST, NODES, REPORT, TIMELINE, GatheredNode, Manifest, Versions
from nodeagent.fleet.incidents import incidents_of, packed_snapshot
from nodeagent.fleet.remote_report import decode_harmless, require_node
from nodeagent.fleet.scope import Scope
from nodeagent.fleet.survey import Progress
from nodeagent.fleet.verdict import read_verdict
from nodeagent.model.facts import Fact
from nodeagent.model.incidents import NodeIncidents
from nodeagent.model.report import moment
from nodeagent.render.incidents import Missed, render_timeline, timeline
from nodeagent.render.json import render_json

# Of one node's incidents. An agent keeps less.
MAX_SNAPSHOTS, MAX_PACKED_BYTES = 1000, 32 << 20
_GONE = 410
_JSON = {"format": "json"}


# Only the parts of a snapshot that have versions, so that any release's will do.
class _Program(Struct, frozen=True):
    version: str | None = None


class _Facts(Struct):
    vswitchd: Fact[_Program] = Fact()
    ovn_controller: Fact[_Program] = Fact()


class _Snapshot(Struct):
    node_name: str
    facts: _Facts
    kernel_release: str | None = None


class _SnapshotFile(Struct):
    written_by: str
    snapshot: _Snapshot


async def gather(
    scope: Scope, selector: str | None, since: datetime | None, folder: Path, progress: Progress
) -> Manifest:
    _require_unused(folder)
    async with connect(scope) as agents:
        members = await agents.members(selector)
        gathering = _Gathering(agents, folder, since)
        with progress(len(members)) as advance:
            await agents.each((member.name for member in members), gathering.take, advance)
    nodes = tuple(node for _, node in sorted(gathering.nodes.items()))
    line = timeline(gathering.records, since, missed(nodes), agents.notes)
    _write(folder / TIMELINE, render_timeline(line, for_report=None).encode())
    manifest = Manifest(FORMAT, __version__, moment(time.time()), nodes, tuple(find_conflicts(members)), line.notes)
    _write(folder / MANIFEST, render_json(manifest))  # last, so that a folder without it is known to be partial
    return manifest


def _require_unused(folder: Path) -> None:
    """Or a node that is missed now would keep its earlier report."""
    if os.path.lexists(folder / MANIFEST) or os.path.lexists(folder / NODES):
        raise InputError(f"{folder} holds what an earlier `gather` wrote; give a new folder")


def missed(nodes: tuple[GatheredNode, ...]) -> list[Missed]:
    return [Missed(each.node, each.problem, each.detail) for each in nodes if each.problem]


class _Gathering:
    def __init__(self, agents: Agents, folder: Path, since: datetime | None) -> None:
        self.nodes: dict[str, GatheredNode] = {}
        self.records: list[NodeIncidents] = []
        self._agents, self._folder, self._since = agents, folder, since

    async def take(self, node: str) -> None:
        """What came before a failure is kept."""
        self._note(node)
        try:
            if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", node):
                raise AgentError(node, "the node's name cannot be a folder's")
            await self._take_snapshot(node)
            await self._copy(node, REPORT, "/diagnose")
            await self._copy(node, "history.json", "/history")
            await self._take_incidents(node)
        except AgentError as error:
            self._note(node, problem=error.problem, detail=error.detail)
            if error.status:  # it is too old, or cut off from the API that checks tokens, but it does answer
                with suppress(AgentError):
                    await self._take_metrics(node)

    def _note(self, node: str, **fields: object) -> None:
        self.nodes[node] = replace(self.nodes.get(node, GatheredNode(node)), **fields)

    def _write(self, node: str, name: str, content: bytes) -> None:
        _write(self._folder / NODES / node / name, content)

    async def _copy(self, node: str, name: str, route: str) -> None:
        self._write(node, name, (await self._agents.ask(node, route, _JSON)).body)

    async def _take_snapshot(self, node: str) -> None:
        content = (await self._agents.ask(node, "/snapshot")).body
        try:
            file = decode_harmless(content, _SnapshotFile)
        except (ValueError, RecursionError):
            raise AgentError(node, NOT_AN_AGENT) from None
        require_node(node, file.snapshot.node_name)
        self._write(node, "snapshot.json", content)
        facts = file.snapshot.facts
        ovs, ovn = (fact.value.version if fact.value else None for fact in (facts.vswitchd, facts.ovn_controller))
        self._note(node, versions=Versions(file.written_by, file.snapshot.kernel_release, ovs, ovn))

    async def _take_incidents(self, node: str) -> None:
        record = await incidents_of(self._agents, node)
        wanted = tuple(each for each in record.incidents if not self._since or each.lasts_until(self._since))
        self.records.append(record)
        self._write(node, "incidents.json", render_json(replace(record, incidents=wanted)))
        self._note(node, incidents=len(wanted))
        size = 0
        for count, kept in enumerate(kept for each in reversed(wanted) for kept in each.snapshots):
            if count >= MAX_SNAPSHOTS or size > MAX_PACKED_BYTES:
                raise AgentError(node, "the agent has more snapshots than are gathered", "narrow them with --since")
            try:
                packed = await packed_snapshot(self._agents, node, kept)
            except AgentError as error:
                if error.status == _GONE:  # it gave way just now
                    continue
                raise
            size += len(packed)
            self._write(node, f"incidents/{kept.time.astimezone(UTC):%Y%m%dT%H%M%SZ}-{kept.id}.json.gz", packed)

    async def _take_metrics(self, node: str) -> None:
        metrics = (await self._agents.ask(node, "/metrics", public=True)).body
        self._write(node, "metrics.txt", metrics)
        self._note(node, verdict=read_verdict(node, metrics, time.time()))


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
