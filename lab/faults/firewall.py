"""Firewall rules that last as long as a fault."""

import secrets
from contextlib import ExitStack

from lab.host import Host
from lab.node import Node


def filter_input(host: Host, undo: ExitStack, rules: list[str], prefix: tuple[str, ...] = ()) -> None:
    table = f"inet fault_{secrets.token_hex(4)}"
    chain = f"chain input {{ type filter hook input priority 0; {'; '.join(rules)}; }}"
    host.run(*prefix, "nft", "-f", "-", stdin=f"table {table} {{\n{chain}\n}}\n")
    undo.callback(host.run, *prefix, "nft", f"delete table {table}")


def filter_from_node(node: Node, undo: ExitStack, rule: str) -> None:
    """Apply a rule at the control plane to what this node sends, directly or through the VIP."""
    rules = []
    for family in node.plan.families:
        protocol = "ip" if family.version == 4 else "ip6"
        sources = f"{family.node(node.plan.index)}, {family.gateway_router(node.plan.index)}"
        rules.append(f"{protocol} saddr {{ {sources} }} {rule}")
    filter_input(node.control_plane, undo, rules)
