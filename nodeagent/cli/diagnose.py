"""`nodeagent diagnose`."""

import asyncio
import sys
from typing import IO, Any

import click

from nodeagent.cli.lean_imports import lean_imports
from nodeagent.cli.node_options import node_options, node_settings
from nodeagent.cli.options import option
from nodeagent.cli.output import print_report
from nodeagent.diagnosis.assess import assess
from nodeagent.errors import InputError
from nodeagent.model.report import EXIT_STATUS
from nodeagent.model.snapshot import Assessment
from nodeagent.render.npd import render_npd
from nodeagent.snapshot_file import encode_snapshot, read_snapshot


@click.command("diagnose")
@option("--output", "-o", type=click.Choice(["text", "json", "npd"]), default="text", help="The report's form.")
@option("--save", metavar="FILE", help="Keep the snapshot. With -, print it instead of the report.")
@option("--from", "saved", type=click.File("rb"), metavar="FILE", help="Diagnose a saved snapshot, not this machine.")
@node_options
def command(output: str, save: str | None, saved: IO[bytes] | None, **options: Any) -> None:
    """Check this node once, and report what is wrong.

    Exit status: 0 ok, 1 warning, 2 critical, 3 unknown. With -o npd: 0 ok, 1 problem, 2 unknown.
    """
    if save == "-" and output == "npd":
        raise click.UsageError("--save - and -o npd both want standard output")
    assessment = assess(read_snapshot(saved, saved.name)) if saved else _look(options)
    status = EXIT_STATUS[assessment.report.status]
    if save == "-":
        click.echo(encode_snapshot(assessment.snapshot), nl=False)
        sys.exit(status)
    if output == "npd":
        line, status = render_npd(assessment.report)
        click.echo(line)
    else:
        print_report(assessment.report, output)
    if save:
        _write(save, encode_snapshot(assessment.snapshot))  # after the report, which a full disk must not cost
    sys.exit(status)


def _look(options: dict[str, Any]) -> Assessment:
    with lean_imports():
        settings = node_settings(one_shot=True, **options)
        from nodeagent.agent.observer import look_once
    return asyncio.run(look_once(settings))


def _write(path: str, snapshot: bytes) -> None:
    try:
        with open(path, "wb") as file:
            file.write(snapshot)
    except OSError as error:
        raise InputError(f"cannot save the snapshot as {path}: {error.strerror}") from None
