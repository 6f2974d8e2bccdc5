"""`nodeagent fleet`."""

import asyncio
import sys
from typing import Any

import click

from nodeagent.cli.cluster_options import cluster_options, progress_bar, take_scope
from nodeagent.cli.options import option
from nodeagent.cli.output import wants_colour
from nodeagent.fleet.survey import survey
from nodeagent.fleet.table import render_table
from nodeagent.model.report import EXIT_STATUS
from nodeagent.render.json import render_json


@click.command("fleet")
@option("--output", "-o", type=click.Choice(["text", "json"]), default="text", help="The report's form.")
@option("--selector", "-l", metavar="LABELS", help="Only the nodes with these labels.")
@cluster_options
def command(output: str, selector: str | None, **options: Any) -> None:
    """Every node's verdict in one table."""
    report = asyncio.run(survey(take_scope(options), selector, progress_bar))
    colour = wants_colour()
    click.echo(render_json(report) if output == "json" else render_table(report, colour=colour), nl=False)
    sys.exit(EXIT_STATUS[report.status])
