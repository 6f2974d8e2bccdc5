"""`nodeagent logs`."""

import click

from nodeagent.cli.options import TARGET, option
from nodeagent.cli.output import print_report
from nodeagent.model.report import EXIT_STATUS
from nodeagent.saved_logs.report import report_on_logs


@click.command("logs")
@option("--output", "-o", type=click.Choice(["text", "json"]), default="text", help="The report's form.")
@option("--service-vip", "vips", type=TARGET, multiple=True, help="The API's service address, if not a usual one.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def command(output: str, vips: tuple[str, ...], paths: tuple[str, ...]) -> int:
    """Findings in saved logs: files, folders, .gz, or - for standard input."""
    report = report_on_logs(paths, vips)
    print_report(report, output)
    return EXIT_STATUS[report.status]
