"""`nodeagent explain`."""

import difflib

import click

from nodeagent.errors import InputError
from nodeagent.model.reasons import Reason
from nodeagent.render.runbook import render_reason_list, render_runbook


@click.command("explain")
@click.argument("reason", required=False)
def command(reason: str | None) -> None:
    """Print a reason's runbook, or list the reasons."""
    click.echo(render_runbook(_reason_called(reason)) if reason else render_reason_list(), nl=False)


def _reason_called(name: str) -> Reason:
    reasons = {reason.lower(): reason for reason in Reason}
    wanted = name.strip().lower()[:100]
    if wanted in reasons:
        return reasons[wanted]
    close = [reasons[match] for match in difflib.get_close_matches(wanted, reasons, n=1)]
    advice = f"did you mean {close[0]}?" if close else "`nodeagent explain` lists them"
    raise InputError(f"there is no reason {name!r}; {advice}")
