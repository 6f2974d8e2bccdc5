"""`nodeagent trace`."""

import asyncio
import sys
from typing import Any

import click

from nodeagent.cli.cluster_options import cluster_options, take_scope
from nodeagent.cli.lean_imports import lean_imports
from nodeagent.cli.node_options import PATH, node_settings, socket_options
from nodeagent.cli.options import NODE, examples, option
from nodeagent.model.facts import Trace
from nodeagent.render.trace import render_trace, render_trace_json
from nodeagent.settings import Settings
from nodeagent.trace.request import Request, parse_request

EXIT_STATUS = {"delivered": 0, "dropped": 2, "unknown": 3}


@click.command(
    "trace",
    epilog=examples(
        "trace --node worker-1 shop/cart 172.30.0.1:443", "trace --node worker-1 host 172.30.0.10:53 --udp"
    ),
)
@click.argument("source")
@click.argument("dest")
@option("--node", type=NODE, help="From a workstation: ask this node's agent. It needs only a kubeconfig.")
@option("--udp", is_flag=True, help="Trace a UDP packet, not the first of a TCP connection.")
@option("--output", "-o", type=click.Choice(["text", "json"]), default="text", help="The answer's form.")
@option("--state-dir", type=PATH, default=str(Settings.state_dir), help="Where the agent notes dead tunnels.")
@socket_options
@cluster_options
def command(source: str, dest: str, node: str | None, udp: bool, output: str, **options: Any) -> None:
    """Show what a node does with one packet. None is sent.

    SOURCE is `host`, a NAMESPACE/POD of that node, or the address of a pod on any node. DEST is ADDRESS:PORT.

    Exit status: 0 delivered, 2 dropped, 3 unknown.
    """
    request = parse_request(source, dest, udp=udp)
    scope = take_scope(options)
    if node:
        from nodeagent.fleet.remote_trace import trace_on

        trace = asyncio.run(trace_on(scope, node, request))
    else:
        trace = _trace_here(request, options)
    click.echo(render_trace_json(trace) if output == "json" else render_trace(trace), nl=False)
    sys.exit(EXIT_STATUS[trace.verdict])


def _trace_here(request: Request, options: dict[str, Any]) -> Trace:
    with lean_imports():
        settings = node_settings(one_shot=True, kubeconfig=None, **options)
        from nodeagent.agent.state import StateFile
        from nodeagent.sources.trace.once import trace_once
    state = StateFile(settings).peek()
    return asyncio.run(trace_once(settings, request, state.dead_tunnels if state and state.is_kept_up else ()))
