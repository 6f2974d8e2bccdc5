"""`nodeagent audit`."""

import asyncio
import sys
from typing import Any

import click

from nodeagent.cli.cluster_options import cluster_options, progress_bar, take_scope
from nodeagent.cli.options import DURATION, OUTPUT, SELECTOR, examples, exit_status, option
from nodeagent.cli.output import wants_colour
from nodeagent.fleet.audit import audit
from nodeagent.fleet.audit_report import render_audit
from nodeagent.ovn.comparison.services import SETTLE
from nodeagent.render.json import render_json


@click.command("audit", epilog=examples("audit", "audit -l kubernetes.io/hostname=worker-1", "audit -o json"))
@OUTPUT
@SELECTOR
@option("--settle", type=DURATION, default=f"{SETTLE:.0f}s", help="The wait before a difference is read again.")
@option("--strict", is_flag=True, help="Exit 3 if anything could not be compared on some node.")
@cluster_options
def command(output: str, selector: str | None, settle: float, strict: bool, **options: Any) -> None:
    """Each node's OVN against the API's Services, endpoints and EgressIPs.

    Exit status: 0 ok, 1 warning, 3 unknown.
    """
    report = asyncio.run(audit(take_scope(options), selector, settle, progress_bar))
    click.echo(render_json(report) if output == "json" else render_audit(report, colour=wants_colour()), nl=False)
    has_gaps = any(node.not_tried or node.status == "unknown" for node in report.nodes)
    sys.exit(exit_status(report.status, incomplete=strict and has_gaps))
