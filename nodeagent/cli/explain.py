"""`nodeagent explain`."""

import difflib

import click

from nodeagent.cli.options import examples
from nodeagent.errors import InputError
from nodeagent.model.reasons import Reason
from nodeagent.render.alerts import alert_runbooks
from nodeagent.render.runbook import render_reason_list, render_runbook


def _names(ctx: click.Context, param: click.Parameter, unfinished: str) -> list[str]:
    return [str(name) for name in (*Reason, *alert_runbooks()) if name.lower().startswith(unfinished.lower())]


@click.command("explain", epilog=examples("explain OVSTranslationLoop", "explain NodeAgentNodeFault"))
@click.argument("reason", metavar="[REASON|ALERT]", required=False, shell_complete=_names)
def command(reason: str | None) -> None:
    """Print the runbook of a reason or an alert, or list the reasons."""
    click.echo(_runbook_of(reason) if reason else render_reason_list(), nl=False)


def _runbook_of(name: str) -> str:
    alerts = alert_runbooks()
    names = {known.lower(): known for known in (*Reason, *alerts)}
    wanted = name.strip().lower()[:100]
    if known := names.get(wanted):
        return alerts[known] if known in alerts else render_runbook(Reason(known))
    close = [names[match] for match in difflib.get_close_matches(wanted, names, n=1)]
    advice = f"did you mean {close[0]}?" if close else "`nodeagent explain` lists the reasons"
    raise InputError(f"there is no reason or alert {name!r}; {advice}")
