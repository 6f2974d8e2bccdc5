"""`make lab`: a shell on a node of the lab."""

import os
import shlex
import signal
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler
from socketserver import UnixStreamServer
from typing import Any

import click

from lab.addresses import FAMILIES
from lab.cluster import Lab
from lab.errors import LabError
from lab.faults import FAULTS, inject
from lab.node import Node
from lab.options import MAX_NODES

_HELP = """
You are root on w0, a node with real Open vSwitch and OVN and no link to your machine's network.
The agent is running. Your own files are here too, but /etc, /run, /var/lib and /var/log are the node's.

  curl localhost:9068/diagnose    ask the daemon (or take one look: nodeagent diagnose)
  fault                           list the named faults
  fault NAME                      break the node, for example: fault flow-loop
  fault status                    show the verdict of each node's agent
  fault heal                      undo every named fault
  ip, ovs-vsctl, ovs-ofctl, ovn-nbctl, ovn-sbctl, kubectl, oc    break it by hand
  exit                            end the lab and all that runs in it
"""
# Not KUBECONFIG, which would hand the administrator's credentials to `nodeagent diagnose`.
_STARTUP = """
PS1='\\h# '
kubectl() {{ command kubectl --kubeconfig {kubeconfig} "$@"; }}
oc() {{ kubectl "$@"; }}
fault() {{ curl -sS --unix-socket {socket} --data-raw "$*" http://lab/; }}
complete -W '{names} status heal' fault
"""


class _FaultServer(UnixStreamServer):
    """Faults are made by the lab's process, which the node cannot see, so `fault` asks for them over a socket."""

    def __init__(self, path: str, node: Node) -> None:
        super().__init__(path, _FaultRequest)
        self._node = node
        self._faults = ExitStack()

    def obey(self, word: str) -> str:
        if not word:
            fitting = {name: fault for name, fault in FAULTS.items() if fault.fits(self._node.plan.options)}
            return "\n".join(f"{name:32}{fault.description}" for name, fault in fitting.items())
        if word == "status":
            answers = (node.run("curl", "-s", "localhost:9068/diagnose") for node in (self._node, *self._node.peers))
            return "\n".join(answer.stdout.partition("\n")[0] for answer in answers)
        if word == "heal":
            self._faults.close()
            return "Healed. Findings from log lines and events stay for another minute."
        self._faults.enter_context(inject(self._node, word))
        return f"{FAULTS[word].description}."


class _FaultRequest(BaseHTTPRequestHandler):
    server: _FaultServer

    def do_POST(self) -> None:
        word = self.rfile.read(int(self.headers["Content-Length"])).decode(errors="replace")
        try:
            answer = self.server.obey(word)
        except LabError as error:
            answer = str(error)
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(f"{answer}\n".encode())


@click.command()
@click.option("--layout", type=click.Choice(["current", "old"]), default="current", show_default=True)
@click.option("--families", type=click.Choice(list(FAMILIES)), default="ipv4", show_default=True)
@click.option("--nodes", type=click.IntRange(1, MAX_NODES), default=1, show_default=True)
@click.option("--gateway-mode", type=click.Choice(["shared", "local"]), default="shared", show_default=True)
@click.option("--snat", type=click.Choice(["subnet", "pod"]), default="pod", show_default=True)
@click.option("--central-databases", is_flag=True, help="One set of OVN databases for all nodes.")
@click.option("--canary/--no-canary", default=True, show_default=True, help="The canary's pods, and cluster DNS.")
@click.pass_context
def main(context: click.Context, /, **options: Any) -> None:
    """Start a lab with the agent on each node, and open a shell on the first.

    Through `make lab`, --kernel starts it in a guest with the kernel's datapath, and --kvm lets that guest use KVM.
    """
    current = options["layout"] == "current"
    options |= {"tunnels": current, "canary": current and options["canary"]}
    click.echo("Starting Open vSwitch, OVN, etcd and kube-apiserver in private namespaces.")
    try:
        lab = context.with_resource(Lab(**options, api_servers=2, control_plane_node=True))
        for agent in [context.with_resource(node.agent("--log-window", "1m")) for node in lab.nodes]:
            agent.wait_until_informed()
    except LabError as error:
        raise click.ClickException(str(error)) from error
    socket, startup = str(lab.folder / "faults.sock"), lab.folder / "bashrc"
    threading.Thread(target=_FaultServer(socket, lab.node).serve_forever, daemon=True).start()
    kubeconfig = shlex.quote(str(lab.admin_kubeconfig))
    startup.write_text(_STARTUP.format(kubeconfig=kubeconfig, socket=shlex.quote(socket), names=" ".join(FAULTS)))
    click.echo(_HELP)
    terminal = {"TERM": os.environ.get("TERM", "dumb")}
    shell = lab.node.popen("bash", "--rcfile", startup, "-i", env=terminal, stdin=None, start_new_session=False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    shell.wait()


main()
