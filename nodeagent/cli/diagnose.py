"""`nodeagent diagnose`."""

import asyncio
import sys
from pathlib import Path
from typing import IO, Any

import click

from nodeagent.cli.cluster_options import one_agent_options, take_scope
from nodeagent.cli.lean_imports import lean_imports
from nodeagent.cli.node_options import node_options, node_settings
from nodeagent.cli.options import NODE, STRICT, examples, exit_status, option
from nodeagent.cli.output import print_report
from nodeagent.cli.times import TIME
from nodeagent.errors import InputError
from nodeagent.fleet.scope import Scope
from nodeagent.model.incidents import Span
from nodeagent.model.report import Report


@click.command(
    "diagnose",
    epilog=examples(
        "diagnose --node worker-1",
        "diagnose --node worker-1 --at '2h ago'",
        "diagnose --node worker-1 --strict && oc adm uncordon worker-1",
        "diagnose --node worker-1 --save worker-1.json",
        "diagnose --from worker-1.json",
    ),
)
@option("--node", type=NODE, help="From a workstation: ask this node's agent. It needs only a kubeconfig.")
@option("--at", type=TIME, help="The report of the incident that stood then: 02:10 (UTC), '2h ago', RFC 3339.")
@option("--output", "-o", type=click.Choice(["text", "json", "npd"]), default="text", help="The report's form.")
@STRICT
@option("--save", metavar="FILE", help="Keep the snapshot. With -, print it instead of the report.")
@option("--from", "saved", type=click.File("rb"), metavar="FILE", help="Diagnose a saved snapshot, not this machine.")
@node_options
@one_agent_options
def command(
    node: str | None,
    at: Span | None,
    output: str,
    strict: bool,
    save: str | None,
    saved: IO[bytes] | None,
    **options: Any,
) -> None:
    """Check a node once, and report what is wrong.

    Exit status: 0 ok, 1 warning, 2 critical, 3 unknown. With -o npd: 0 ok, 1 problem, 2 unknown.
    """
    if save == "-" and output == "npd":
        raise click.UsageError("--save - and -o npd both want standard output")
    if strict and output == "npd":
        raise click.UsageError("--strict does not go with -o npd, which has exit statuses of its own")
    if node and saved:
        raise click.UsageError("give either --node or --from")
    if at and (saved or output == "npd"):
        raise click.UsageError("--at goes with neither --from nor -o npd")
    scope = take_scope(options, leave=("kubeconfig", "api_server"))
    if at:
        report, snapshot = _report_at(at, node, options["state_dir"], scope)
    elif node:
        from nodeagent.fleet.remote_report import fresh_report

        report, snapshot = asyncio.run(fresh_report(scope, node, with_snapshot=bool(save)))
    else:
        report, snapshot = _assess_here(saved, options, with_snapshot=bool(save))
    status = exit_status(report.status, incomplete=strict and bool(report.not_tried))
    if save == "-":
        click.echo(snapshot, nl=False)
        sys.exit(status)
    if output == "npd":
        from nodeagent.render.npd import render_npd

        line, status = render_npd(report)
        click.echo(line)
    else:
        print_report(report, output)
    if save:
        _write(save, snapshot)  # after the report, which a full disk must not cost
    sys.exit(status)


def _report_at(at: Span, node: str | None, state_dir: Path, scope: Scope) -> tuple[Report, bytes]:
    from nodeagent.cli.own_incidents import own_incidents
    from nodeagent.fleet.incidents import report_at
    from nodeagent.render.incidents import describe_incident

    if own := own_incidents(node, state_dir, scope):
        past = own.report_at(at)
    elif node:
        past = asyncio.run(report_at(scope, node, at))
    else:
        raise click.UsageError("--at needs --node NAME; or, on a node, the agent's --state-dir")
    click.echo(f"A past report, of this incident: {describe_incident(past.incident)}.", err=True)
    return past.report, past.snapshot


def _assess_here(saved: IO[bytes] | None, options: dict[str, Any], *, with_snapshot: bool) -> tuple[Report, bytes]:
    from nodeagent.diagnosis.assess import assess
    from nodeagent.snapshot_file import encode_snapshot, read_snapshot

    if saved:
        assessment = assess(read_snapshot(saved, saved.name))
    else:
        with lean_imports():
            settings = node_settings(one_shot=True, **options)
            from nodeagent.agent.one_shot import look_once
        assessment = asyncio.run(look_once(settings))
    return assessment.report, encode_snapshot(assessment.snapshot) if with_snapshot else b""


def _write(path: str, snapshot: bytes) -> None:
    try:
        with open(path, "wb") as file:
            file.write(snapshot)
    except OSError as error:
        raise InputError(f"cannot save the snapshot as {path}: {error.strerror}") from None
