"""`nodeagent inspect`."""

import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from nodeagent.archive.limits import MIB
from nodeagent.archive.walk import Walk
from nodeagent.cli.options import OUTPUT, examples, option
from nodeagent.cli.output import print_report, wants_colour
from nodeagent.fleet.table import render_table
from nodeagent.inspection.survey import survey
from nodeagent.model.report import EXIT_STATUS
from nodeagent.render.json import render_json
from nodeagent.render.text import WIDTH

_PROGRESS_PERIOD = 0.1
_CLEAR_LINE = "\r\x1b[K"


@click.command("inspect", epilog=examples("inspect must-gather.tar.gz", "inspect must-gather/ --node worker-1"))
@OUTPUT
@option("--node", metavar="NAME", help="Print this node's full report, in place of the table.")
@click.argument("paths", metavar="ARCHIVE...", nargs=-1, required=True)
def command(output: str, node: str | None, paths: tuple[str, ...]) -> int:
    """Every node's verdict from a must-gather, sosreports or what `gather` wrote: folders, tar or zip files."""
    with _progress() as show:
        found = survey(paths, show)
    if node:
        report, notes = found.of_node(node)
        print_report(report, output)
        wrapped = (textwrap.fill(note, WIDTH, break_long_words=False, break_on_hyphens=False) for note in notes)
        click.echo("\n" + "\n".join(wrapped), err=output == "json")
        return EXIT_STATUS[report.status]
    table = found.table()
    if output == "json":
        click.echo(render_json(table), nl=False)
    else:
        details = "this command with `--node NAME` for a node's evidence and next steps"
        click.echo(render_table(table, colour=wants_colour(), for_details=details), nl=False)
    return EXIT_STATUS[table.status]


@contextmanager
def _progress() -> Iterator[Callable[[Walk], None]]:
    """Counts, and no bar: a packed stream does not tell how much it holds."""
    if not sys.stderr.isatty():
        yield lambda walk: None
        return
    due = 0.0

    def show(walk: Walk) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_PERIOD
            unpacked = f", {walk.unpacked_bytes // MIB} MiB unpacked" if walk.unpacked_bytes >= MIB else ""
            click.echo(f"{_CLEAR_LINE}Reading: {walk.members} files{unpacked}", nl=False, err=True)

    try:
        yield show
    finally:
        click.echo(_CLEAR_LINE, nl=False, err=True)
