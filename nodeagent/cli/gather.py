"""`nodeagent gather`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from nodeagent.cli.cluster_options import cluster_options, progress_bar, take_scope
from nodeagent.cli.options import SELECTOR, examples, option
from nodeagent.cli.times import TIME
from nodeagent.fleet.gather import gather, missed
from nodeagent.fleet.gathered import describe_versions
from nodeagent.model.incidents import Span
from nodeagent.model.report import EXIT_STATUS
from nodeagent.model.text import counted, printable
from nodeagent.render.incidents import describe_missed


@click.command(
    "gather", epilog=examples("gather case-1234", "gather --since 2d -l node-role.kubernetes.io/worker case")
)
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@option("--since", type=TIME, help="Only incidents that lasted until then or later: 02:10 (UTC), 2h, RFC 3339.")
@SELECTOR
@cluster_options
def command(folder: Path, since: Span | None, selector: str | None, **options: Any) -> int:
    """Every node's snapshot, incidents and versions, for a support case. `inspect` reads the folder.

    Exit status: 0, or 3 if some node was missed.
    """
    manifest = asyncio.run(gather(take_scope(options), selector, since.start if since else None, folder, progress_bar))
    nodes, lost = manifest.nodes, missed(manifest.nodes)
    incidents = counted(sum(node.incidents for node in nodes), "incident")
    click.echo(f"Gathered {len(nodes) - len(lost)} of {counted(len(nodes), 'node')}, with {incidents}, in {folder}.")
    for line in (*describe_versions(nodes), *describe_missed(lost), *map(printable, manifest.notes)):
        click.echo(line)
    return EXIT_STATUS["unknown" if lost or not nodes else "ok"]
