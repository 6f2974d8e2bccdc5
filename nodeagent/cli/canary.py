"""`nodeagent canary`, for the help. `__main__` starts the canary without click."""

import click

from nodeagent.cli.options import examples


@click.command("canary", epilog=examples("canary"))
def command() -> None:
    """Probe the service VIP and cluster DNS from a pod, for the agent.

    It has no options. Its targets are KUBERNETES_SERVICE_HOST, KUBERNETES_SERVICE_PORT and the name servers in
    /etc/resolv.conf. It listens on port 9068, and sends nothing unless it is asked.
    """
    from nodeagent.canary.process import main

    main()
