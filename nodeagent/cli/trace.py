"""`nodeagent trace`."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from nodeagent.cli.cluster_options import cluster_options, take_scope
from nodeagent.cli.lean_imports import lean_imports
from nodeagent.cli.node_options import PATH, node_settings, socket_options
from nodeagent.cli.options import NODE, OUTPUT, examples, option
from nodeagent.model.facts import MANAGEMENT_PORT, Trace
from nodeagent.render.trace import render_trace, render_trace_json
from nodeagent.settings import Settings
from nodeagent.trace.request import Request, parse_named, parse_request, parse_source

EXIT_STATUS = {"delivered": 0, "dropped": 2, "unknown": 3}
_OF_A_NODE = ("node_name", "host_root", "ovs_run_dir", "ovn_run_dir", "state_dir")


@click.command(
    "trace",
    epilog=examples(
        "trace shop/cart svc/shop/orders:8080",
        "trace shop/cart 172.30.0.10:53 --udp",
        "trace --node worker-1 203.0.113.9 svc/shop/orders",
        "trace --node worker-1 host 172.30.0.1:443",
    ),
)
@click.argument("source")
@click.argument("dest")
@option("--node", type=NODE, help="From a workstation: the node where the packet starts. Default: the pod's.")
@option("--network", default="", help="The pod's network, or its attachment. Default: by the pod's routes.")
@option("--udp", is_flag=True, help="Trace a UDP packet, not the first of a TCP connection.")
@OUTPUT
@option("--state-dir", type=PATH, default=str(Settings.state_dir), help="Where the agent notes dead tunnels.")
@socket_options
@cluster_options
def command(source: str, dest: str, node: str | None, network: str, udp: bool, output: str, **options: Any) -> None:
    """Show where one packet ends. None is sent.

    From a workstation it is followed across nodes, and held against the API. On a node, only that node is asked.

    SOURCE is NAMESPACE/POD, `host`, or the address of a pod or an outside machine. DEST is ADDRESS:PORT, and from a
    workstation also NAMESPACE/POD:PORT or svc/NAMESPACE/NAME[:PORT].

    Exit status: 0 delivered, 2 dropped, 3 unknown.
    """
    scope = take_scope(options)
    destination = parse_named(dest) or parse_request(source, dest, udp=udp, network=network)
    if isinstance(destination, Request) and not node and _is_for_this_machine(options["host_root"]):
        trace = _trace_here(destination, options)
    else:
        from nodeagent.fleet.remote_trace import trace_across

        trace = asyncio.run(trace_across(scope, node, parse_source(source), destination, udp=udp, network=network))
    click.echo(render_trace_json(trace) if output == "json" else render_trace(trace), nl=False)
    sys.exit(EXIT_STATUS[trace.verdict])


def _is_for_this_machine(host_root: Path) -> bool:
    origin = click.get_current_context().get_parameter_source
    if any(origin(name) is ParameterSource.COMMANDLINE for name in ("kubeconfig", "context", "api_server")):
        return False
    is_told = any(origin(name) is not ParameterSource.DEFAULT for name in _OF_A_NODE)
    return is_told or os.path.isdir(host_root / "run/openvswitch") or os.path.isdir(f"/sys/class/net/{MANAGEMENT_PORT}")


def _trace_here(request: Request, options: dict[str, Any]) -> Trace:
    with lean_imports():
        settings = node_settings(one_shot=True, kubeconfig=None, **options)
        from nodeagent.agent.state import StateFile
        from nodeagent.sources.trace.once import trace_once
    state = StateFile(settings).peek()
    return asyncio.run(trace_once(settings, request, state.dead_tunnels if state and state.is_kept_up else ()))
