"""`nodeagent history`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from nodeagent.cli.cluster_options import as_typed, cluster_options, progress_bar, take_scope
from nodeagent.cli.node_options import PATH
from nodeagent.cli.options import NODE, examples, option
from nodeagent.cli.own_incidents import own_incidents
from nodeagent.cli.times import TIME
from nodeagent.fleet.incidents import timeline_of_all, timeline_of_node
from nodeagent.model.incidents import Span
from nodeagent.model.report import EXIT_STATUS
from nodeagent.render.incidents import render_timeline, timeline
from nodeagent.render.json import render_json
from nodeagent.settings import Settings


@click.command("history", epilog=examples("history --since '12h ago'", "history --node worker-3 -o json"))
@option("--node", type=NODE, help="Only this node. Default: on a node, that one; on a workstation, all.")
@option("--since", type=TIME, help="Only incidents that lasted until then or later: 02:10 (UTC), 2h, RFC 3339.")
@option("--selector", "-l", metavar="LABELS", help="Only the nodes with these labels.")
@option("--output", "-o", type=click.Choice(["text", "json"]), default="text", help="The list's form.")
@option("--state-dir", type=PATH, default=str(Settings.state_dir), help="On a node: where the agent keeps incidents.")
@cluster_options
def command(
    node: str | None, since: Span | None, selector: str | None, output: str, state_dir: Path, **options: Any
) -> int:
    """Past incidents, with their start, length and cause.

    Exit status: 0, or 3 if some node was missed.
    """
    if node and selector:
        raise click.UsageError("give either --node or --selector")
    scope, start = take_scope(options), since.start if since else None
    if own := own_incidents(node, state_dir, scope):
        found = timeline([own.record], start)
    elif node:
        found = asyncio.run(timeline_of_node(scope, node, start))
    else:
        found = asyncio.run(timeline_of_all(scope, selector, start, progress_bar))
    for_report = "nodeagent diagnose" + ("" if own else f" --node {node or 'NODE'}{as_typed(scope)}")
    click.echo(render_json(found) if output == "json" else render_timeline(found, for_report), nl=False)
    return EXIT_STATUS["unknown" if found.missed or found.since is None else "ok"]
