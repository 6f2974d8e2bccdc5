"""`nodeagent logs`."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from nodeagent.cli.options import OUTPUT, TARGET, examples, option, read_duration
from nodeagent.cli.output import print_report
from nodeagent.model.report import EXIT_STATUS
from nodeagent.saved_logs.report import report_on_logs


class _Since(click.ParamType[datetime | timedelta]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime | timedelta:
        text = str(value).strip()
        if length := read_duration(text):
            return timedelta(seconds=length[0])
        with suppress(ValueError):
            time = datetime.fromisoformat(text.removesuffix("UTC").strip())
            if 1970 < time.year < 3000:
                return time if time.tzinfo else time.replace(tzinfo=UTC)
        raise click.BadParameter(f"{text!r} is not a duration such as 30m, nor a time such as 2026-01-05T10:00:00Z")


@click.command("logs", epilog=examples("logs must-gather/ --since 30m", "logs ovs-vswitchd.log.gz"))
@OUTPUT
@option("--service-vip", "vips", type=TARGET, multiple=True, help="The API's service address, if not a usual one.")
@option("--since", type=_Since(), help="Only errors from this time on (UTC), or from so long before the logs end.")
@option("--node", metavar="NAME", help="Only this node's logs.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def command(
    output: str, vips: tuple[str, ...], since: datetime | timedelta | None, node: str | None, paths: tuple[str, ...]
) -> int:
    """Findings in saved logs: files, folders, archives, or - for standard input."""
    report = report_on_logs(paths, vips, since=since, node=node.strip() if node else None)
    print_report(report, output)
    return EXIT_STATUS[report.status]
