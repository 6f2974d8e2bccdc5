"""Firewall rules that last as long as a fault."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from lab.addresses import Address
from lab.host import Host
from lab.node import Node


def add_rules(
    host: Host,
    undo: ExitStack,
    family: str,
    hooks: Mapping[str, Sequence[str]],
    prefix: tuple[str, ...] = (),
    priority: int = 0,
) -> None:
    table = f"{family} fault_{secrets.token_hex(4)}"
    chains = "".join(
        f"chain {hook} {{ type filter hook {hook} priority {priority}; {'; '.join(rules)}; }}\n"
        for hook, rules in hooks.items()
        if rules
    )
    host.run(*prefix, "nft", "-f", "-", stdin=f"table {table} {{\n{chains}}}\n")
    undo.callback(host.run, *prefix, "nft", f"delete table {table}")


def filter_input(host: Host, undo: ExitStack, rules: list[str], prefix: tuple[str, ...] = ()) -> None:
    add_rules(host, undo, "inet", {"input": rules}, prefix)


def filter_from_node(node: Node, undo: ExitStack, rule: str) -> None:
    """Apply a rule at the control plane to what this node sends, directly or through the VIP."""
    rules = []
    for family in node.plan.families:
        sources = f"{family.node(node.plan.index)}, {family.gateway_router(node.plan.index)}"
        rules.append(f"{family.nft} saddr {{ {sources} }} {rule}")
    filter_input(node.control_plane, undo, rules)


def drop_at_port(node: Node, undo: ExitStack, sent: Sequence[str] = (), received: Sequence[str] = ()) -> None:
    """Drop matching frames at the node's port of the switch, where the node cannot see the rule."""
    hooks = {
        "prerouting": [f'iifname "{node.name}" {match} drop' for match in sent],
        "postrouting": [f'oifname "{node.name}" {match} drop' for match in received],
    }
    add_rules(node.control_plane, undo, "bridge", hooks)


def silence(node: Node, undo: ExitStack, addresses: Sequence[Address]) -> None:
    """The node hears nothing from these addresses, not even where they are."""
    matches = []
    for address in addresses:
        fields = ("ip saddr", "arp saddr ip") if address.version == 4 else ("ip6 saddr",)
        matches += [f"{field} {address}" for field in fields]
    drop_at_port(node, undo, received=matches)
