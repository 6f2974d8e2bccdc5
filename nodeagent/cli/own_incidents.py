"""The incidents of the node on which the command runs. This needs no API, and no running agent."""

import http.client
import os
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import click
from click.core import ParameterSource

from nodeagent.diagnosis.incidents import as_left
from nodeagent.errors import InputError
from nodeagent.fleet.agents import MAX_ANSWER
from nodeagent.fleet.incidents import PastReport, choose, past_report
from nodeagent.fleet.remote_report import decode_harmless
from nodeagent.fleet.scope import Scope
from nodeagent.model.incidents import NodeIncidents, Span


def is_typed(*names: str) -> bool:
    context = click.get_current_context()
    return any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in names)


def is_a_node(state_dir: Path) -> bool:
    return sys.platform == "linux" and (is_typed("state_dir") or os.path.isdir(state_dir))


class OwnIncidents:
    """The running agent is asked first: with a full disk, only it has the latest."""

    def __init__(self, state_dir: Path, scope: Scope) -> None:
        self._state_dir, self._scope = state_dir, scope
        live = None
        with suppress(ValueError, RecursionError):
            live = decode_harmless(self._ask("/incidents?format=json"), NodeIncidents)
        try:
            stored = self._stored()
        except InputError:
            if live is None or (is_typed("state_dir") and not live.only_in_memory):
                raise
            stored = live
        # The folder may be a copy from elsewhere.
        self._is_live = live is not None and (live.node, live.kept_since) == (stored.node, stored.kept_since)
        self.record = live if live and self._is_live else stored

    def report_at(self, span: Span) -> PastReport:
        from nodeagent.agent.incidents import snapshot_path

        incident, kept = choose(self.record, span)
        path = snapshot_path(self._state_dir, kept.id)
        try:
            return past_report(incident, (self._is_live and self._ask(f"/incident?id={kept.id}")) or path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def _ask(self, target: str) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self._scope.agent_port, timeout=self._scope.timeout)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", target)
            response = connection.getresponse()
            if response.status == 200:
                return response.read(MAX_ANSWER)
        return b""

    def _stored(self) -> NodeIncidents:
        from nodeagent.agent.incidents import FORMAT, INDEX, Index, with_stored_snapshots
        from nodeagent.agent.state import SAVE_AT_LEAST_EVERY
        from nodeagent.agent.stored_file import MAX_BYTES, Versioned

        path = self._state_dir / INDEX
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES)
            if decode_harmless(data, Versioned).format > FORMAT:
                raise InputError(f"{path} is from a newer nodeagent; update this command")
            index = decode_harmless(data, Index)
        except FileNotFoundError:
            advice = "No agent of this release has run with that folder; if it has another, give --state-dir"
            raise InputError(f"no incidents are kept in {self._state_dir}. {advice}") from None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is corrupt: {error}") from None
        incidents = [with_stored_snapshots(each, self._state_dir) for each in index.incidents]
        if incidents and abs(datetime.now(UTC) - incidents[-1].end).total_seconds() > 1.5 * SAVE_AT_LEAST_EVERY:
            incidents = as_left(incidents)
        return NodeIncidents(
            node=index.node_name, kept_since=index.kept_since, incidents=tuple(incidents), dropped=index.dropped
        )


def own_incidents(node: str | None, state_dir: Path, scope: Scope) -> OwnIncidents | None:
    """None if the question is for the cluster: this is a workstation, or it is about other nodes."""
    if not is_a_node(state_dir) or is_typed("kubeconfig", "context", "api_server", "namespace", "selector", "via"):
        return None
    if node is None:
        return OwnIncidents(state_dir, scope)
    with suppress(InputError):
        own = OwnIncidents(state_dir, scope)
        return own if own.record.node == node else None
    return None
