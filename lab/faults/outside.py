"""The way from pods to a machine outside the cluster."""

from contextlib import ExitStack
from functools import partial
from ipaddress import ip_address

from lab.faults.fault import WITH_CANARY, Fault
from lab.faults.firewall import add_rules, filter_from_node
from lab.node import Node, health
from lab.waiting import wait_until

OUTSIDE = "203.0.113.5"


def give_outside_target(node: Node, undo: ExitStack) -> None:
    """An address behind the gateway, which refuses connections, and a canary that is told to probe it."""
    node.control_plane.ip(f"address add {OUTSIDE}/32 dev lo")
    undo.callback(node.control_plane.ip, f"address delete {OUTSIDE}/32 dev lo")
    wait_until(partial(health.answers_tcp, node, ip_address(OUTSIDE), 443, node.canary), "pods to reach the outside")
    canary = node.residents.canary_process
    usual = canary.command
    undo.callback(canary.restart)
    undo.callback(setattr, canary, "command", usual)
    canary.command = [*usual, "--outside-target", f"{OUTSIDE}:443"]
    canary.restart()


def drop_forwarded_to_outside(node: Node, undo: ExitStack) -> None:
    add_rules(node, undo, "inet", {"forward": [f"ip daddr {OUTSIDE} drop"]})


def turn_outside_off(node: Node, undo: ExitStack) -> None:
    filter_from_node(node, undo, f"ip daddr {OUTSIDE} drop")


def block_the_outside(node: Node, undo: ExitStack) -> None:
    give_outside_target(node, undo)
    drop_forwarded_to_outside(node, undo)


FAULTS = {
    "outside-dropped": Fault(
        "The host's firewall drops what pods send to the canary's outside target",
        "OutsideUnreachable",
        block_the_outside,
        WITH_CANARY | {"gateway_mode": "local"},
        has_own_test=True,
    )
}
