"""`nodeagent canary`, for the help and the options. `__main__` starts the canary without click."""

import os
import sys

import click

from nodeagent.canary.targets import OUTSIDE_VARIABLE
from nodeagent.cli.options import examples, option


@click.command("canary", epilog=examples("canary"))
@option(
    "--outside-target",
    multiple=True,
    metavar="HOST:PORT",
    help="A TCP port outside the cluster that pods must reach. Up to four.",
)
def command(outside_target: tuple[str, ...]) -> None:
    """Probe the service VIP and cluster DNS from a pod, for the agent.

    Its usual targets are KUBERNETES_SERVICE_HOST, KUBERNETES_SERVICE_PORT and the name servers in
    /etc/resolv.conf. It listens on port 9068, and sends nothing unless it is asked.
    """
    environment = {**os.environ, OUTSIDE_VARIABLE: " ".join(outside_target)}
    os.execve(sys.executable, [sys.executable, "-P", "-m", "nodeagent", "canary"], environment)
