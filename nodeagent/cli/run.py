"""`nodeagent run`."""

import asyncio
import sys
from pathlib import Path
from typing import Any

import click

from nodeagent.cli.lean_imports import lean_imports
from nodeagent.cli.node_options import PATH, node_options, node_settings
from nodeagent.cli.options import LISTEN_ADDRESS, examples, option
from nodeagent.log_writer import log_without_waiting
from nodeagent.settings import WebSettings


@click.command("run", epilog=examples("run", "run --web.listen-address 127.0.0.1:9068"))
@node_options
@option(
    "--web.listen-address",
    "listen_addresses",
    type=LISTEN_ADDRESS,
    multiple=True,
    default=WebSettings.listen_addresses,
    help="Repeatable. A loopback address is always plain HTTP.",
)
@option("--web.config.file", "config_file", type=PATH, help="TLS settings, in the Prometheus exporters' format.")
@option("--web.token-file", "token_file", type=PATH, help="A bearer token that opens /diagnose to other hosts.")
@option("--web.require-auth", "require_auth", is_flag=True, help="Ask loopback callers for the token too.")
@option(
    "--web.reader-namespace",
    "reader_namespace",
    metavar="NAMESPACE",
    help="Opens /diagnose to the tokens of its ServiceAccount nodeagent-reader, for `diagnose --node`.",
)
def command(
    listen_addresses: tuple[str, ...],
    config_file: Path | None,
    token_file: Path | None,
    require_auth: bool,
    reader_namespace: str | None,
    **options: Any,
) -> None:
    """Watch this node, and serve /diagnose and /metrics."""
    web_settings = WebSettings(
        listen_addresses=listen_addresses,
        config_file=config_file,
        token_file=token_file,
        require_auth=require_auth,
        reader_namespace=reader_namespace and reader_namespace.strip(),
    )
    with lean_imports():
        settings = node_settings(one_shot=False, **options)
        from nodeagent.daemon import run_daemon
    log_without_waiting()
    sys.exit(asyncio.run(run_daemon(settings, web_settings)))
