"""Printing a report."""

import os
import sys

import click

from nodeagent.model.report import Report
from nodeagent.render.json import render_json
from nodeagent.render.text import render_text


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def print_report(report: Report, form: str) -> None:
    if form == "json":
        click.echo(render_json(report), nl=False)
    else:
        click.echo(render_text(report, colour=wants_colour()), nl=False)
