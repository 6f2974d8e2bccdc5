"""`nodeagent fleet`."""

import asyncio
import sys
from typing import Any

import click

from nodeagent.cli.cluster_options import as_typed, cluster_options, progress_bar, take_scope
from nodeagent.cli.options import OUTPUT, SELECTOR, STRICT, examples, exit_status
from nodeagent.cli.output import wants_colour
from nodeagent.fleet.survey import survey
from nodeagent.fleet.table import render_table
from nodeagent.render.json import render_json


@click.command("fleet", epilog=examples("fleet", "fleet -l node-role.kubernetes.io/worker --strict", "fleet -o json"))
@OUTPUT
@SELECTOR
@STRICT
@cluster_options
def command(output: str, selector: str | None, strict: bool, **options: Any) -> None:
    """Every node's verdict in one table.

    Exit status: 0 ok, 1 warning, 2 critical, 3 unknown.
    """
    scope = take_scope(options)
    report = asyncio.run(survey(scope, selector, progress_bar))
    table = render_table(report, colour=wants_colour(), options=as_typed(scope))
    click.echo(render_json(report) if output == "json" else table, nl=False)
    has_gaps = any(node.not_tried != () or node.status == "unknown" for node in report.nodes)
    sys.exit(exit_status(report.status, incomplete=strict and has_gaps))
