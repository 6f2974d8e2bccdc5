"""The manual's table comes from what sources declare, so no source may use a slot that it has not declared."""

import ast
import inspect
import sys

from nodeagent.agent.sources import all_sources
from nodeagent.sources.base import Source
from nodeagent.sources.board import Board


def slots_named_by(code, seen):
    """In a class or function, and in all that it uses of `nodeagent.sources`. Reading the text finds rare paths too."""
    is_code = inspect.isclass(code) or inspect.isfunction(code)
    if not is_code or code in seen or not code.__module__.startswith("nodeagent.sources."):
        return
    seen.add(code)
    for node in ast.walk(ast.parse(inspect.getsource(code))):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("board"):
            yield node.attr
        elif isinstance(node, ast.Name):
            yield from slots_named_by(vars(sys.modules[code.__module__]).get(node.id), seen)


def test_each_source_declares_just_the_slots_that_it_uses(board, settings):
    wrong = {}
    for source in all_sources(settings, board):
        slots = board.all_slots()
        used = slots.keys() & set(slots_named_by(type(source), {Board, Source}))
        used -= {"probe_counts", *source.woken_by(), *(name for name in slots if slots[name] in source.slots)}
        if used != set(source.reads):
            wrong[type(source).__name__] = sorted(used)
    assert not wrong, f"`reads` should be: {wrong}"
