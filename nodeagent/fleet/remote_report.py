"""One node's report, from its agent."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from nodeagent.errors import InputError
from nodeagent.fleet.agents import Agents, connect
from nodeagent.fleet.failures import ASK_FOR_REPORT, NO_SUCH_NODE, AgentError, way_onto
from nodeagent.fleet.scope import Scope
from nodeagent.kube.errors import TimedOut, Unreachable
from nodeagent.model.report import Report

T = TypeVar("T")


async def fresh_report(scope: Scope, node: str, *, with_snapshot: bool) -> tuple[Report, bytes]:
    """The agent's own judgement: another release's checks could miss what it has found."""
    async with connect(scope) as agents:
        with with_way_onto(node):
            snapshot = (await agents.ask(node, "/snapshot")).body if with_snapshot else b""
            report = await ask_for(agents, node, Report, "/diagnose", {"format": "json"})
    require_node(node, report.node)
    return report, snapshot


@contextmanager
def with_way_onto(node: str, by_curl: str = ASK_FOR_REPORT) -> Iterator[None]:
    try:
        yield
    except (AgentError, Unreachable, TimedOut) as error:
        if isinstance(error, AgentError) and (error.problem == NO_SUCH_NODE or error.status == 400):
            raise
        raise InputError(f"{str(error).removesuffix('.')}. {way_onto(node, by_curl)}") from None


def require_node(asked: str, answered: str) -> None:
    if answered != asked:
        raise AgentError(asked, "the agent speaks for another node", f"it calls its node {answered}")


async def ask_for(agents: Agents, node: str, kind: type[T], path: str, parameters: Mapping[str, str]) -> T:
    """A route's JSON as `kind`, with no text in it that a terminal would act on."""
    reply = await agents.ask(node, path, parameters)
    try:
        return decode_harmless(reply.body, kind)
    except (ValueError, RecursionError) as error:
        detail = f"if the agent is newer than this command, update the command ({error})"
        raise AgentError(node, "the agent's answer cannot be read", detail) from None


def decode_harmless(data: bytes, kind: type[T]) -> T:
    """Raises ValueError or RecursionError."""
    return msgspec.convert(_harmless(msgspec.json.decode(data)), kind)


def _harmless(value: Any) -> Any:
    """The agent has bounded its text and taken the secrets out, and doing so again could spoil a command."""
    if isinstance(value, str):
        return value if value.isprintable() else "".join(char if char.isprintable() else "?" for char in value)
    if isinstance(value, dict):
        return {_harmless(key): _harmless(item) for key, item in value.items()}
    return list(map(_harmless, value)) if isinstance(value, list) else value
