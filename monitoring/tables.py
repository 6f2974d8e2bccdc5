"""The manual's tables that are read off the code."""

from collections.abc import Iterable

from nodeagent.agent.sources import all_sources
from nodeagent.checks.registry import CHECKS
from nodeagent.settings import Settings
from nodeagent.sources.board import Board


def checks_table() -> str:
    rows = ((f"`{check.name}`", check.description.removesuffix("."), _code(check.finds)) for check in CHECKS)
    return _table(("Check", "What it examines", "What it can find"), rows)


def wakes_table() -> str:
    board = Board()
    sources, slots = all_sources(Settings(node_name="node"), board), board.all_slots()
    rows = []
    for source in sources:
        posts = (name for name, slot in slots.items() if slot in source.slots)
        if source.woken_by() or source.reads:
            rows.append((f"`{type(source).__name__}`", _code(posts), _code(source.woken_by()), _code(source.reads)))
    return _table(("Source", "Posts", "Is woken by", "Also reads"), rows)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return f"| {' | '.join(head)} |\n{'|---' * len(head)}|\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)
