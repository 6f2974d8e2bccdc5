"""Disturbances of the daemons that the agent depends on, and of its way to them."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from lab.addresses import API_PORT
from lab.daemon import Daemon
from lab.faults import inject
from lab.faults.firewall import filter_from_node, filter_input
from lab.node import Node
from lab.soak.scene import Scene
from lab.waiting import wait_until

Action = Callable[[Scene, ExitStack], object]


def fault(name: str) -> Action:
    return lambda scene, undo: undo.enter_context(inject(scene.node, name))


def on_the_node(begin: Callable[[Node, ExitStack], object]) -> Action:
    return lambda scene, undo: begin(scene.node, undo)


def kill(find: Callable[[Node], Daemon]) -> Action:
    return partial(_interrupt, find, Daemon.kill, Daemon.start)


def freeze(find: Callable[[Node], Daemon]) -> Action:
    return partial(_interrupt, find, Daemon.freeze, Daemon.thaw)


def _interrupt(
    find: Callable[[Node], Daemon],
    begin: Callable[[Daemon], None],
    end: Callable[[Daemon], None],
    scene: Scene,
    undo: ExitStack,
) -> None:
    daemon = find(scene.node)
    begin(daemon)
    undo.callback(scene.node.wait_until_healthy)
    undo.callback(wait_until, partial(scene.lab.api.answers, "/readyz"), "the API to be ready", timeout=120)
    undo.callback(end, daemon)


def blackhole_watches(scene: Scene, undo: ExitStack) -> None:
    """As when a load balancer forgets its connections: new ones work, and the old ones just fall silent."""
    filter_input(scene.node, undo, [f"tcp sport {API_PORT} tcp dport {{ {_api_client_ports(scene.node)} }} drop"])


def rotate_api_credentials(scene: Scene, undo: ExitStack) -> None:
    """An open watch outlives its credentials, so the connections are reset too."""
    ports = _api_client_ports(scene.node)
    scene.credentials.rotate_api_token()
    scene.credentials.rotate_kubelet_certificate()
    filter_from_node(scene.node, undo, f"tcp sport {{ {ports} }} tcp dport {API_PORT} reject with tcp reset")


def _api_client_ports(node: Node) -> str:
    def ports() -> str:
        lines = node.run("ss", "-Htn", "state", "established", f"dport = :{API_PORT}").stdout.splitlines()
        return ", ".join(line.split()[2].rpartition(":")[2] for line in lines)

    return wait_until(ports, "a connection to the API")
