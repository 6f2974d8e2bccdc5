"""The options that a workstation's commands share."""

import asyncio
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import click

from nodeagent.cli.options import DURATION, F, option
from nodeagent.errors import InputError
from nodeagent.fleet.scope import Scope
from nodeagent.model.text import printable

_COMPLETION_SECONDS = 3.0
_KUBECONFIG = option("--kubeconfig", type=click.Path(path_type=Path), help="Default: KUBECONFIG, else ~/.kube/config.")
_API_SERVER = option("--api-server", metavar="URL", help="Default: the kubeconfig's.")
_OPTIONS = (
    option("--context", help="The kubeconfig's context. Default: the current one."),
    option("--namespace", "-n", default=Scope.namespace, help="Where the agents' pods are."),
    option(
        "--via",
        type=click.Choice(["auto", "proxy", "direct"]),
        default=Scope.via,
        help="How to reach agents. auto: pods through the API server's proxy if allowed, others at the node's address.",
    ),
    option(
        "--agent-port",
        type=click.IntRange(1, 65535),
        default=Scope.agent_port,
        help="Of an agent whose pod names none.",
    ),
    option("--timeout", type=DURATION, default="5s", help="For each request to an agent, and 10s more for a report."),
)
_CONCURRENCY = option(
    "--concurrency", type=click.IntRange(1, 200), default=Scope.concurrency, help="Agents that are read at once."
)


def cluster_options(command: F) -> F:
    return _KUBECONFIG(_API_SERVER(one_agent_options(_CONCURRENCY(command))))


def one_agent_options(command: F) -> F:
    """For a command that asks one agent, and has --kubeconfig and --api-server from `node_options`."""
    for add in reversed(_OPTIONS):
        command = add(command)
    return command


def take_scope(options: dict[str, Any], *, leave: tuple[str, ...] = ()) -> Scope:
    """Takes its options out, but for those that the node's settings need too."""
    names = [field.name for field in fields(Scope) if field.name in options]
    return Scope(**{name: options[name] if name in leave else options.pop(name) for name in names})


def as_typed(scope: Scope) -> str:
    """What a suggested command needs to reach the same agents. --api-server can hold a password, so it has no value."""
    usual = Scope()
    names = [
        name
        for name in ("kubeconfig", "context", "namespace", "via", "agent_port")
        if getattr(scope, name) != getattr(usual, name)
    ]
    typed = "".join(
        f" --{name.replace('_', '-')}={shlex.quote(printable(str(getattr(scope, name))))}" for name in names
    )
    return typed + " --api-server=URL" * bool(scope.api_server)


def node_names(options: dict[str, Any]) -> list[str]:
    """For a shell's completion, which must neither hang nor complain."""
    from nodeagent.fleet.agents import connect
    from nodeagent.fleet.failures import pastable
    from nodeagent.fleet.inventory import list_members

    async def names() -> list[str]:
        async with connect(take_scope(options)) as agents, asyncio.timeout(_COMPLETION_SECONDS):
            return [member.name for member in await list_members(agents.api) if pastable(member.name) == member.name]

    with suppress(InputError, TimeoutError):
        return asyncio.run(names())
    return []


@contextmanager
def progress_bar(nodes: int) -> Iterator[Callable[[], None]]:
    hidden = not sys.stderr.isatty()
    with click.progressbar(length=nodes, label="Reading agents", show_pos=True, file=sys.stderr, hidden=hidden) as bar:
        yield partial(bar.update, 1)
