"""`nodeagent fleet`."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from nodeagent.cli.options import DURATION, option
from nodeagent.cli.output import wants_colour
from nodeagent.fleet.login import log_in
from nodeagent.fleet.survey import Scope, survey
from nodeagent.fleet.table import render_table
from nodeagent.model.report import EXIT_STATUS
from nodeagent.render.json import render_json


@click.command("fleet")
@option("--output", "-o", type=click.Choice(["text", "json"]), default="text", help="The report's form.")
@option("--kubeconfig", type=click.Path(path_type=Path), help="Default: KUBECONFIG, else ~/.kube/config.")
@option("--context", help="The kubeconfig's context. Default: the current one.")
@option("--api-server", metavar="URL", help="Default: the kubeconfig's.")
@option("--namespace", "-n", default="nodeagent", help="Where the agents' pods are.")
@option("--selector", "-l", metavar="LABELS", help="Only the nodes with these labels.")
@option(
    "--via",
    type=click.Choice(["auto", "proxy", "direct"]),
    default="auto",
    help="How to reach agents. auto: pods through the API server's proxy if allowed, others at the node's address.",
)
@option("--agent-port", type=click.IntRange(1, 65535), default=9068, help="Of an agent whose pod names none.")
@option("--timeout", type=DURATION, default="5s", help="For each request to an agent.")
@option("--concurrency", type=click.IntRange(1, 200), default=100, help="Agents that are read at once.")
def command(output: str, kubeconfig: Path | None, context: str | None, api_server: str | None, **scope: Any) -> None:
    """Every node's verdict in one table."""
    server, credentials = log_in(kubeconfig, context, api_server)
    report = asyncio.run(survey(server, credentials, Scope(**scope), _progress_bar))
    colour = wants_colour()
    click.echo(render_json(report) if output == "json" else render_table(report, colour=colour), nl=False)
    sys.exit(EXIT_STATUS[report.status])


@contextmanager
def _progress_bar(nodes: int) -> Iterator[Callable[[], None]]:
    hidden = not sys.stderr.isatty()
    with click.progressbar(length=nodes, label="Reading agents", show_pos=True, file=sys.stderr, hidden=hidden) as bar:
        yield partial(bar.update, 1)
