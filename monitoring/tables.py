"""The manual's tables that are read off the code."""

from collections.abc import Iterable

from nodeagent.agent.sources import all_sources
from nodeagent.checks.registry import CHECKS
from nodeagent.settings import Settings
from nodeagent.sources.board import Board, Slot


def checks_table() -> str:
    rows = ((f"`{check.name}`", check.description.removesuffix("."), _code(check.finds)) for check in CHECKS)
    return _table(("Check", "What it examines", "What it can find"), rows)


def wakes_table() -> str:
    board = Board()
    sources = all_sources(Settings(node_name="node"), board)
    rows = []
    for name, slot in vars(board).items():
        if isinstance(slot, Slot) and slot.listeners:
            posting = (type(source).__name__ for source in sources if slot in source.slots)
            woken = (type(getattr(listener, "__self__", None)).__name__ for listener in slot.listeners)
            rows.append((f"`{name}`", _code(posting), _code(woken)))
    return _table(("A change to this fact", "Posted by", "Wakes"), rows)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return f"| {' | '.join(head)} |\n{'|---' * len(head)}|\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)
